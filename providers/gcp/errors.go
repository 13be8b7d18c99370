package gcp

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"cloud.google.com/go/auth"
	"cloud.google.com/go/compute/apiv1/computepb"
	"cloud.google.com/go/compute/metadata"
	"google.golang.org/api/googleapi"

	"github.com/lameduck-lb/lameduck/providers"
)

// A reply says resourceNotReady where an operation says RESOURCE_NOT_READY, so
// reasons are kept in lower case with no underscores.
const (
	reasonNotFound = "notfound"
	reasonNotReady = "resourcenotready"
	reasonInUse    = "resourceinusebyanotherresource"
	reasonQuota    = "quotaexceeded"
)

var throttlingReasons = []string{"ratelimitexceeded", "userratelimitexceeded", "resourceoperationrateexceeded"}

// failure is a failed call or operation. It has no status if no reply came.
type failure struct {
	action     string
	status     int
	reason     string
	message    string
	retryAfter time.Duration
	cause      error
}

func (f *failure) Error() string { return fmt.Sprintf("cannot %s: %.500s", f.action, f.message) }

func (f *failure) Unwrap() error { return f.cause }

func foldReason(reason string) string { return strings.ToLower(strings.ReplaceAll(reason, "_", "")) }

func failureOf(action string, err error) *failure {
	f := &failure{action: action, message: err.Error(), cause: err}
	if reply, ok := errors.AsType[*googleapi.Error](err); ok {
		f.status, f.message = reply.Code, cmp.Or(reply.Message, http.StatusText(reply.Code))
		if len(reply.Errors) > 0 {
			f.reason = foldReason(reply.Errors[0].Reason)
		}
		if seconds, err := strconv.Atoi(reply.Header.Get("Retry-After")); err == nil {
			f.retryAfter = min(time.Duration(seconds)*time.Second, time.Minute)
		}
	} else if deniesToken(err) {
		f.status = http.StatusUnauthorized
	}
	return f
}

// deniesToken reports a revoked key, a missing workload identity binding or a node with no service account.
func deniesToken(err error) bool {
	if refusal, ok := errors.AsType[*auth.Error](err); ok {
		return refusal.Response != nil && !refusal.Temporary()
	}
	if refusal, ok := errors.AsType[*metadata.Error](err); ok {
		return refusal.Code == http.StatusForbidden
	}
	_, undefined := errors.AsType[metadata.NotDefinedError](err)
	return undefined
}

// outcomeOf reads a finished operation.
func outcomeOf(action string, op *computepb.Operation) error {
	f := &failure{action: action, status: int(op.GetHttpErrorStatusCode()), message: op.GetHttpErrorMessage()}
	if errs := op.GetError().GetErrors(); len(errs) > 0 {
		f.reason, f.message = foldReason(errs[0].GetCode()), cmp.Or(errs[0].GetMessage(), errs[0].GetCode())
	} else if f.status < http.StatusBadRequest {
		return nil
	}
	return f
}

func (f *failure) throttled() bool {
	return f.status == http.StatusTooManyRequests || slices.Contains(throttlingReasons, f.reason)
}

// passing reports whether the same call may succeed in a moment.
func (f *failure) passing() bool {
	if f.status == 0 {
		return !errors.Is(f.cause, context.Canceled)
	}
	return f.throttled() || f.reason == reasonNotReady || f.status >= http.StatusInternalServerError
}

func hasStatus(err error, statuses ...int) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && slices.Contains(statuses, f.status)
}

func hasReason(err error, reasons ...string) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && slices.Contains(reasons, f.reason)
}

// isNotFound wants the API's own word, since a proxy can answer 404 too.
func isNotFound(err error) bool { return hasReason(err, reasonNotFound, "resource"+reasonNotFound) }

// isTaken reports a name that exists already, as after a write whose end we did not see.
func isTaken(err error) bool { return hasReason(err, "alreadyexists", "resourcealreadyexists") }

// isRejected reports whether the API found fault with what was asked.
func isRejected(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && !f.passing() && f.reason != reasonQuota && hasStatus(err, http.StatusBadRequest, http.StatusNotFound, http.StatusConflict)
}

func isForbidden(err error) bool {
	f, ok := errors.AsType[*failure](err)
	return ok && f.status == http.StatusForbidden && !f.throttled() && f.reason != reasonQuota
}

func refuse(reason providers.Reason, format string, args ...any) error {
	return &providers.Error{Reason: reason, Message: fmt.Sprintf(format, args...)}
}

func reasonOf(err error) providers.Reason {
	if refusal, ok := errors.AsType[*providers.Error](err); ok {
		return refusal.Reason
	}
	return ""
}

// explain turns a failure that needs a person into a *providers.Error. Google's
// own message names the quota or the permission.
func explain(err error) error {
	switch {
	case hasReason(err, reasonQuota):
		return refuse(providers.ReasonQuotaExceeded, "%v (raise that quota, or use less of it)", err)
	case isForbidden(err):
		return refuse(providers.ReasonPermissionDenied, "%v (grant it to the controller's service account)", err)
	case hasStatus(err, http.StatusUnauthorized):
		return refuse(providers.ReasonPermissionDenied, "%v (give the controller valid credentials)", err)
	case hasReason(err, reasonNotReady):
		return fmt.Errorf("%w: %w", providers.ErrInProgress, err)
	}
	return err
}
