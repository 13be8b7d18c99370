package annotation

import "time"

var everyCloud = []Cloud{AWS, GCP, Azure}

// The annotations that mean the same on every cloud.
var (
	Internal = declare(boolean, Declaration{
		Name: "lameduck.dev/internal", Clouds: everyCloud, Default: "false", Exposure: true, ReadEmpty: true,
		Meaning: "The balancer has only private addresses. An empty value is refused",
	})
	SourceRanges = declare(listOf("CIDRs", anyText, MaxEntries), Declaration{
		Name: "service.beta.kubernetes.io/load-balancer-source-ranges", Clouds: everyCloud, Absent: "Every client", Exposure: true,
		Meaning: "Stands in for `spec.loadBalancerSourceRanges` where that is empty",
	})
	NodeSelector = declare(selector, Declaration{
		Name: "lameduck.dev/node-selector", Clouds: everyCloud, Absent: "Every node",
		Meaning: "Only these nodes are targets. See [which nodes are targets](services.md#which-nodes-are-targets)",
	})
	ProbeInterval = declare(duration(time.Second, time.Second, 5*time.Minute), Declaration{
		Name: "lameduck.dev/probe-interval", Clouds: everyCloud, Absent: "`--probe-interval`",
		Meaning: "Time between probes. AWS and Azure need 5 or more, and Azure 60 or fewer",
	})
	ProbeHealthyThreshold = declare(number(1, 100, ""), Declaration{
		Name: "lameduck.dev/probe-healthy-threshold", Clouds: everyCloud, Absent: "`--probe-healthy-threshold`",
		Meaning: "Passed probes that bring a node back. AWS takes 2 to 10 and Google Cloud 1 to 10. Azure uses the higher of the two thresholds for both",
	})
	ProbeUnhealthyThreshold = declare(number(2, 100, ""), Declaration{
		Name: "lameduck.dev/probe-unhealthy-threshold", Clouds: everyCloud, Absent: "`--probe-unhealthy-threshold`",
		Meaning: "Failed probes that take a node out. AWS and Google Cloud take up to 10",
	})
	FloorPercent = declare(number(0, 100, "%"), Declaration{
		Name: "lameduck.dev/floor-percent", Clouds: everyCloud, Absent: "`--floor-percent`",
		Meaning: "Share of this balancer's nodes that must stay healthy for a cordoned node to leave it",
	})
	DrainTimeout = declare(duration(time.Second, time.Second, time.Hour), Declaration{
		Name: "lameduck.dev/drain-timeout", Clouds: everyCloud, Absent: "`--drain-timeout`",
		Meaning: "Longest that a leaving node waits for this balancer. A node waits for the longest among its balancers",
	})
	ReplaceAddress = declare(anyText, Declaration{
		Name: "lameduck.dev/replace-address", Clouds: everyCloud, Absent: "Such edits are refused",
		Meaning: "The balancer's present IP or hostname, as consent to [an edit that gives it up](services.md#changing-the-address)",
	})
	KeepTerminatingEndpoints = declare(boolean, Declaration{
		Name: "lameduck.dev/keep-terminating-endpoints", Clouds: []Cloud{AWS, GCP, Azure, DrainOnly}, Default: "false",
		Meaning: "Leaves terminating pods in rotation, for applications that [manage their own shutdown](rollouts.md)",
	})
	ProxyProtocol = declare(boolean, Declaration{
		Name: "lameduck.dev/proxy-protocol", Clouds: []Cloud{DrainOnly}, Default: "false",
		Meaning: "The balancer puts a PROXY header on its probes, so the agent must relay them",
	})
)
