package scenario

import "github.com/lameduck-lb/lameduck/e2e/internal/load"

// Service returns a handle on a Service that the caller has made.
func (d *Driver) Service(name string) *Service { return &Service{Name: name, driver: d} }

// Stop opens no more connections, lets the open ones end, and counts.
func (t *Traffic) Stop() load.Result { return t.count() }
