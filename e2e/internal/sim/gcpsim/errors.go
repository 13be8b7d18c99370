package gcpsim

import (
	"cmp"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
)

// statuses holds the HTTP status of each reason, and of each operation's error
// code, whose status is not 400.
var statuses = map[string]int{
	"authError":         http.StatusUnauthorized,
	"forbidden":         http.StatusForbidden,
	"quotaExceeded":     http.StatusForbidden,
	"rateLimitExceeded": http.StatusForbidden,
	"notFound":          http.StatusNotFound,
	"alreadyExists":     http.StatusConflict,
	"conditionNotMet":   http.StatusPreconditionFailed,
	"internalError":     http.StatusInternalServerError,
	"backendError":      http.StatusServiceUnavailable,

	"QUOTA_EXCEEDED":          http.StatusForbidden,
	"RATE_LIMIT_EXCEEDED":     http.StatusForbidden,
	"RESOURCE_NOT_FOUND":      http.StatusNotFound,
	"RESOURCE_ALREADY_EXISTS": http.StatusConflict,
	"CONDITION_NOT_MET":       http.StatusPreconditionFailed,
	"INTERNAL_ERROR":          http.StatusServiceUnavailable,
}

func statusOf(reason string) int { return cmp.Or(statuses[reason], http.StatusBadRequest) }

// refusal is an error that the request itself is answered with.
type refusal struct {
	Domain  string `json:"domain"`
	Reason  string `json:"reason"`
	Message string `json:"message"`
}

func (e *refusal) Error() string { return e.Reason + ": " + e.Message }

func refuse(reason, format string, args ...any) error {
	domain := "global"
	if reason == "rateLimitExceeded" || reason == "quotaExceeded" {
		domain = "usageLimits"
	}
	return &refusal{domain, reason, fmt.Sprintf(format, args...)}
}

func invalid(field string, value any, why string) error {
	return refuse("invalid", "Invalid value for field 'resource.%s': '%v'. %s", field, value, why)
}

// notSimulated refuses what Google might accept. Ignoring it would let a caller
// believe that it had an effect.
func notSimulated(what string) error { return refuse("invalid", "Not simulated: %s", what) }

func notFound(link string) error {
	return refuse("notFound", "The resource '%s' was not found", relative(link))
}

func notReady(link string) error {
	return refuse("resourceNotReady", "The resource '%s' is not ready", relative(link))
}

// failure is an error that shows only once the request's operation is done.
type failure struct {
	Code    string `json:"code"`
	Message string `json:"message"`
}

func (e *failure) Error() string { return e.Code + ": " + e.Message }

func fail(code, format string, args ...any) error {
	return &failure{code, fmt.Sprintf(format, args...)}
}

type errorBody struct {
	Error struct {
		Code    int        `json:"code"`
		Message string     `json:"message"`
		Errors  []*refusal `json:"errors"`
	} `json:"error"`
}

func bodyOf(err error) errorBody {
	e := &refusal{"global", "internalError", err.Error()}
	errors.As(err, &e)
	var body errorBody
	body.Error.Code, body.Error.Message, body.Error.Errors = statusOf(e.Reason), e.Message, []*refusal{e}
	return body
}

func between(field string, value, low, high int) error {
	if value < low || value > high {
		return invalid(field, value, fmt.Sprintf("Must be between %d and %d.", low, high))
	}
	return nil
}

func oneOf(field, value string, allowed ...string) error {
	if slices.Contains(allowed, value) {
		return nil
	}
	return invalid(field, value, "Here it must be one of '"+strings.Join(allowed, "', '")+"'.")
}
