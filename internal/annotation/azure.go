package annotation

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"
)

const azurePrefix = "service.beta.kubernetes.io/azure-"

const (
	azureNamePattern  = `^[A-Za-z0-9]([\w.-]{0,78}\w)?$`
	azureGroupPattern = `^[\pL\pN_().-]{0,89}[\pL\pN_()-]$`
)

var (
	onAzure         = []Cloud{Azure}
	azureIPName     = matching("Name", azureNamePattern, "the name of a public IP, not its ID")
	azureServiceTag = regexp.MustCompile(`^[A-Za-z][\w.-]{0,127}$`)
	azureDNSLabel   = matching("DNS label", `^([a-z][a-z0-9-]{1,61}[a-z0-9])?$`, "3 to 63 letters, digits and dashes that start with a letter")
)

// The annotations of Azure's controller.
var (
	AzureInternal = declare(boolean, Declaration{
		Name: azurePrefix + "load-balancer-internal", Clouds: onAzure, Default: "false", Exposure: true,
		Meaning: "The same as `lameduck.dev/internal`. If the two disagree, the Service is refused",
	})
	AzureSubnet = declare(matching("Subnet name", azureNamePattern, "a subnet's name"), Declaration{
		Name: azurePrefix + "load-balancer-internal-subnet", Clouds: onAzure, Absent: "`subnetName` in the cloud config",
		Meaning: "The subnet of an internal frontend",
	})
	AzureIPv4 = declare(azureAddress("IPv4", netip.Addr.Is4), Declaration{
		Name: azurePrefix + "load-balancer-ipv4", Clouds: onAzure, Absent: "Azure chooses",
		Meaning: "Like `loadBalancerIP`: the address of [a public IP of yours](azure.md#addresses), or a free one in the subnet",
	})
	AzureIPv6 = declare(azureAddress("IPv6", netip.Addr.Is6), Declaration{
		Name: azurePrefix + "load-balancer-ipv6", Clouds: onAzure, Absent: "Azure chooses",
		Meaning: "The address of a public IP of yours",
	})
	AzureIPName = declare(azureIPName, Declaration{
		Name: azurePrefix + "pip-name", Clouds: onAzure, Absent: "Lameduck makes one",
		Meaning: "A public IP of yours, which must exist. It is the IPv4 one, unless the Service has only IPv6",
	})
	AzureIPv6Name = declare(azureIPName, Declaration{
		Name: azurePrefix + "pip-name-ipv6", Clouds: onAzure, Absent: "Lameduck makes one",
		Meaning: "The same for IPv6",
	})
	AzureIPGroup = declare(matching("Resource group", azureGroupPattern, "a resource group's name"), Declaration{
		Name: azurePrefix + "load-balancer-resource-group", Clouds: onAzure, Absent: "`resourceGroup` in the cloud config",
		Meaning: "Where your public IP is. It does not move one that Lameduck makes",
	})
	AzureDNSLabel = declare(inLowerCase(azureDNSLabel), Declaration{
		Name: azurePrefix + "dns-label-name", Clouds: onAzure, Absent: "Left alone", ReadEmpty: true,
		Meaning: "The DNS label of a public IP that Lameduck made. An empty value removes it",
	})
	AzureIdleTimeout = declare(duration(time.Minute, 4*time.Minute, 100*time.Minute), Declaration{
		Name: azurePrefix + "load-balancer-tcp-idle-timeout", Clouds: onAzure, Default: "4",
		Meaning: "How long an idle connection is kept",
	})
	AzureNoReset = declare(boolean, Declaration{
		Name: azurePrefix + "load-balancer-disable-tcp-reset", Clouds: onAzure, Default: "false",
		Meaning: "Drops idle connections silently",
	})
	AzureRanges = declare(
		azureClients("CIDRs", "a CIDR such as 192.0.2.0/24", func(entry string) (netip.Prefix, bool) {
			prefix, err := netip.ParsePrefix(entry)
			return prefix.Masked(), err == nil
		}),
		Declaration{
			Name: azurePrefix + "allowed-ip-ranges", Clouds: onAzure, Absent: "Every client", Exposure: true,
			Meaning: "Admits only these, the service tags and `loadBalancerSourceRanges`. An entry that cannot be read admits nobody, and gets a warning",
		})
	AzureServiceTags = declare(
		azureClients("Service tags", "a service tag such as AzureFrontDoor.Backend", func(entry string) (string, bool) {
			return entry, azureServiceTag.MatchString(entry)
		}),
		Declaration{
			Name: azurePrefix + "allowed-service-tags", Clouds: onAzure, Absent: "Every client", Exposure: true,
			Meaning: "The same for service tags",
		})
	AzureNoSecurityRules = declare(orWarn(boolean), Declaration{
		Name: azurePrefix + "disable-load-balancer-nsg-rule", Clouds: onAzure, Default: "false",
		Meaning: "`true` gets a warning, because Lameduck always writes security rules, and they might admit more than yours",
	})

	azureNoRule = declare(boolean, Declaration{
		Name: "service.beta.kubernetes.io/port_<port>_no_lb_rule", Clouds: onAzure, Default: "false", Exposure: true,
		Meaning: "Leaves the port with that number off the balancer",
	})
)

func init() {
	tolerate(Azure, "A Service that restricts its clients always shuts out the rest of the virtual network",
		azurePrefix+"deny-all-except-load-balancer-source-ranges")
}

// AzureNoRule is the annotation that leaves one port off the balancer.
func AzureNoRule(port int32) Key[bool] {
	key := azureNoRule
	key.Name = strings.Replace(key.Name, "<port>", fmt.Sprint(port), 1)
	return key
}

func azureAddress(version string, isOfVersion func(netip.Addr) bool) Type[netip.Addr] {
	return Type[netip.Addr]{version + " address", func(text string) (netip.Addr, error) {
		address, err := netip.ParseAddr(text)
		if err != nil || !isOfVersion(address) || address.Zone() != "" {
			return netip.Addr{}, fmt.Errorf("%.60q is not valid: give one %s address", text, version)
		}
		return address, nil
	}}
}

// azureClients drops what it cannot read rather than failing, so that a typo in
// one entry cannot keep the others from closing an open Service.
func azureClients[T any](name, example string, parse func(string) (T, bool)) Type[[]T] {
	return Type[[]T]{name, func(text string) (clients []T, err error) {
		entries := Split(text)
		if len(entries) > MaxEntries {
			return nil, fmt.Errorf("the list has %d entries: give up to %d", len(entries), MaxEntries)
		}
		var unread []string
		for _, entry := range entries {
			if client, ok := parse(entry); ok {
				clients = append(clients, client)
			} else {
				unread = append(unread, entry)
			}
		}
		if len(unread) > 0 {
			err = Warning(fmt.Sprintf("%.200q admits nobody: write %s", strings.Join(unread, ","), example))
		}
		return clients, err
	}}
}
