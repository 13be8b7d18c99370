package gcp

import (
	"errors"
	"net/http"
	"net/url"
	"testing"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/compute/metadata"
	"google.golang.org/api/googleapi"

	"github.com/lameduck-lb/lameduck/providers"
)

func TestFailuresAreToldApart(t *testing.T) {
	reply := func(status int, reason string) error {
		return &googleapi.Error{Code: status, Errors: []googleapi.ErrorItem{{Reason: reason}}}
	}
	for name, c := range map[string]struct {
		err     error
		passing bool
		reason  providers.Reason
	}{
		"throttled":          {reply(403, "rateLimitExceeded"), true, ""},
		"over a quota":       {reply(403, "quotaExceeded"), false, providers.ReasonQuotaExceeded},
		"forbidden":          {reply(403, "forbidden"), false, providers.ReasonPermissionDenied},
		"busy":               {reply(400, "resourceNotReady"), true, ""},
		"invalid":            {reply(400, "invalid"), false, ""},
		"no reply":           {errors.New("connection reset"), true, ""},
		"a revoked key":      {&auth.Error{Response: &http.Response{StatusCode: http.StatusBadRequest}}, false, providers.ReasonPermissionDenied},
		"no binding":         {&metadata.Error{Code: 403}, false, providers.ReasonPermissionDenied},
		"no service account": {metadata.NotDefinedError("token"), false, providers.ReasonPermissionDenied},
		"metadata restarts":  {&metadata.Error{Code: 503}, true, ""},
	} {
		f := failureOf("work", &url.Error{Err: c.err})
		if got := reasonOf(explain(f)); f.passing() != c.passing || got != c.reason {
			t.Errorf("%s: passing is %v and the reason %q", name, f.passing(), got)
		}
	}
}

func TestRetryAfterIsRead(t *testing.T) {
	f := failureOf("work", &googleapi.Error{Code: http.StatusTooManyRequests, Header: http.Header{"Retry-After": {"7"}}})
	if !f.passing() || f.retryAfter != 7*time.Second {
		t.Errorf("got %+v", *f)
	}
}
