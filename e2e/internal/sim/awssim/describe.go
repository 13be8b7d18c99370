package awssim

import (
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/simkit"
)

func (m *machine) state() (code int, name string) {
	if m.running {
		return 16, "running"
	}
	return 80, "stopped"
}

func (m *machine) privateDNSName() string {
	return "ip-" + strings.ReplaceAll(m.address.String(), ".", "-") + ".ec2.internal"
}

func (m *machine) filterValues(filter string) ([]string, bool) {
	_, state := m.state()
	return fields{
		"instance-id": {m.id}, "instance-state-name": {state}, "vpc-id": {VPC}, "subnet-id": {m.subnet.id},
		"availability-zone": {m.subnet.zone}, "private-ip-address": {m.address.String()}, "private-dns-name": {m.privateDNSName()},
		"instance.group-id":   groupIDs(m.groups),
		"instance.group-name": convert(m.groups, func(g *securityGroup) string { return g.name }),
	}.values(filter)
}

func (m *machine) render() elements {
	code, state := m.state()
	network := elements{
		text("vpcId", VPC), text("subnetId", m.subnet.id),
		text("privateIpAddress", m.address.String()), text("privateDnsName", m.privateDNSName()),
		items("groupSet", m.groups, func(g *securityGroup) elements {
			return elements{text("groupId", g.id), text("groupName", g.name)}
		}),
	}
	device := slices.Concat(network, elements{
		text("networkInterfaceId", "eni"+m.id[1:]), text("macAddress", m.mac), text("status", "in-use"),
		parent("attachment", number("deviceIndex", 0), text("status", "attached")),
	})
	if m.ipv6Address.IsValid() {
		address := text("ipv6Address", m.ipv6Address.String())
		network = append(network, address)
		device = append(device, parent("ipv6AddressesSet", parent("item", address, text("isPrimaryIpv6", "true"))))
	}
	instance := slices.Concat(network, elements{
		text("instanceId", m.id), text("instanceType", "m5.large"), m.tags.tagSet(),
		parent("instanceState", number("code", code), text("name", state)),
		parent("placement", text("availabilityZone", m.subnet.zone)),
		parent("networkInterfaceSet", parent("item", device...)),
	})
	return elements{text("reservationId", "r"+m.id[1:]), text("ownerId", accountID), parent("instancesSet", parent("item", instance...))}
}

// candidateMachines spares a request that names its machines a search of all.
func (c *Cloud) candidateMachines(p params) []*machine {
	ids := p.strings("InstanceId")
	for _, filter := range p.structs("Filter") {
		if values := filter.strings("Value"); ids == nil && filter.get("Name") == "instance-id" && literal(values) {
			ids = values
		}
	}
	if ids == nil {
		return simkit.SortedValues(c.machines)
	}
	named := map[string]*machine{}
	for _, id := range ids {
		if m := c.machines[id]; m != nil {
			named[id] = m
		}
	}
	return simkit.SortedValues(named)
}

// ipv6Blocks renders the IPv6 block of the VPC or a subnet, if the account has them.
func (c *Cloud) ipv6Blocks(block netip.Prefix) element {
	set := parent("ipv6CidrBlockAssociationSet")
	if c.options.IPv6 {
		set.children = elements{parent("item", text("ipv6CidrBlock", block.String()), parent("ipv6CidrBlockState", text("state", "associated")))}
	}
	return set
}

func (c *Cloud) describeInstances(p params) (elements, error) {
	for _, id := range p.strings("InstanceId") {
		if !instanceID.MatchString(id) {
			return nil, refuse("InvalidInstanceID.Malformed", "Invalid id: %q", id)
		}
	}
	records := convert(c.candidateMachines(p), func(m *machine) record {
		return record{id: m.id, tags: m.tags, values: m.filterValues, body: m.render}
	})
	blank := (&machine{subnet: &subnet{}}).filterValues
	return c.search(p, catalog{list: "reservationSet", idParameter: "InstanceId", maxResults: 1000, blank: blank}, records)
}

func (c *Cloud) describeSubnets(p params) (elements, error) {
	records := convert(simkit.SortedValues(c.subnets), func(s *subnet) record {
		return record{
			id: s.id, tags: s.tags,
			values: fields{
				"subnet-id": {s.id}, "vpc-id": {VPC}, "state": {"available"}, "cidr-block": {s.block.String()},
				"availability-zone": {s.zone}, "availability-zone-id": {zoneID(s.zone)},
			}.values,
			body: func() elements {
				return elements{
					text("subnetId", s.id), text("vpcId", VPC), text("state", "available"), text("cidrBlock", s.block.String()),
					text("availabilityZone", s.zone), text("availabilityZoneId", zoneID(s.zone)), text("ownerId", accountID),
					number("availableIpAddressCount", s.free), text("mapPublicIpOnLaunch", "false"), s.tags.tagSet(),
					c.ipv6Blocks(s.ipv6Block),
				}
			},
		}
	})
	return c.search(p, catalog{list: "subnetSet", idParameter: "SubnetId", maxResults: 1000}, records)
}

func (c *Cloud) describeVpcs(p params) (elements, error) {
	return c.search(p, catalog{list: "vpcSet", idParameter: "VpcId", maxResults: 1000}, []record{{
		id: VPC, tags: c.vpcTags,
		values: fields{"vpc-id": {VPC}, "state": {"available"}, "cidr": {vpcBlock.String()}, "is-default": {"false"}}.values,
		body: func() elements {
			return elements{
				text("vpcId", VPC), text("state", "available"), text("cidrBlock", vpcBlock.String()), text("isDefault", "false"),
				text("ownerId", accountID), c.vpcTags.tagSet(), c.ipv6Blocks(vpcIPv6Block),
				items("cidrBlockAssociationSet", c.vpcBlocks(), func(block netip.Prefix) elements {
					return elements{text("cidrBlock", block.String()), parent("cidrBlockState", text("state", "associated"))}
				}),
			}
		},
	}})
}

// describeRouteTables serves two tables. The private subnets have no
// association of their own, and so use the main one.
func (c *Cloud) describeRouteTables(p params) (elements, error) {
	const mainTable, publicTable = "rtb-0a1b2c3d4e5f60001", "rtb-0a1b2c3d4e5f60002"
	table := func(id string, subnets []string, exit element) record {
		isMain := strconv.FormatBool(id == mainTable)
		associations := items("associationSet", subnets, func(subnet string) elements {
			return elements{text("routeTableId", id), text("subnetId", subnet), text("main", "false")}
		})
		if id == mainTable {
			associations.children = elements{parent("item", text("routeTableId", id), text("main", "true"))}
		}
		routes := items("routeSet", c.vpcBlocks(), func(block netip.Prefix) elements {
			return elements{text("destinationCidrBlock", block.String()), text("gatewayId", "local"), text("state", "active")}
		})
		routes.children = append(routes.children, parent("item", text("destinationCidrBlock", ipv4.everywhere().String()), exit, text("state", "active")))
		if c.options.IPv6 && id == publicTable {
			routes.children = append(routes.children, parent("item", text("destinationIpv6CidrBlock", ipv6.everywhere().String()), exit, text("state", "active")))
		}
		return record{
			id:     id,
			values: fields{"route-table-id": {id}, "vpc-id": {VPC}, "association.subnet-id": subnets, "association.main": {isMain}}.values,
			body:   func() elements { return elements{text("routeTableId", id), text("vpcId", VPC), associations, routes} },
		}
	}
	public := slices.DeleteFunc(sortedKeys(c.subnets), func(id string) bool { return !c.subnets[id].public })
	return c.search(p, catalog{list: "routeTableSet", idParameter: "RouteTableId", maxResults: 100}, []record{
		table(mainTable, nil, text("natGatewayId", "nat-0a1b2c3d4e5f60001")),
		table(publicTable, public, text("gatewayId", "igw-0a1b2c3d4e5f60001")),
	})
}

func (c *Cloud) describeZones(p params) (elements, error) {
	kind, key := catalog{list: "availabilityZoneInfo", idParameter: "ZoneName"}, func(zone string) string { return zone }
	if p.has("ZoneId.1") {
		kind.idParameter, key = "ZoneId", zoneID
	}
	return c.search(p, kind, convert(zones, func(zone string) record {
		return record{
			id: key(zone),
			values: fields{
				"zone-name": {zone}, "zone-id": {zoneID(zone)}, "zone-type": {"availability-zone"},
				"region-name": {Region}, "state": {"available"}, "opt-in-status": {"opt-in-not-required"},
			}.values,
			body: func() elements {
				return elements{
					text("zoneName", zone), text("zoneId", zoneID(zone)), text("zoneType", "availability-zone"),
					text("regionName", Region), text("zoneState", "available"), text("optInStatus", "opt-in-not-required"),
				}
			},
		}
	}))
}
