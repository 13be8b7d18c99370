package annotation

import (
	"fmt"
	"net/netip"
	"regexp"
	"strings"
	"time"
)

// AWSPrefix starts the names of the annotations of AWS's own controllers.
const AWSPrefix = "service.beta.kubernetes.io/aws-load-balancer-"

// AWS's limits, less what Lameduck needs for itself.
const (
	maxAWSZones          = 16
	maxAWSSecurityGroups = 5
	maxAWSCertificates   = 26
	maxAWSPorts          = 100
	maxAWSTags           = 40
	maxAWSAttributes     = 50
	maxAWSTargetGroups   = 40
)

// AWSTargetGroups names target groups of the user's.
var AWSTargetGroups = declare(Type[[]AWSTargetGroup]{"List of `port=ARN`", parseAWSTargetGroups}, Declaration{
	Name: "lameduck.dev/aws-target-groups", Clouds: []Cloud{AWS}, Absent: "A balancer is built", Exposure: true, ReadEmpty: true,
	Meaning: "Keeps the members of [your own target groups](aws.md#your-own-balancer) and builds no balancer. " +
		"A port is a name or a number, and a Service with one port can give the ARN alone. An empty value is refused",
})

// Where the balancer is, and who reaches it.
var (
	AWSInternal = declareAWS("internal", Type[bool]{"Boolean or `0.0.0.0/0`", parseAWSInternal}, Declaration{
		Default: "false", Exposure: true, Meaning: "As `lameduck.dev/internal`. Annotations that disagree on this refuse the Service",
	})
	AWSScheme = declareAWS("scheme", oneOf("internal", "internet-facing"), Declaration{
		Absent: "`internet-facing`", Exposure: true, Meaning: "Another way to say the same",
	})
	AWSType = declareAWS("type", anyText, Declaration{
		Default: "nlb", Meaning: "The balancer is always a Network Load Balancer. `external` and `nlb-ip` need an explicit scheme, " +
			"since the controller that they are written for defaults to internal",
	})
	AWSTargetType = declareAWS("nlb-target-type", orWarn(oneOf("instance")), Declaration{
		Default: "instance", Meaning: "Targets are always nodes",
	})
	AWSAddressType = declareAWS("ip-address-type", orWarn(oneOf("ipv4", "dualstack")), Declaration{
		Absent: "`ipv4`, unless the Service requires IPv6", Meaning: "Whether the balancer [also has IPv6 addresses](aws.md#ipv6)",
	})
	AWSSubnets = declareAWS("subnets", awsNames("IDs or `Name` tags", "subnet-", maxAWSZones), Declaration{
		Absent: "Found by their tags", Exposure: true, Meaning: "The balancer's [subnets](aws.md#subnets-and-addresses), one for each zone",
	})
	AWSElasticIPs = declareAWS("eip-allocations", listOf("Allocation IDs",
		matching("", `^eipalloc-[0-9a-z]{1,32}$`, "an allocation ID such as eipalloc-0123456789abcdef0"), maxAWSZones), Declaration{
		Absent: "AWS chooses", Meaning: "A public balancer's Elastic IPs, one for each subnet",
	})
	AWSPrivateAddresses = declareAWS("private-ipv4-addresses", listOf("IPv4 addresses", Type[netip.Addr]{Parse: parseAWSAddress}, maxAWSZones), Declaration{
		Absent: "AWS chooses", Meaning: "An internal balancer's addresses, one for each subnet",
	})
	AWSSecurityGroups = declareAWS("security-groups", awsNames("IDs or names", "sg-", maxAWSSecurityGroups), Declaration{
		Absent: "One is made from the source ranges", Exposure: true, Meaning: "[Your security groups](aws.md#your-own-security-groups) decide who can connect",
	})
	AWSExtraSecurityGroups = declareAWS("extra-security-groups", awsNames("IDs or names", "sg-", maxAWSSecurityGroups), Declaration{
		Absent: "None", Meaning: "Your security groups admit further clients",
	})
	AWSManageNodeRules = declareAWS("manage-backend-security-group-rules", orWarn(boolean), Declaration{
		Default: "true", Meaning: "With `security-groups`, `false` leaves it to you to admit the balancer to the nodes",
	})
)

// What the pods receive.
var (
	AWSCertificates = declareAWS("ssl-cert", listOf("ARNs",
		matching("", `^arn:[a-z-]+:(acm|iam):[!-~]{1,1000}$`, "the ARN of a certificate in ACM or IAM"), maxAWSCertificates), Declaration{
		Absent: "No TLS", Exposure: true, Meaning: "The balancer [terminates TLS](aws.md#tls). The first certificate is the default, and SNI picks among the rest",
	})
	AWSTLSPorts = declareAWS("ssl-ports", listOf("Port names or numbers, or `*`", anyText, maxAWSPorts), Declaration{
		Default: "*", Meaning: "The TCP ports that take TLS",
	})
	AWSTLSPolicy = declareAWS("ssl-negotiation-policy", matching("Policy name", `^[A-Za-z0-9-]{1,100}$`, "a policy such as ELBSecurityPolicy-TLS13-1-2-2021-06"), Declaration{
		Default: "ELBSecurityPolicy-2016-08", Meaning: "The TLS versions and ciphers that clients may use",
	})
	AWSBackendProtocol = declareAWS("backend-protocol", anyText, Declaration{
		Default: "tcp", Meaning: "`ssl`, `tls` or `https` encrypts the TLS ports' connections again on the way to the pods. `http` acts as `tcp`, with a warning",
	})
	AWSProxyProtocol = declareAWS("proxy-protocol", oneOf("*"), Declaration{
		Absent: "Off", Meaning: "Turns on the [PROXY protocol](aws.md#proxy-protocol) for every port",
	})
)

// Tuning.
var (
	AWSCrossZone = declareAWS("cross-zone-load-balancing-enabled", boolean, Declaration{
		Default: "false", Meaning: "A zone's clients reach the nodes of every zone",
	})
	AWSIdleTimeout = declareAWS("connection-idle-timeout", orWarn(duration(time.Second, time.Minute, 100*time.Minute)), Declaration{
		Absent: "350", Meaning: "How long a TCP connection may be silent. AWS fixes this for TLS and UDP ports",
	})
	AWSAttributes = declareAWS("attributes", Type[map[string]string]{"List of `key=value`", parseAWSAttributes}, Declaration{
		Absent: "None", Meaning: "The balancer's [attributes](aws.md#attributes-and-tags)",
	})
	AWSGroupAttributes = declareAWS("target-group-attributes", Type[map[string]string]{"List of `key=value`", parseAWSAttributes}, Declaration{
		Absent: "None", Meaning: "The target groups' [attributes](aws.md#attributes-and-tags), where they leave a drain lossless",
	})
	AWSAccessLogs = declareAWS("access-log-enabled", orWarn(boolean), Declaration{
		Absent: "Left as it is", Meaning: "Writes access logs, which AWS does for TLS ports only",
	})
	AWSAccessLogBucket = declareAWS("access-log-s3-bucket-name", anyText, Declaration{Absent: "None", Meaning: "The bucket for access logs"})
	AWSAccessLogPrefix = declareAWS("access-log-s3-bucket-prefix", anyText, Declaration{Absent: "None", Meaning: "The folder in that bucket"})
	AWSTags            = declareAWS("additional-resource-tags", orWarn(Type[map[string]string]{"List of `key=value`", parseAWSTags}), Declaration{
		Absent: "None", Meaning: fmt.Sprintf("Up to %d [tags](aws.md#attributes-and-tags) for what is built for this Service", maxAWSTags),
	})
	AWSNodeLabels = declareAWS("target-node-labels", orWarn(selector), Declaration{
		Absent: "Every node", Meaning: "As `lameduck.dev/node-selector`. With both, a node must match both",
	})
)

// Probes.
var (
	AWSProbeInterval = declareAWS("healthcheck-interval", orWarn(duration(time.Second, 5*time.Second, 5*time.Minute)), Declaration{
		Absent: "`--probe-interval`", Meaning: "As `lameduck.dev/probe-interval`, which wins",
	})
	AWSProbeTimeout = declareAWS("healthcheck-timeout", orWarn(duration(time.Second, 2*time.Second, 2*time.Minute)), Declaration{
		Absent: "4", Meaning: "How long a probe waits for its answer, up to the interval",
	})
	AWSHealthyThreshold = declareAWS("healthcheck-healthy-threshold", orWarn(number(2, 10, "")), Declaration{
		Absent: "`--probe-healthy-threshold`", Meaning: "As `lameduck.dev/probe-healthy-threshold`, which wins",
	})
	AWSUnhealthyThreshold = declareAWS("healthcheck-unhealthy-threshold", orWarn(number(2, 10, "")), Declaration{
		Absent: "`--probe-unhealthy-threshold`", Meaning: "As `lameduck.dev/probe-unhealthy-threshold`, which wins",
	})
	AWSProbeProtocol = declareAWS("healthcheck-protocol", anyText, Declaration{Absent: "HTTP", Meaning: awsFixedProbe})
	AWSProbePort     = declareAWS("healthcheck-port", anyText, Declaration{Absent: "`--probe-port` or `healthCheckNodePort`", Meaning: awsFixedProbe})
	AWSProbePath     = declareAWS("healthcheck-path", anyText, Declaration{Absent: "The node's health path", Meaning: awsFixedProbe})
)

const awsFixedProbe = "Any other value gets a warning and is not applied, since drains work through Lameduck's probe"

func init() {
	refuse(AWS, "who can reach the balancer", AWSPrefix+"security-group-prefix-lists")
	refuse(AWS, "the balancer's addresses", AWSPrefix+"ipv6-addresses")
	refuse(AWS, "what the pods receive", AWSPrefix+"proxy-protocol-per-target-group")
	tolerate(AWS, "TCP and UDP can always share a port", AWSPrefix+"enable-tcp-udp-listener")
}

func declareAWS[T any](suffix string, kind Type[T], d Declaration) Key[T] {
	d.Name, d.Clouds = AWSPrefix+suffix, []Cloud{AWS}
	return declare(kind, d)
}

// orWarn reads a mistake as an absent value, for settings that a balancer can do without.
func orWarn[T any](kind Type[T]) Type[T] {
	return Type[T]{kind.Name + "; anything else gets a warning", func(text string) (T, error) {
		value, err := kind.Parse(text)
		if err != nil {
			return value, unusable("it has no effect, since " + err.Error())
		}
		return value, nil
	}}
}

func parseAWSInternal(text string) (bool, error) {
	// Early releases of Kubernetes took a CIDR here, and manifests still carry it.
	if text == "0.0.0.0/0" {
		return true, nil
	}
	return ParseBool(text)
}

func parseAWSAddress(text string) (netip.Addr, error) {
	address, err := netip.ParseAddr(text)
	if err != nil || !address.Is4() {
		return netip.Addr{}, fmt.Errorf("%.60q is not valid: give an IPv4 address such as 10.0.0.10", text)
	}
	return address, nil
}

// awsNames is a list of IDs and names. A name may hold spaces, so those part only IDs.
func awsNames(name, idPrefix string, most int) Type[[]string] {
	return Type[[]string]{name, func(text string) (names []string, _ error) {
		if strings.HasPrefix(text, "[") && strings.HasSuffix(text, "]") {
			text = text[1 : len(text)-1]
		}
		for _, entry := range splitLines(text) {
			if entry = clean(strings.TrimPrefix(entry, "- ")); strings.HasPrefix(entry, idPrefix) {
				names = append(names, splitWords(entry)...)
			} else if len(entry) > 255 {
				return nil, fmt.Errorf("%.60q is too long for a name: give up to 255 characters", entry)
			} else {
				names = append(names, entry)
			}
		}
		if len(names) == 0 || len(names) > most {
			return nil, fmt.Errorf("the list has %d entries: give 1 to %d", len(names), most)
		}
		return names, nil
	}}
}

var spacedEquals = regexp.MustCompile(`[ \t]*=[ \t]*`)

// awsPairs reads an entry with no "=" as a key with an empty value. The last of a key's entries wins.
func awsPairs(entries []string, most int, normalKey func(string) string) (map[string]string, error) {
	if len(entries) > most {
		return nil, fmt.Errorf("the list has %d entries: give up to %d", len(entries), most)
	}
	pairs := map[string]string{}
	for _, entry := range entries {
		key, value, _ := strings.Cut(entry, "=")
		pairs[normalKey(key)] = clean(value)
	}
	return pairs, nil
}

func parseAWSTags(text string) (map[string]string, error) {
	return awsPairs(splitLines(text), maxAWSTags, clean)
}

func parseAWSAttributes(text string) (map[string]string, error) {
	return awsPairs(Split(spacedEquals.ReplaceAllString(text, "=")), maxAWSAttributes, strings.ToLower)
}

// AWSTargetGroup is one entry of AWSTargetGroups. Port is empty for a bare ARN.
type AWSTargetGroup struct {
	Port, ARN string
}

var awsTargetGroupARN = regexp.MustCompile(`^arn:[a-z-]{1,20}:elasticloadbalancing:[a-z0-9-]{1,30}:[0-9]{12}:targetgroup/[A-Za-z0-9-]{1,32}/[0-9a-z]{1,64}$`)

func parseAWSTargetGroups(text string) ([]AWSTargetGroup, error) {
	entry := Type[AWSTargetGroup]{Parse: func(text string) (AWSTargetGroup, error) {
		port, arn, hasPort := strings.Cut(text, "=")
		if !hasPort {
			port, arn = "", text
		}
		if arn = clean(arn); !awsTargetGroupARN.MatchString(arn) || hasPort && port == "" {
			return AWSTargetGroup{}, fmt.Errorf(
				"%.160q is not valid: write it like https=arn:aws:elasticloadbalancing:us-east-1:123456789012:targetgroup/web/0123456789abcdef", text)
		}
		return AWSTargetGroup{Port: clean(port), ARN: arn}, nil
	}}
	return listOf("", entry, maxAWSTargetGroups).Parse(spacedEquals.ReplaceAllString(text, "="))
}
