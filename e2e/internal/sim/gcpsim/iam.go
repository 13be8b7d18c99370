package gcpsim

import (
	"fmt"
	"maps"
	"slices"
)

// The permissions that depend on what a request holds, and not on its method alone.
const (
	createAddress         = "compute.addresses.create"
	createInternalAddress = "compute.addresses.createInternal"
	dropAddress           = "compute.addresses.delete"
	dropInternalAddress   = "compute.addresses.deleteInternal"
	useAddress            = "compute.addresses.use"
	useInternalAddress    = "compute.addresses.useInternal"
	useBackendService     = "compute.regionBackendServices.use"
	useHealthCheck        = "compute.regionHealthChecks.useReadOnly"
	useEndpointGroup      = "compute.networkEndpointGroups.use"
	useInstance           = "compute.instances.use"
	useNetwork            = "compute.networks.use"
	useSubnet             = "compute.subnetworks.use"
	updateNetworkPolicy   = "compute.networks.updatePolicy"
)

func (r *request) require(permission, link string) error {
	if r.privileged || permission == "" {
		return nil
	}
	r.exercised[permission] = true
	if r.denied[permission] {
		return refuse("forbidden", "Required '%s' permission for '%s'", permission, relative(link))
	}
	return nil
}

// Deny takes away an IAM permission, such as "compute.firewalls.create".
func (c *Cloud) Deny(permission string) { c.setDenied(permission, true) }

// Allow undoes Deny.
func (c *Cloud) Allow(permission string) { c.setDenied(permission, false) }

func (c *Cloud) setDenied(permission string, denied bool) {
	known := []string{
		createAddress, createInternalAddress, dropAddress, dropInternalAddress, useAddress, useInternalAddress,
		useBackendService, useHealthCheck, useEndpointGroup, useInstance, useNetwork, useSubnet, updateNetworkPolicy,
	}
	for _, m := range methods {
		known = append(known, m.permission)
	}
	// A misspelt permission would make a test pass for nothing.
	if permission == "" || !slices.Contains(known, permission) {
		panic(fmt.Sprintf("gcpsim: %q is not a simulated permission", permission))
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.denied[permission] = denied
}

// Permissions lists the IAM permissions that requests have needed so far, in order.
func (c *Cloud) Permissions() []string {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Sorted(maps.Keys(c.exercised))
}
