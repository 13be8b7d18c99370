package gcpsim

import (
	"cmp"
	"net/netip"
	"strings"
)

const (
	premium   = "PREMIUM"
	sharedVIP = "SHARED_LOADBALANCER_VIP"
	ipv6      = "IPV6"
)

type address struct {
	meta
	labelSet
	Address          string   `json:"address,omitempty"`
	AddressType      string   `json:"addressType"`
	IPVersion        string   `json:"ipVersion,omitempty"`
	IPv6EndpointType string   `json:"ipv6EndpointType,omitempty"`
	PrefixLength     int      `json:"prefixLength,omitempty"`
	NetworkTier      string   `json:"networkTier"`
	Purpose          string   `json:"purpose,omitempty"`
	Subnetwork       string   `json:"subnetwork,omitempty"`
	Status           string   `json:"status"`
	Users            []string `json:"users,omitempty"`

	ip netip.Addr
}

func (*address) traits(q Quotas) traits {
	return traits{kind: "compute#address", quota: "STATIC_ADDRESSES", limit: q.Addresses}
}

func (*address) uses(resource) bool { return false }

// pick chooses between what applies to an external address and to an internal one.
func (a *address) pick(ifExternal, ifInternal string) string {
	if a.AddressType == internal {
		return ifInternal
	}
	return ifExternal
}

func (a *address) admit(r *request) error {
	a.labelSet = labelSet{LabelFingerprint: unlabelled}
	a.AddressType, a.NetworkTier = cmp.Or(a.AddressType, external), cmp.Or(a.NetworkTier, premium)
	if err := r.require(a.pick(createAddress, createInternalAddress), a.SelfLink); err != nil {
		return err
	}
	if strings.Contains(a.Address, ":") {
		if err := a.completeIPv6(r); err != nil {
			return err
		}
	}
	if err := a.checkKind(); err != nil {
		return err
	}
	s, err := r.subnetFor(&a.Subnetwork, a.AddressType, a.IPVersion == ipv6)
	if err != nil {
		return err
	}
	if a.Address == "" {
		a.ip, err = r.allocate(a.AddressType, a.IPVersion == ipv6, s)
	} else {
		err = a.claim(r, s)
	}
	a.Address = spell(a.ip)
	return err
}

// completeIPv6 takes a request that names its range. Promoting a rule's range, it
// must leave out what the rule decides.
func (a *address) completeIPv6(r *request) error {
	ip, _ := netip.ParseAddr(a.Address)
	if rules := r.rulesAt(ip); ip.IsValid() && len(rules) > 0 {
		if err := cmp.Or(oneOf("ipVersion", a.IPVersion, ""), between("prefixLength", a.PrefixLength, rangeBits, rangeBits)); err != nil {
			return err
		}
		if a.AddressType == external {
			if err := oneOf("subnetwork", a.Subnetwork, ""); err != nil {
				return err
			}
			a.Subnetwork, a.IPv6EndpointType = rules[0].Subnetwork, "NETLB"
		}
	}
	a.IPVersion = cmp.Or(a.IPVersion, ipv6)
	return nil
}

func (a *address) checkKind() error {
	purposes, endpointTypes := []string{""}, []string{""}
	switch {
	case a.AddressType == internal:
		a.Purpose, purposes = cmp.Or(a.Purpose, "GCE_ENDPOINT"), []string{"GCE_ENDPOINT", sharedVIP}
	case a.IPVersion == ipv6:
		endpointTypes = []string{"NETLB", "VM"}
	}
	bits := 0
	if a.IPVersion == ipv6 {
		a.PrefixLength, bits = cmp.Or(a.PrefixLength, rangeBits), rangeBits
	}
	return cmp.Or(
		oneOf("addressType", a.AddressType, external, internal),
		oneOf("purpose", a.Purpose, purposes...),
		oneOf("ipv6EndpointType", a.IPv6EndpointType, endpointTypes...),
		between("prefixLength", a.PrefixLength, bits, bits),
		checkTier(a.NetworkTier, a.AddressType, a.IPVersion == ipv6),
	)
}

func checkTier(tier, exposure string, isIPv6 bool) error {
	if exposure == external && !isIPv6 {
		return oneOf("networkTier", tier, premium, "STANDARD")
	}
	return oneOf("networkTier", tier, premium)
}

// subnetFor resolves the subnet that an address comes from. An external IPv4
// address has none.
func (r *request) subnetFor(link *string, exposure string, isIPv6 bool) (*subnet, error) {
	if exposure == external && !isIPv6 {
		return nil, oneOf("subnetwork", *link, "")
	}
	if *link == "" {
		return nil, invalid("subnetwork", "", "A subnetwork must be specified for internal and for IPv6 addresses.")
	}
	s, err := resolve[*subnet](r, "subnetwork", link, "subnetworks", useSubnet)
	if err == nil && isIPv6 && s.IPv6AccessType != exposure {
		return nil, invalid("subnetwork", *link, "The subnetwork must have an IPv6 range of access type "+exposure+".")
	}
	return s, err
}

// claim reserves a given address. If a forwarding rule has it, that promotes it.
func (a *address) claim(r *request, s *subnet) error {
	var err error
	if a.ip, err = netip.ParseAddr(a.Address); err != nil || a.ip.Is6() != (a.IPVersion == ipv6) {
		return invalid("address", a.Address, "Must be a valid IP address of the given version.")
	}
	rules := r.rulesAt(a.ip)
	switch {
	case a.AddressType == external && r.reservation(a.ip) != nil:
		return invalid("address", a.Address, "Specified IP address is already reserved.")
	case s == nil && (len(rules) == 0 || rules[0].LoadBalancingScheme != external):
		return notAllocated("address", a.Address)
	case s != nil && !s.offers(a.ip):
		return outsideSubnet("address", a.Address)
	case r.reservation(a.ip) != nil || r.onMachine(a.ip):
		return inUse(a.ip)
	case len(rules) > 0:
		return oneOf("networkTier", a.NetworkTier, rules[0].NetworkTier)
	}
	return nil
}

func notAllocated(field, value string) error {
	return invalid(field, value, "Specified IP address is not allocated to the project or does not belong to the specified scope.")
}

func outsideSubnet(field, value string) error {
	return invalid(field, value, "Requested IP address is outside the subnetwork CIDR range, or is reserved by the system.")
}

// reservation returns nil if the address is not reserved.
func (c *Cloud) reservation(ip netip.Addr) *address {
	for _, a := range all[*address](c) {
		if a.ip == ip {
			return a
		}
	}
	return nil
}

func (a *address) view(c *Cloud) resource {
	shown := *a
	shown.Status, shown.Users = "RESERVED", c.usersOf(a)
	switch {
	case a.creating:
		shown.Status, shown.Address = "RESERVING", ""
	case len(shown.Users) > 0:
		shown.Status = "IN_USE"
	}
	return &shown
}

func deleteAddress(r *request) (change, error) {
	if a := find[*address](r.Cloud, r.link); a != nil {
		if err := r.require(a.pick(dropAddress, dropInternalAddress), r.link); err != nil {
			return change{}, err
		}
	}
	return deleteResource(r)
}
