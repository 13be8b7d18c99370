package aws

import (
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/providers"
)

const annotationPrefix = "service.beta.kubernetes.io/aws-load-balancer-"

// options is what a Service's vendor annotations ask for.
type options struct {
	// internal holds each annotation's word on the scheme, by the annotation's key.
	internal map[string]bool
	// needsScheme is set where the vendor's default would have been internal.
	needsScheme   bool
	crossZone     bool
	proxyProtocol bool
}

// errIgnored is an annotation's answer for a value that is safe to ignore.
var errIgnored = errors.New("ignored")

// An annotation reads a trimmed, non-empty value. Any error but errIgnored refuses the Service.
type annotation func(value string, o *options) error

// vendorAnnotations is keyed by what follows annotationPrefix. Others get a warning.
var vendorAnnotations = map[string]annotation{
	"internal":                          readInternal,
	"scheme":                            readScheme,
	"cross-zone-load-balancing-enabled": readCrossZone,
	"proxy-protocol":                    readProxyProtocol,
	"type":                              readType,
	"target-group-attributes":           readTargetGroupAttributes,

	"nlb-target-type":  onlyValue("instance"),
	"ip-address-type":  onlyValue("ipv4"),
	"backend-protocol": onlyValue("tcp"),

	"security-groups":                 refused("who can reach the balancer"),
	"extra-security-groups":           refused("who can reach the balancer"),
	"security-group-prefix-lists":     refused("who can reach the balancer"),
	"subnets":                         refused("the balancer's addresses"),
	"eip-allocations":                 refused("the balancer's addresses"),
	"private-ipv4-addresses":          refused("the balancer's addresses"),
	"ipv6-addresses":                  refused("the balancer's addresses"),
	"ssl-cert":                        refused("what the pods receive"),
	"proxy-protocol-per-target-group": refused("what the pods receive"),
}

func readAnnotations(annotations map[string]string, mistakes *providers.Mistakes) (o options, warnings []string) {
	o.internal = map[string]bool{}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		name, isVendors := strings.CutPrefix(key, annotationPrefix)
		value := strings.TrimSpace(annotations[key])
		if !isVendors || value == "" {
			continue
		}
		err := errIgnored
		if read, known := vendorAnnotations[name]; known {
			err = read(value, &o)
		}
		if errors.Is(err, errIgnored) {
			warnings = append(warnings, fmt.Sprintf("annotation %s: %.60q is not supported and has no effect", key, value))
		} else if err != nil {
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("annotation %s: %v", key, err))
		}
	}
	return o, warnings
}

func readInternal(value string, o *options) error {
	// Early releases of Kubernetes took a CIDR here, and manifests still carry it.
	if value == "0.0.0.0/0" {
		value = "true"
	}
	internal, err := providers.ParseBool(value)
	if err == nil {
		o.internal[annotationPrefix+"internal"] = internal
	}
	return err
}

func readScheme(value string, o *options) error {
	scheme := strings.ToLower(value)
	if scheme != "internal" && scheme != "internet-facing" {
		return fmt.Errorf(`%.60q is not a scheme: write "internal" or "internet-facing"`, value)
	}
	o.internal[annotationPrefix+"scheme"] = scheme == "internal"
	return nil
}

func readCrossZone(value string, o *options) (err error) {
	o.crossZone, err = providers.ParseBool(value)
	return err
}

func readType(value string, o *options) error {
	kind := strings.ToLower(value)
	o.needsScheme = kind == "external" || kind == "nlb-ip"
	if kind != "nlb" && kind != "external" {
		return errIgnored
	}
	return nil
}

func readProxyProtocol(value string, o *options) error {
	if o.proxyProtocol = value == "*"; !o.proxyProtocol {
		return fmt.Errorf(`%.60q is not supported: write "*" for every port, or remove it`, value)
	}
	return nil
}

var proxyProtocolAttribute = regexp.MustCompile(`(?i)proxy_protocol_v2\.enabled\s*=\s*true`)

func readTargetGroupAttributes(value string, _ *options) error {
	if proxyProtocolAttribute.MatchString(value) {
		return fmt.Errorf(`ignoring %s would change what the pods receive: remove it, and ask for the PROXY protocol with %sproxy-protocol: "*"`,
			attributeProxyProtocol, annotationPrefix)
	}
	return errIgnored
}

func onlyValue(built string) annotation {
	return func(value string, _ *options) error {
		if !strings.EqualFold(value, built) {
			return errIgnored
		}
		return nil
	}
}

func refused(effect string) annotation {
	return func(string, *options) error {
		return fmt.Errorf("it is not supported, and ignoring it would change %s: remove it", effect)
	}
}
