package azuresim

import (
	"fmt"
	"net/http"
	"slices"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

type operationStatus string

const (
	inProgress operationStatus = "InProgress"
	succeeded  operationStatus = "Succeeded"
	canceled   operationStatus = "Canceled"
	failed     operationStatus = "Failed"
)

// operation is work that goes on after its request was answered.
type operation struct {
	id     string
	status operationStatus
	ends   time.Time
	// doomed is CancelNext's mark.
	doomed bool
	// fault is why it will end as Failed, if it will.
	fault *refusal
	// deletes says that the whole resource goes.
	deletes bool
	// conclude runs when the status changes.
	conclude func(*operation)
	result   any
}

func (op *operation) url(origin, kind string) string {
	return fmt.Sprintf("%s/subscriptions/%s/providers/%s/locations/%s/%s/%s?api-version=%s", origin, Subscription, namespace, Location, kind, op.id, apiVersion)
}

func (c *Cloud) start(r *request, takes simkit.Span, conclude func(*operation)) *operation {
	op := &operation{id: c.newGUID(), status: inProgress, ends: c.now.Add(takes.Draw(c.random)), conclude: conclude}
	if c.cancellations[r.name] > 0 {
		c.cancellations[r.name]--
		op.doomed = true
	}
	c.operations[op.id] = op
	c.running = append(c.running, op)
	slices.SortStableFunc(c.running, func(a, b *operation) int { return a.ends.Compare(b.ends) })
	return op
}

// write starts the operation that takes a resource to its goal. If that is
// cancelled, the goal is withdrawn, and if it fails, the goal stays unreached.
// In every case, ended runs last.
func write[Settings any](c *Cloud, r *request, v *versioned[Settings], goal Settings, takes simkit.Span, ended func(*operation)) *operation {
	v.goal = goal
	c.touch(&v.resource)
	v.running = c.start(r, takes, func(op *operation) {
		if op.status == succeeded {
			v.settled = v.goal
		}
		if v.failed = op.status == failed; !v.failed {
			v.goal = v.settled
		}
		v.running, v.unread = nil, true
		c.touch(&v.resource)
		ended(op)
	})
	return v.running
}

func (c *Cloud) end(op *operation, status operationStatus) {
	c.running = slices.DeleteFunc(c.running, func(other *operation) bool { return other == op })
	op.status = status
	op.conclude(op)
}

func (c *Cloud) endDueOperations() {
	for len(c.running) > 0 && !c.running[0].ends.After(c.now) {
		if op := c.running[0]; op.doomed {
			c.end(op, canceled)
		} else if op.fault != nil {
			c.end(op, failed)
		} else {
			c.end(op, succeeded)
		}
	}
}

func (op *operation) failure() *refusal {
	if op.status == failed {
		return op.fault
	}
	if op.status != canceled {
		return nil
	}
	return refuse(http.StatusConflict, "Canceled", "Operation %s was canceled and superseded by another operation.", op.id).
		because("CanceledAndSupersededDueToAnotherOperation")
}

func (c *Cloud) findOperation(r *request) (*operation, error) {
	op := c.operations[r.names[1]]
	if op == nil {
		return nil, refuse(http.StatusNotFound, "NotFound", "Operation %s not found.", r.names[1])
	}
	return op, nil
}

func (c *Cloud) getOperation(r *request) (answer, error) {
	op, err := c.findOperation(r)
	if err != nil {
		return answer{}, err
	}
	body := struct {
		Status operationStatus `json:"status"`
		Error  *refusal        `json:"error,omitempty"`
	}{op.status, op.failure()}
	return answer{status: http.StatusOK, body: body, unfinished: op.status == inProgress}, nil
}

func (c *Cloud) getOperationResult(r *request) (answer, error) {
	op, err := c.findOperation(r)
	switch {
	case err != nil:
		return answer{}, err
	case op.status == inProgress:
		return accepted(op)
	case op.status != succeeded:
		return answer{}, op.failure()
	case op.result == nil:
		return noContent()
	}
	return found(op.result)
}

func accepted(op *operation) (answer, error) {
	return answer{status: http.StatusAccepted, started: op}, nil
}

// noContent is also the answer to deleting what does not exist.
func noContent() (answer, error) { return answer{status: http.StatusNoContent}, nil }
