package aws

import (
	"fmt"
	"io"
	"strings"

	"gopkg.in/gcfg.v1"
)

const maxConfigBytes = 64 << 10

// configFile holds every value as text, so that reading never stops at a bad one.
type configFile struct {
	Global          globalSection
	Lameduck        lameduckSection
	ServiceOverride map[string]*overrideSection
}

type globalSection struct {
	Region, Zone, VPC           string
	RoleARN, SourceARN          string
	DisableSecurityGroupIngress string

	// The vendor's other keys, so that one file can serve both managers.
	SubnetID, RouteTableID, ElbSecurityGroup        string
	KubernetesClusterID, KubernetesClusterTag       string
	NodeIPFamilies, NLBSecurityGroupMode            string
	DisableStrictZoneCheck                          string
	SupportedTopologyInstanceTypePattern            string
	ClusterServiceLoadBalancerHealthProbeMode       string
	ClusterServiceSharedLoadBalancerHealthProbePort string
	ClusterServiceSharedLoadBalancerHealthProbePath string
}

type lameduckSection struct {
	UnhealthyPropagation, DeregistrationPropagation, RegistrationPropagation string
	RateLimitPercent                                                         string
}

type overrideSection struct {
	Service, Region, URL                      string
	SigningRegion, SigningMethod, SigningName string
}

// readConfigFile hands the parser one line at a time under its section's
// header, because the parser gives up at its first mistake.
func readConfigFile(reader io.Reader, found *configMistakes) configFile {
	var file configFile
	text, err := io.ReadAll(io.LimitReader(reader, maxConfigBytes+1))
	if err != nil {
		*found = append(*found, fmt.Errorf("reading the file: %w", err))
		return file
	}
	if len(text) > maxConfigBytes {
		*found = append(*found, fmt.Errorf("the file is over %d KiB: check that it is the cloud config", maxConfigBytes>>10))
		return file
	}

	header, headerIsBad := "", false
	for i, line := range strings.Split(strings.TrimPrefix(string(text), "\ufeff"), "\n") {
		line = strings.TrimSpace(line)
		var problem string
		switch {
		case line == "" || line[0] == '#' || line[0] == ';':
		case line[0] == '[':
			header, problem = line, readHeader(&file, line)
			headerIsBad = problem != ""
		case header == "":
			problem = fmt.Sprintf("%.40q is in no section: put [Global] above it", keyOf(line))
		case !headerIsBad:
			problem = readSetting(&file, header, line)
		}
		if problem != "" {
			*found = append(*found, fmt.Errorf("line %d: %s", i+1, problem))
		}
	}
	return file
}

func readHeader(file *configFile, line string) (problem string) {
	if gcfg.ReadStringInto(file, line+"\n") != nil {
		return fmt.Sprintf(`unknown section %.60q: write [Global], [Lameduck] or [ServiceOverride "1"]`, line)
	}
	return ""
}

func readSetting(file *configFile, header, line string) (problem string) {
	key := keyOf(line)
	// In this format a key that stands alone is switched on.
	if uncommented, _, _ := strings.Cut(strings.ReplaceAll(line, ";", "#"), "#"); strings.TrimSpace(uncommented) == key {
		line = key + " = true"
	}
	switch err := gcfg.ReadStringInto(file, header+"\n"+line+"\n"); {
	case err == nil:
		return ""
	case gcfg.FatalOnly(err) == nil:
		return fmt.Sprintf("unknown key %.60q in %.60s: correct or remove it", key, header)
	default:
		return fmt.Sprintf("cannot read the setting %.40q: write Key = value, and close any quotes", key)
	}
}

// keyOf leaves out the value, which may be a secret pasted into the wrong file.
func keyOf(line string) string {
	if end := strings.IndexAny(line, "=:#; \t"); end >= 0 {
		return line[:end]
	}
	return line
}
