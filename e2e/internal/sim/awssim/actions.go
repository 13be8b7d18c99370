package awssim

type action struct {
	handle func(*Cloud, params) (elements, error)
	bucket bucket
	// parameters lists those that are simulated. Any other is refused.
	parameters string
}

const (
	elbPaging = " Marker PageSize"
	ec2Search = " Filter MaxResults NextToken"
	tlsKeys   = " Certificates SslPolicy AlpnPolicy"
	checkKeys = " HealthCheckEnabled HealthCheckProtocol HealthCheckPort HealthCheckPath HealthCheckIntervalSeconds" +
		" HealthCheckTimeoutSeconds HealthyThresholdCount UnhealthyThresholdCount Matcher"
)

var actions = map[string]action{
	"CreateLoadBalancer":             {(*Cloud).createBalancer, elbIntensive, "Name Type Scheme IpAddressType Subnets SubnetMappings SecurityGroups Tags EnablePrefixForIpv6SourceNat"},
	"DeleteLoadBalancer":             {(*Cloud).deleteBalancer, elbMutation, "LoadBalancerArn"},
	"DescribeLoadBalancers":          {(*Cloud).describeBalancers, elbDescribe, "LoadBalancerArns Names" + elbPaging},
	"SetSubnets":                     {(*Cloud).setSubnets, elbIntensive, "LoadBalancerArn Subnets SubnetMappings IpAddressType EnablePrefixForIpv6SourceNat"},
	"SetIpAddressType":               {(*Cloud).setIPAddressType, elbMutation, "LoadBalancerArn IpAddressType"},
	"SetSecurityGroups":              {(*Cloud).setSecurityGroups, elbMutation, "LoadBalancerArn SecurityGroups"},
	"DescribeLoadBalancerAttributes": {(*Cloud).describeBalancerAttributes, elbDescribe, "LoadBalancerArn"},
	"ModifyLoadBalancerAttributes":   {(*Cloud).modifyBalancerAttributes, elbMutation, "LoadBalancerArn Attributes"},

	"CreateTargetGroup":             {(*Cloud).createTargetGroup, elbMutation, "Name Protocol Port VpcId TargetType IpAddressType Tags" + checkKeys},
	"ModifyTargetGroup":             {(*Cloud).modifyTargetGroup, elbMutation, "TargetGroupArn" + checkKeys},
	"DeleteTargetGroup":             {(*Cloud).deleteTargetGroup, elbMutation, "TargetGroupArn"},
	"DescribeTargetGroups":          {(*Cloud).describeTargetGroups, elbDescribe, "LoadBalancerArn TargetGroupArns Names" + elbPaging},
	"DescribeTargetGroupAttributes": {(*Cloud).describeGroupAttributes, elbDescribe, "TargetGroupArn"},
	"ModifyTargetGroupAttributes":   {(*Cloud).modifyGroupAttributes, elbMutation, "TargetGroupArn Attributes"},

	"CreateListener":    {(*Cloud).createListener, elbMutation, "LoadBalancerArn Protocol Port DefaultActions Tags" + tlsKeys},
	"ModifyListener":    {(*Cloud).modifyListener, elbMutation, "ListenerArn Protocol Port DefaultActions" + tlsKeys},
	"DeleteListener":    {(*Cloud).deleteListener, elbMutation, "ListenerArn"},
	"DescribeListeners": {(*Cloud).describeListeners, elbDescribe, "LoadBalancerArn ListenerArns" + elbPaging},

	"DescribeListenerAttributes":   {(*Cloud).describeListenerAttributes, elbDescribe, "ListenerArn"},
	"ModifyListenerAttributes":     {(*Cloud).modifyListenerAttributes, elbMutation, "ListenerArn Attributes"},
	"AddListenerCertificates":      {(*Cloud).addListenerCertificates, elbMutation, "ListenerArn Certificates"},
	"RemoveListenerCertificates":   {(*Cloud).removeListenerCertificates, elbMutation, "ListenerArn Certificates"},
	"DescribeListenerCertificates": {(*Cloud).describeListenerCertificates, elbDescribe, "ListenerArn" + elbPaging},

	"RegisterTargets":      {(*Cloud).registerTargets, elbRegistration, "TargetGroupArn Targets"},
	"DeregisterTargets":    {(*Cloud).deregisterTargets, elbRegistration, "TargetGroupArn Targets"},
	"DescribeTargetHealth": {(*Cloud).describeTargetHealth, elbDescribe, "TargetGroupArn Targets"},

	"AddTags":      {(*Cloud).addTags, elbMutation, "ResourceArns Tags"},
	"RemoveTags":   {(*Cloud).removeTags, elbMutation, "ResourceArns TagKeys"},
	"DescribeTags": {(*Cloud).describeTags, elbDescribe, "ResourceArns"},

	"DescribeInstances":         {(*Cloud).describeInstances, ec2Describe, "InstanceId" + ec2Search},
	"DescribeSubnets":           {(*Cloud).describeSubnets, ec2Describe, "SubnetId" + ec2Search},
	"DescribeVpcs":              {(*Cloud).describeVpcs, ec2Describe, "VpcId" + ec2Search},
	"DescribeRouteTables":       {(*Cloud).describeRouteTables, ec2Describe, "RouteTableId" + ec2Search},
	"DescribeAvailabilityZones": {(*Cloud).describeZones, ec2Describe, "ZoneName ZoneId AllAvailabilityZones Filter"},
	"DescribeSecurityGroups":    {(*Cloud).describeSecurityGroups, ec2Describe, "GroupId" + ec2Search},

	"AllocateAddress":   {(*Cloud).allocateAddress, ec2Mutation, "Domain TagSpecification"},
	"ReleaseAddress":    {(*Cloud).releaseAddress, ec2Mutation, "AllocationId"},
	"DescribeAddresses": {(*Cloud).describeAddresses, ec2Describe, "AllocationId Filter"},

	"CreateSecurityGroup":           {(*Cloud).createSecurityGroup, ec2Mutation, "GroupName GroupDescription VpcId TagSpecification"},
	"DeleteSecurityGroup":           {(*Cloud).deleteSecurityGroup, ec2Mutation, "GroupId"},
	"AuthorizeSecurityGroupIngress": {inbound.authorize, ec2Ingress, "GroupId IpPermissions"},
	"RevokeSecurityGroupIngress":    {inbound.revoke, ec2Ingress, "GroupId IpPermissions"},
	"AuthorizeSecurityGroupEgress":  {outbound.authorize, ec2Mutation, "GroupId IpPermissions"},
	"RevokeSecurityGroupEgress":     {outbound.revoke, ec2Mutation, "GroupId IpPermissions"},
	"CreateTags":                    {(*Cloud).createTags, ec2Mutation, "ResourceId Tag"},
	"DeleteTags":                    {(*Cloud).deleteTags, ec2Mutation, "ResourceId Tag"},
}
