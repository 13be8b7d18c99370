package simkit

import "net/netip"

// AddressPool hands out addresses in rotation, so that a replaced balancer does
// not get its old address back and pass for the same one.
type AddressPool struct {
	Prefix netip.Prefix

	last  netip.Addr
	taken map[netip.Addr]bool
}

// Take returns n addresses, or none if the pool has fewer.
func (p *AddressPool) Take(n int) ([]netip.Addr, bool) {
	// The first and the last address of the prefix are not used.
	if size := 1<<(32-p.Prefix.Bits()) - 2; len(p.taken)+n > size {
		return nil, false
	}
	var addresses []netip.Addr
	for len(addresses) < n {
		p.last = p.last.Next()
		if !p.Prefix.Contains(p.last.Next()) {
			p.last = p.Prefix.Addr().Next()
		}
		if p.Claim(p.last) {
			addresses = append(addresses, p.last)
		}
	}
	return addresses, true
}

// Claim takes one given address, and reports whether the pool had it free.
func (p *AddressPool) Claim(address netip.Addr) bool {
	if !p.Prefix.Contains(address.Prev()) || !p.Prefix.Contains(address.Next()) || p.taken[address] {
		return false
	}
	if p.taken == nil {
		p.taken = map[netip.Addr]bool{}
	}
	p.taken[address] = true
	return true
}

// Release gives an address back.
func (p *AddressPool) Release(address netip.Addr) {
	delete(p.taken, address)
}
