package model

import (
	"fmt"
	"net/http"
	"net/netip"
	"strings"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

var azure = &cloud{
	name: "azure", provide: providerOf("azure"),
	open: func(seed uint64) account {
		c := azuresim.New(azuresim.Options{Cluster: cluster, Seed: seed, Quirks: azuresim.Quirks{DropUnechoedMembers: seed&1 != 0, DropInlineAddresses: seed&2 != 0}})
		return account{
			simulator: c,
			launch: func(node string, address netip.Addr, zone int) (sim.Machine, error) {
				return c.LaunchIn(node, address, azuresim.Placement{Zone: fmt.Sprint(1 + zone)})
			},
			admits: func(_, address string, client netip.Addr, port corev1.ServicePort) bool {
				return c.Admits(client, netip.AddrPortFrom(netip.MustParseAddr(address), uint16(port.Port)), string(port.Protocol))
			},
		}
	},
	nodeAddress: func(host byte) netip.Addr { return netip.AddrFrom4([4]byte{10, 0, 100, host}) },
	classify: func(r *http.Request, _ []byte) (string, bool) {
		// The path alternates between types and names.
		_, rest, _ := strings.Cut(r.URL.Path, "/Microsoft.Network/")
		parts := strings.Split(rest, "/")
		return r.Method + " " + parts[(len(parts)-1)/2*2], r.Method == http.MethodPut || r.Method == http.MethodDelete
	},
	authorization: func([]byte) string { return "Bearer " + azuresim.Token },
	refusal: func(_ []byte, throttled bool) reply {
		if !throttled {
			return refusal(http.StatusInternalServerError, "application/json", `{"error":{"code":"InternalServerError","message":"Injected."}}`)
		}
		answer := refusal(http.StatusTooManyRequests, "application/json", `{"error":{"code":"SubscriptionRequestsThrottled","message":"Injected."}}`)
		answer.header.Set("Retry-After", "3")
		return answer
	},
	lookAlikes: []handWrite{
		azureAddress("lameduck-"+digest(cluster)+"-"+squattedUID+"-v4", ""),
		azureAddress("lameduck-"+digest(cluster)+"-"+ghostUID+"-v4", ""),
		azureAddress("lameduck-copy", `"lameduck-cluster":"`+cluster+`","lameduck-service":"shop/web","lameduck-service-uid":"`+firstUID+`"`),
		azureWrite("networkSecurityGroups/"+azuresim.SecurityGroup+"/securityRules/lameduck-"+digest(cluster)+"-"+firstUID+"-v4-tcp-copy",
			`{"properties":{"priority":600,"direction":"Inbound","access":"Allow","protocol":"Tcp","sourceAddressPrefix":"Internet",`+
				`"sourcePortRange":"*","destinationAddressPrefix":"198.19.0.1","destinationPortRange":"22"}}`),
	},
	settings: []setting{
		{evidence: "distribution=SourceIP;"},
		{key: "service.beta.kubernetes.io/azure-load-balancer-tcp-idle-timeout", on: "30", evidence: "idle=30",
			applies: func(s *corev1.Service) bool { return hasProtocol(s, corev1.ProtocolTCP) }},
	},
	parts: func(services []*corev1.Service) map[string]int {
		// Services on one balancer share a pool or a probe if these agree.
		type shared struct {
			internal bool
			selector string
			port     int32
		}
		parts := map[string]int{"frontendIPConfigurations": len(services)}
		balancers, pools, probes := map[bool]bool{}, map[shared]bool{}, map[shared]bool{}
		for _, s := range services {
			balancers[internal(s)] = true
			pools[shared{internal: internal(s), selector: s.Annotations[selectorAnnotation]}] = true
			probes[shared{internal: internal(s), port: probePort(s)}] = true
			parts["publicIPAddresses"] += count(!internal(s))
			parts["loadBalancingRules"] += len(s.Spec.Ports)
			parts["securityRules"] += protocolCount(s) + count(len(s.Spec.LoadBalancerSourceRanges) > 0)
		}
		parts["loadBalancers"], parts["backendAddressPools"], parts["probes"] = len(balancers), len(pools), len(probes)
		return parts
	},
}

func azureAddress(name, tags string) handWrite {
	return azureWrite("publicIPAddresses/"+name,
		`{"location":"`+azuresim.Location+`","sku":{"name":"Standard"},"tags":{`+tags+`},"properties":{"publicIPAllocationMethod":"Static"}}`)
}

func azureWrite(path, body string) handWrite {
	return handWrite{http.MethodPut, "/subscriptions/" + azuresim.Subscription + "/resourceGroups/" + azuresim.ResourceGroup + "/providers/Microsoft.Network/" + path + "?api-version=2025-03-01", body}
}
