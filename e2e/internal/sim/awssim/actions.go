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
	checkKeys = " HealthCheckEnabled HealthCheckProtocol HealthCheckPort HealthCheckPath HealthCheckIntervalSeconds" +
		" HealthCheckTimeoutSeconds HealthyThresholdCount UnhealthyThresholdCount Matcher"
)

var actions = map[string]action{
	"CreateLoadBalancer":             {(*Cloud).createBalancer, elbIntensive, "Name Type Scheme IpAddressType Subnets SubnetMappings SecurityGroups Tags"},
	"DeleteLoadBalancer":             {(*Cloud).deleteBalancer, elbMutation, "LoadBalancerArn"},
	"DescribeLoadBalancers":          {(*Cloud).describeBalancers, elbDescribe, "LoadBalancerArns Names" + elbPaging},
	"SetSubnets":                     {(*Cloud).setSubnets, elbIntensive, "LoadBalancerArn Subnets SubnetMappings IpAddressType"},
	"SetSecurityGroups":              {(*Cloud).setSecurityGroups, elbMutation, "LoadBalancerArn SecurityGroups"},
	"DescribeLoadBalancerAttributes": {(*Cloud).describeBalancerAttributes, elbDescribe, "LoadBalancerArn"},
	"ModifyLoadBalancerAttributes":   {(*Cloud).modifyBalancerAttributes, elbMutation, "LoadBalancerArn Attributes"},

	"CreateTargetGroup":             {(*Cloud).createTargetGroup, elbMutation, "Name Protocol Port VpcId TargetType IpAddressType Tags" + checkKeys},
	"ModifyTargetGroup":             {(*Cloud).modifyTargetGroup, elbMutation, "TargetGroupArn" + checkKeys},
	"DeleteTargetGroup":             {(*Cloud).deleteTargetGroup, elbMutation, "TargetGroupArn"},
	"DescribeTargetGroups":          {(*Cloud).describeTargetGroups, elbDescribe, "LoadBalancerArn TargetGroupArns Names" + elbPaging},
	"DescribeTargetGroupAttributes": {(*Cloud).describeGroupAttributes, elbDescribe, "TargetGroupArn"},
	"ModifyTargetGroupAttributes":   {(*Cloud).modifyGroupAttributes, elbMutation, "TargetGroupArn Attributes"},

	"CreateListener":    {(*Cloud).createListener, elbMutation, "LoadBalancerArn Protocol Port DefaultActions Tags"},
	"ModifyListener":    {(*Cloud).modifyListener, elbMutation, "ListenerArn Protocol Port DefaultActions"},
	"DeleteListener":    {(*Cloud).deleteListener, elbMutation, "ListenerArn"},
	"DescribeListeners": {(*Cloud).describeListeners, elbDescribe, "LoadBalancerArn ListenerArns" + elbPaging},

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

	"CreateSecurityGroup":           {(*Cloud).createSecurityGroup, ec2Mutation, "GroupName GroupDescription VpcId TagSpecification"},
	"DeleteSecurityGroup":           {(*Cloud).deleteSecurityGroup, ec2Mutation, "GroupId"},
	"AuthorizeSecurityGroupIngress": {(*Cloud).authorizeIngress, ec2Ingress, "GroupId IpPermissions"},
	"RevokeSecurityGroupIngress":    {(*Cloud).revokeIngress, ec2Ingress, "GroupId IpPermissions"},
	"CreateTags":                    {(*Cloud).createTags, ec2Mutation, "ResourceId Tag"},
	"DeleteTags":                    {(*Cloud).deleteTags, ec2Mutation, "ResourceId Tag"},
}
