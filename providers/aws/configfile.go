package aws

import "github.com/lameduck-lb/lameduck/providers/internal/ini"

var configFormat = ini.Format{MainSection: "[Global]", Sections: `[Global], [Lameduck] or [ServiceOverride "1"]`}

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
	UnhealthyPropagation, DeregistrationPropagation, RegistrationPropagation        string
	RateLimitPercent                                                                string
	TargetsPerTargetGroup, TargetsPerBalancer, TargetsPerZone, TargetsWithCrossZone string
}

type overrideSection struct {
	Service, Region, URL                      string
	SigningRegion, SigningMethod, SigningName string
}
