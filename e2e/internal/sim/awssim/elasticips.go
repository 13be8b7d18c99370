package awssim

import (
	"encoding/binary"
	"net/netip"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

// The allocation IDs of the Elastic IPs that every account starts with. They
// have the last three addresses of the public range, in this order.
const (
	ElasticIP1 = "eipalloc-0a1b2c3d4e5f60001"
	ElasticIP2 = "eipalloc-0a1b2c3d4e5f60002"
	ElasticIP3 = "eipalloc-0a1b2c3d4e5f60003"
)

type elasticIP struct {
	id      string
	address netip.Addr
	tags    tags
	// preexisting says that the account started with it.
	preexisting bool
	associated  bool
	// heldUntil is when the network interface that last had the address is really gone.
	heldUntil time.Time
}

func (e *elasticIP) inUse(now time.Time) bool { return e.associated || now.Before(e.heldUntil) }

func initialElasticIPs(pool *simkit.AddressPool) map[string]*elasticIP {
	bytes := pool.Prefix.Addr().As4()
	binary.BigEndian.PutUint32(bytes[:], binary.BigEndian.Uint32(bytes[:])|(1<<(32-pool.Prefix.Bits())-1))
	address, all := netip.AddrFrom4(bytes), map[string]*elasticIP{}
	for _, id := range []string{ElasticIP3, ElasticIP2, ElasticIP1} {
		if address = address.Prev(); pool.Claim(address) {
			all[id] = &elasticIP{id: id, address: address, tags: tags{}, preexisting: true}
		}
	}
	return all
}

func (c *Cloud) allocateAddress(p params) (elements, error) {
	if domain := p.getOr("Domain", "vpc"); domain != "vpc" {
		return nil, refuse("InvalidParameterValue", "The domain '%s' must be 'vpc'", domain)
	}
	tags, err := readTagSpecifications(p, "elastic-ip")
	if err != nil {
		return nil, err
	}
	if len(c.elasticIPs) >= c.options.Quotas.ElasticIPs {
		return nil, refuse("AddressLimitExceeded", "The maximum number of addresses has been reached")
	}
	addresses, ok := c.public.Take(1)
	if !ok {
		return nil, refuse("InsufficientAddressCapacity", "The simulated network has no addresses left in %s", c.public.Prefix)
	}
	e := &elasticIP{id: "eipalloc-0" + c.newID(16), address: addresses[0], tags: tags}
	c.elasticIPs[e.id] = e
	return e.render(), nil
}

func (c *Cloud) releaseAddress(p params) (elements, error) {
	e := c.elasticIPs[p.get("AllocationId")]
	if e == nil {
		return nil, notFound(p.get("AllocationId"))
	}
	if e.inUse(c.now) {
		return nil, refuse("InvalidIPAddress.InUse", "Address %s is in use", e.address)
	}
	delete(c.elasticIPs, e.id)
	c.public.Release(e.address)
	return ec2Done, nil
}

func (c *Cloud) describeAddresses(p params) (elements, error) {
	records := convert(simkit.SortedValues(c.elasticIPs), func(e *elasticIP) record {
		return record{id: e.id, tags: e.tags, values: e.filterValues, body: func() elements {
			body := append(e.render(), e.tags.tagSet())
			if suffix := strings.TrimPrefix(e.id, "eipalloc"); e.inUse(c.now) {
				body = append(body, text("associationId", "eipassoc"+suffix), text("networkInterfaceId", "eni"+suffix))
			}
			return body
		}}
	})
	return c.search(p, catalog{list: "addressesSet", idParameter: "AllocationId", blank: new(elasticIP).filterValues}, records)
}

func (e *elasticIP) filterValues(filter string) ([]string, bool) {
	return fields{"allocation-id": {e.id}, "public-ip": {e.address.String()}, "domain": {"vpc"}}.values(filter)
}

func (e *elasticIP) render() elements {
	return elements{text("allocationId", e.id), text("publicIp", e.address.String()), text("domain", "vpc"), text("networkBorderGroup", Region)}
}
