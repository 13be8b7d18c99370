package gcpsim

import (
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/google/uuid"
)

// longestWait is how long a wait may block.
const longestWait = 2 * time.Minute

// change is a write that has been accepted.
type change struct {
	target *meta
	// apply runs when the operation is done.
	apply func()
	// due, if set, says when that is, and may change its mind.
	due func() time.Time
}

type operation struct {
	meta
	OperationType       string           `json:"operationType"`
	ClientOperationID   string           `json:"clientOperationId,omitempty"`
	TargetLink          string           `json:"targetLink"`
	TargetID            string           `json:"targetId,omitempty"`
	Status              string           `json:"status"`
	Progress            int              `json:"progress"`
	InsertTime          string           `json:"insertTime"`
	EndTime             string           `json:"endTime,omitempty"`
	Error               *operationErrors `json:"error,omitempty"`
	HTTPErrorStatusCode int              `json:"httpErrorStatusCode,omitempty"`
	HTTPErrorMessage    string           `json:"httpErrorMessage,omitempty"`

	change
	failure *failure
}

type operationErrors struct {
	Errors []*failure `json:"errors"`
}

// write starts the operation for a request, unless its request ID has one.
func (r *request) write(accept func(*request) (change, error)) (*operation, error) {
	id := r.query.Get("requestId")
	if parsed, err := uuid.Parse(id); r.query.Has("requestId") && (err != nil || parsed == uuid.Nil) {
		return nil, refuse("invalid", "Invalid value for field 'requestId': '%s'. Must be a UUID other than zero.", id)
	}
	if op := r.requests[r.project+id]; op != nil {
		return op, nil
	}
	op := &operation{OperationType: r.verb(), ClientOperationID: id, Status: "PENDING", InsertTime: timestamp(r.now)}
	var err error
	if op.change, err = r.attempt(accept); err != nil && !errors.As(err, &op.failure) {
		return nil, err
	}
	r.start(op)
	if id != "" {
		r.requests[r.project+id] = op
	}
	if r.privileged {
		r.finishOperations()
	}
	return op, nil
}

func (r *request) attempt(accept func(*request) (change, error)) (change, error) {
	if !r.privileged {
		if code, found := r.operationFaults.Next(r.method); found {
			return change{}, fail(code, "Injected failure of %s", r.method)
		}
	}
	return accept(r)
}

func (r *request) start(op *operation) {
	op.TargetLink = r.link
	if op.target != nil {
		op.TargetLink, op.TargetID = op.target.SelfLink, op.target.ID
	}
	scope := parent(r.link)
	if r.verb() != "insert" {
		scope = parent(scope)
	}
	name := fmt.Sprintf("operation-%d-%016x", r.now.UnixMilli(), r.random.Uint64())
	op.meta = meta{Kind: "compute#operation", ID: r.newID(), CreationTimestamp: op.InsertTime, Name: name, SelfLink: scope + "/operations/" + name}
	op.Region, op.Zone = locate(scope)
	if op.due == nil {
		due := r.now
		if !r.privileged {
			due = r.after(r.delays.operation)
		}
		op.due = func() time.Time { return due }
	}
	r.operations[op.SelfLink] = op
	r.unfinished = append(r.unfinished, op)
}

// finishOperations applies the changes that are due, in the order in which they
// fell due, however long nobody has looked.
func (c *Cloud) finishOperations() {
	var last time.Time
	stirred := map[frontend]bool{}
	for len(c.unfinished) > 0 {
		op := slices.MinFunc(c.unfinished, func(a, b *operation) int { return a.due().Compare(b.due()) })
		due := op.due()
		if due.After(c.now) {
			break
		}
		c.unfinished = slices.DeleteFunc(c.unfinished, func(other *operation) bool { return other == op })
		c.noteConcerned(op.TargetLink, stirred)
		op.finish(due)
		c.noteConcerned(op.TargetLink, stirred)
		last = due
	}
	if !last.IsZero() {
		c.relink(last, func(f frontend) bool { return stirred[f] })
	}
}

func (op *operation) finish(at time.Time) {
	op.Status, op.Progress, op.EndTime = "DONE", 100, timestamp(at)
	if op.failure == nil {
		op.apply()
		return
	}
	op.Error = &operationErrors{[]*failure{op.failure}}
	op.HTTPErrorStatusCode = statusOf(op.failure.Code)
	op.HTTPErrorMessage = strings.ToUpper(http.StatusText(op.HTTPErrorStatusCode))
}

func getOperation(r *request) ([]byte, error) {
	op := r.operations[r.link]
	if op == nil {
		return nil, notFound(r.link)
	}
	if op.Status == "PENDING" {
		op.Status = "RUNNING"
	}
	return encode(op), nil
}

func waitForOperation(r *request) ([]byte, error) {
	if op := r.operations[r.link]; op != nil {
		r.await(r.ctx, r.clock.Wall(longestWait), func() bool { return op.Status == "DONE" })
	}
	return getOperation(r)
}
