package gcpsim

// method is a simulated call. It either reads or writes.
type method struct {
	// permission is empty where it depends on the resource.
	permission string
	read       func(*request) ([]byte, error)
	write      func(*request) (change, error)
}

// methods is keyed by the IDs in the discovery document.
var methods = simulatedMethods()

func simulatedMethods() map[string]method {
	table := map[string]method{}
	reads := func(api, verb, permission string, read func(*request) ([]byte, error)) {
		table["compute."+api+"."+verb] = method{permission: "compute." + api + "." + permission, read: read}
	}
	writes := func(api, verb, permission string, write func(*request) (change, error)) {
		table["compute."+api+"."+verb] = method{permission: "compute." + api + "." + permission, write: write}
	}
	for _, api := range []string{
		"addresses", "regionHealthChecks", "networkEndpointGroups", "regionBackendServices", "firewalls", "forwardingRules",
		"instances", "networks", "subnetworks", "regions", "zones",
	} {
		reads(api, "get", "get", get)
		reads(api, "list", "list", list)
	}
	for _, api := range []string{"addresses", "networkEndpointGroups", "forwardingRules", "instances", "subnetworks"} {
		reads(api, "aggregatedList", "list", aggregatedList)
	}
	for _, api := range []string{"zoneOperations", "regionOperations", "globalOperations"} {
		reads(api, "get", "get", getOperation)
		reads(api, "wait", "get", waitForOperation)
	}

	table["compute.addresses.insert"] = method{write: insert[address]}
	table["compute.addresses.delete"] = method{write: deleteAddress}
	writes("addresses", "setLabels", "setLabels", setLabels)

	writes("regionHealthChecks", "insert", "create", insert[healthCheck])
	writes("regionHealthChecks", "patch", "update", update[healthCheck])
	writes("regionHealthChecks", "update", "update", update[healthCheck])
	writes("regionHealthChecks", "delete", "delete", deleteResource)

	writes("networkEndpointGroups", "insert", "create", insert[endpointGroup])
	writes("networkEndpointGroups", "delete", "delete", deleteResource)
	writes("networkEndpointGroups", "attachNetworkEndpoints", "attachNetworkEndpoints", attachEndpoints)
	writes("networkEndpointGroups", "detachNetworkEndpoints", "detachNetworkEndpoints", detachEndpoints)
	reads("networkEndpointGroups", "listNetworkEndpoints", "get", listEndpoints)

	writes("regionBackendServices", "insert", "create", insert[backendService])
	writes("regionBackendServices", "patch", "update", update[backendService])
	writes("regionBackendServices", "update", "update", update[backendService])
	writes("regionBackendServices", "delete", "delete", deleteResource)
	reads("regionBackendServices", "getHealth", "get", getHealth)

	writes("firewalls", "insert", "create", insert[firewall])
	writes("firewalls", "patch", "update", update[firewall])
	writes("firewalls", "update", "update", update[firewall])
	writes("firewalls", "delete", "delete", deleteFirewall)

	writes("forwardingRules", "insert", "create", insert[forwardingRule])
	writes("forwardingRules", "patch", "update", update[forwardingRule])
	writes("forwardingRules", "setLabels", "setLabels", setLabels)
	writes("forwardingRules", "delete", "delete", deleteResource)
	return table
}
