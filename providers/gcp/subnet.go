package gcp

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"cloud.google.com/go/compute/apiv1/computepb"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/providers"
)

const nameASubnet = "name one with annotation " + annotationSubnet + ", or with subnetwork-name in the cloud config"

// chooseSubnet returns the subnet from which an internal or IPv6 address is taken.
func (c *cloud) chooseSubnet(ctx context.Context, d *design, family corev1.IPFamily) (string, error) {
	subnet, err := c.findSubnet(ctx, cmp.Or(d.subnet, c.subnet))
	switch {
	case err != nil:
		return "", err
	case !c.holdsMachines(subnet):
		return "", refuse(providers.ReasonNoSubnets, "subnet %s is not an ordinary subnet of network %s: %s", subnet.GetName(), c.network, nameASubnet)
	case family == corev1.IPv6Protocol && subnet.GetIpv6AccessType() != d.scheme():
		return "", refuse(providers.ReasonNoSubnets, "subnet %s has no %s IPv6 range: give it one, or %s", subnet.GetName(), strings.ToLower(d.scheme()), nameASubnet)
	}
	return subnet.GetName(), nil
}

func (c *cloud) findSubnet(ctx context.Context, name string) (*computepb.Subnetwork, error) {
	if name != "" {
		subnet, err := get(ctx, c, "read subnet "+name, c.subnets.Get, &computepb.GetSubnetworkRequest{Project: c.networkProject, Region: c.region, Subnetwork: name})
		if isNotFound(err) {
			err = refuse(providers.ReasonNoSubnets, "project %s has no subnet %s in %s: %s", c.networkProject, name, c.region, nameASubnet)
		}
		return subnet, err
	}
	subnets, err := list(ctx, c, "list subnets", c.subnets.List, &computepb.ListSubnetworksRequest{Project: c.networkProject, Region: c.region})
	if err != nil {
		return nil, err
	}
	subnets = slices.DeleteFunc(subnets, func(subnet *computepb.Subnetwork) bool { return !c.holdsMachines(subnet) })
	for _, subnet := range subnets {
		// An auto mode network names its subnets after itself.
		if len(subnets) == 1 || subnet.GetName() == c.network {
			return subnet, nil
		}
	}
	return nil, refuse(providers.ReasonNoSubnets, "network %s has %d subnets in %s: %s", c.network, len(subnets), c.region, nameASubnet)
}

// holdsMachines is false for the subnets of other networks, of proxies and of NAT.
func (s site) holdsMachines(subnet *computepb.Subnetwork) bool {
	return nameIn(subnet.GetNetwork()) == s.network && slices.Contains([]string{"", "PRIVATE", "PRIVATE_RFC_1918"}, subnet.GetPurpose())
}
