package azure

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/lameduck-lb/lameduck/providers"
)

const (
	vendorPrefix     = "service.beta.kubernetes.io/"
	annotationPrefix = vendorPrefix + "azure-"

	annotationInternal = annotationPrefix + "load-balancer-internal"
	annotationSubnet   = annotationPrefix + "load-balancer-internal-subnet"
	annotationGroup    = annotationPrefix + "load-balancer-resource-group"
	annotationDNSLabel = annotationPrefix + "dns-label-name"

	minIdleMinutes, maxIdleMinutes = 4, 100
)

// options is what a Service's vendor annotations ask for.
type options struct {
	internal *bool
	subnet   string
	// addresses, ipNames and ipGroup choose among what exists.
	addresses map[family]netip.Addr
	ipNames   map[family]string
	ipGroup   string
	// dnsLabel is nil to leave the label alone, and empty to remove it.
	dnsLabel    *string
	idleMinutes int32
	noReset     bool
	// restricted is set by either list of clients, even if no entry can be read.
	restricted  bool
	ranges      []netip.Prefix
	serviceTags []string
}

// ignored is an annotation's answer for what is safe to leave out, with a warning.
type ignored string

func (i ignored) Error() string { return string(i) }

// An annotation reads a trimmed, non-empty value. Any error but ignored refuses the Service.
type annotation func(text string, o *options) error

var (
	validDNSLabel   = regexp.MustCompile(`^[a-z][a-z0-9-]{1,61}[a-z0-9]$`)
	validServiceTag = regexp.MustCompile(`^[A-Za-z][\w.-]{0,127}$`)
)

var vendorAnnotations = map[string]annotation{
	annotationInternal: func(text string, o *options) error {
		internal, err := providers.ParseBool(text)
		o.internal = &internal
		return err
	},
	annotationSubnet: func(text string, o *options) error {
		o.subnet = text
		return mustMatch(text, validName, "a subnet's name")
	},
	annotationGroup: func(text string, o *options) error {
		o.ipGroup = text
		return mustMatch(text, validGroup, "a resource group's name")
	},
	annotationDNSLabel: func(text string, o *options) error {
		o.dnsLabel = new(strings.ToLower(text))
		return mustMatch(*o.dnsLabel, validDNSLabel, "3 to 63 letters, digits and dashes that start with a letter")
	},
	annotationPrefix + "load-balancer-disable-tcp-reset": func(text string, o *options) (err error) {
		o.noReset, err = providers.ParseBool(text)
		return err
	},
	annotationPrefix + "load-balancer-ipv4":             readAddress(ipv4),
	annotationPrefix + "load-balancer-ipv6":             readAddress(ipv6),
	annotationPrefix + "pip-name":                       readIPName(ipv4),
	annotationPrefix + "pip-name-ipv6":                  readIPName(ipv6),
	annotationPrefix + "load-balancer-tcp-idle-timeout": readIdleTimeout,
	annotationPrefix + "allowed-ip-ranges":              readRanges,
	annotationPrefix + "allowed-service-tags":           readServiceTags,
}

func readAnnotations(annotations map[string]string, mistakes *providers.Mistakes) (o options, warnings []string) {
	o = options{addresses: map[family]netip.Addr{}, ipNames: map[family]string{}, idleMinutes: minIdleMinutes}
	for _, key := range slices.Sorted(maps.Keys(annotations)) {
		text := strings.TrimSpace(annotations[key])
		if key == annotationDNSLabel {
			o.dnsLabel = new("")
		}
		if text == "" || !strings.HasPrefix(key, annotationPrefix) && !strings.HasPrefix(key, vendorPrefix+"port_") {
			continue
		}
		var err error = ignored(fmt.Sprintf("%.60q is not supported and has no effect", text))
		if read, known := vendorAnnotations[key]; known {
			err = read(text, &o)
		}
		if _, harmless := errors.AsType[ignored](err); harmless {
			warnings = append(warnings, fmt.Sprintf("annotation %s: %v", key, err))
		} else if err != nil {
			mistakes.Add(providers.ReasonInvalidService, fmt.Sprintf("annotation %s: %v", key, err))
		}
	}
	return o, warnings
}

func mustMatch(text string, pattern *regexp.Regexp, what string) error {
	if !pattern.MatchString(text) {
		return fmt.Errorf("%.60q is not valid: give %s", text, what)
	}
	return nil
}

func readAddress(f family) annotation {
	return func(text string, o *options) error {
		address, err := netip.ParseAddr(text)
		if err != nil || familyOf(address) != f || address.Zone() != "" {
			return fmt.Errorf("%.60q is not valid: give one %s address", text, f.version())
		}
		o.addresses[f] = address
		return nil
	}
}

func readIPName(f family) annotation {
	return func(text string, o *options) error {
		o.ipNames[f] = text
		return mustMatch(text, validName, "the name of a public IP, not its ID")
	}
}

func readIdleTimeout(text string, o *options) error {
	minutes, err := strconv.ParseInt(text, 10, 32)
	if err != nil || minutes < minIdleMinutes || minutes > maxIdleMinutes {
		return fmt.Errorf("%.60q is not valid: give whole minutes from %d to %d", text, minIdleMinutes, maxIdleMinutes)
	}
	o.idleMinutes = int32(minutes)
	return nil
}

func readRanges(text string, o *options) error {
	return o.readClients(text, "a CIDR such as 192.0.2.0/24", func(entry string) bool {
		prefix, err := netip.ParsePrefix(entry)
		if err == nil {
			o.ranges = append(o.ranges, prefix.Masked())
		}
		return err == nil
	})
}

func readServiceTags(text string, o *options) error {
	return o.readClients(text, "a service tag such as AzureFrontDoor.Backend", func(entry string) bool {
		valid := validServiceTag.MatchString(entry)
		if valid && !slices.ContainsFunc(o.serviceTags, func(tag string) bool { return strings.EqualFold(tag, entry) }) {
			o.serviceTags = append(o.serviceTags, entry)
		}
		return valid
	})
}

// readClients drops what it cannot read rather than failing, so that a typo in
// one entry cannot keep the others from closing an open Service.
func (o *options) readClients(list, example string, add func(entry string) bool) error {
	o.restricted = true
	unread := slices.DeleteFunc(strings.FieldsFunc(list, func(r rune) bool { return r == ',' || unicode.IsSpace(r) }), add)
	if len(unread) > 0 {
		return ignored(fmt.Sprintf("%.200q admits nobody: write %s", strings.Join(unread, ","), example))
	}
	return nil
}
