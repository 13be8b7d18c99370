package scenario

// Service returns a handle on a Service that the caller has made.
func (d *Driver) Service(name string) *Service { return &Service{Name: name, driver: d} }
