package awssim

import (
	"errors"
	"net/http"
	"regexp"
	"slices"
	"strings"
)

// service is one of the two APIs, which share an endpoint and differ in Version.
type service struct {
	name, version, namespace string
	// The codes with which the service refuses a request before reading it.
	unsigned, badKey, denied, throttled, badParameter string
}

var (
	elbService = &service{
		name: "elasticloadbalancing", version: "2015-12-01",
		namespace: "http://elasticloadbalancing.amazonaws.com/doc/2015-12-01/",
		unsigned:  "MissingAuthenticationToken", badKey: "InvalidClientTokenId", denied: "AccessDenied",
		throttled: "Throttling", badParameter: "ValidationError",
	}
	ec2Service = &service{
		name: "ec2", version: "2016-11-15",
		namespace: "http://ec2.amazonaws.com/doc/2016-11-15/",
		unsigned:  "AuthFailure", badKey: "AuthFailure", denied: "UnauthorizedOperation",
		throttled: "RequestLimitExceeded", badParameter: "UnknownParameter",
	}
)

// statuses holds the HTTP status of each error code whose status is not 400.
var statuses = map[string]int{
	"AuthFailure":                http.StatusUnauthorized,
	"MissingAuthenticationToken": http.StatusForbidden,
	"InvalidClientTokenId":       http.StatusForbidden,
	"AccessDenied":               http.StatusForbidden,
	"UnauthorizedOperation":      http.StatusForbidden,
	"InternalError":              http.StatusInternalServerError,
	"InternalFailure":            http.StatusInternalServerError,
	"RequestLimitExceeded":       http.StatusServiceUnavailable,
	"ServiceUnavailable":         http.StatusServiceUnavailable,
	"Unavailable":                http.StatusServiceUnavailable,
}

var signature = regexp.MustCompile(`^AWS4-HMAC-SHA256 Credential=([^/]+)/\d{8}/([^/]+)/([^/]+)/aws4_request, ?SignedHeaders=\S+, ?Signature=[0-9a-f]{64}$`)

// ServeHTTP serves the ELBv2 and EC2 APIs.
func (c *Cloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	if r.Method != http.MethodPost || r.ParseForm() != nil {
		http.Error(w, "the API takes a form in a POST request", http.StatusBadRequest)
		return
	}
	p := newParams(r.PostForm)
	svc := elbService
	if p.get("Version") == ec2Service.version {
		svc = ec2Service
	}
	result, err := c.call(svc, r.Header.Get("Authorization"), p)
	status, body := http.StatusOK, svc.response(p.get("Action"), result)
	if err != nil {
		status, body = svc.failure(err)
	}
	w.Header().Set("Content-Type", "text/xml")
	w.WriteHeader(status)
	body.writeTo(w)
}

func (c *Cloud) call(svc *service, authorization string, p params) (elements, error) {
	c.lock()
	defer c.mu.Unlock()
	name := p.get("Action")
	c.calls[name]++
	if strings.HasPrefix(name, "Describe") {
		c.reads++
	} else {
		c.writes++
	}
	if err := svc.authenticate(authorization); err != nil {
		return nil, err
	}
	action, known := actions[name]
	if !known || action.bucket.service() != svc || p.get("Version") != svc.version {
		return nil, refuse("InvalidAction", "Could not find operation %s for version %s", name, p.get("Version"))
	}
	if !c.spend(action.bucket, p) {
		return nil, refuse(svc.throttled, "Rate exceeded")
	}
	if c.denied[name] {
		return nil, refuse(svc.denied, "User: arn:aws:iam::%s:user/simulated is not authorized to perform: %s:%s", accountID, svc.name, name)
	}
	if err := c.nextFault(name); err != nil {
		return nil, err
	}
	// Ignoring a parameter would let a caller believe that it had an effect.
	allowed := strings.Fields("Action Version " + action.parameters)
	for key := range p.form {
		if top, _, _ := strings.Cut(key, "."); !slices.Contains(allowed, top) {
			return nil, refuse(svc.badParameter, "The parameter %s of %s is unknown or not simulated", top, name)
		}
	}
	defer c.advance()
	return action.handle(c, p)
}

func (s *service) authenticate(authorization string) error {
	match := signature.FindStringSubmatch(authorization)
	switch {
	case match == nil:
		return refuse(s.unsigned, "The request has no Signature Version 4 header")
	case match[1] != AccessKeyID:
		return refuse(s.badKey, "The security token included in the request is invalid")
	case match[2] != Region || match[3] != s.name:
		return refuse(s.badKey, "The credential should be scoped to %s/%s", Region, s.name)
	}
	return nil
}

const requestID = "00000000-0000-4000-8000-000000000000"

func (s *service) response(action string, result elements) element {
	body := parent(action+"Response", parent(action+"Result", result...), parent("ResponseMetadata", text("RequestId", requestID)))
	if s == ec2Service {
		body.children = append(elements{text("requestId", requestID)}, result...)
	}
	body.namespace = s.namespace
	return body
}

func (s *service) failure(err error) (int, element) {
	refusal := &apiError{code: "InternalFailure", message: err.Error()}
	errors.As(err, &refusal)
	status, special := statuses[refusal.code]
	if !special {
		status = http.StatusBadRequest
	}
	code, message := text("Code", refusal.code), text("Message", refusal.message)
	if s == ec2Service {
		return status, parent("Response", parent("Errors", parent("Error", code, message)), text("RequestID", requestID))
	}
	culprit := "Sender"
	if status >= http.StatusInternalServerError {
		culprit = "Receiver"
	}
	return status, parent("ErrorResponse", parent("Error", text("Type", culprit), code, message), text("RequestId", requestID))
}
