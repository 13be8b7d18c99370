package providers

import (
	"errors"
	"fmt"
)

var (
	// ErrNotFound means that the Owner has no balancer.
	ErrNotFound = errors.New("no such load balancer")
	// ErrInProgress means that the cloud is at work: call again in a few seconds.
	ErrInProgress = errors.New("the cloud has not finished yet")
)

// Reason names a cause in conditions and events.
type Reason string

// The causes that need a person to act.
const (
	ReasonInvalidService       Reason = "InvalidService"
	ReasonUnsupportedProtocol  Reason = "UnsupportedProtocol"
	ReasonNoNodePorts          Reason = "NoNodePorts"
	ReasonNoSubnets            Reason = "NoSubnets"
	ReasonAddressUnavailable   Reason = "AddressUnavailable"
	ReasonAddressChangeRefused Reason = "AddressChangeRefused"
	ReasonOwnershipConflict    Reason = "OwnershipConflict"
	ReasonQuotaExceeded        Reason = "QuotaExceeded"
	ReasonPermissionDenied     Reason = "PermissionDenied"
)

// Error is a failure that retrying alone does not cure. Its message names the
// field or resource at fault, and the cure.
type Error struct {
	Reason  Reason
	Message string
}

func (e *Error) Error() string { return e.Message }

// Mistakes gathers everything that is wrong with one Service.
type Mistakes struct {
	found *Error
}

// Add records a mistake. The first one's reason stands for all.
func (m *Mistakes) Add(reason Reason, message string) {
	if m.found == nil {
		m.found = &Error{Reason: reason, Message: message}
		return
	}
	m.found.Message += "; " + message
}

// Err returns an *Error that lists the mistakes, or nil if there is none.
func (m *Mistakes) Err() error {
	if m.found == nil {
		return nil
	}
	return m.found
}

// TargetError is the failure of one target among many.
type TargetError struct {
	Instance Instance
	Err      error
}

func (e *TargetError) Error() string { return fmt.Sprintf("target %s: %v", e.Instance, e.Err) }

func (e *TargetError) Unwrap() error { return e.Err }
