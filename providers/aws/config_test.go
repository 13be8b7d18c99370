package aws

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

func parse(text string) (Config, error) { return ParseConfig(strings.NewReader(text)) }

func TestNoConfigMeansTheDefaults(t *testing.T) {
	fromNil, nilErr := ParseConfig(nil)
	fromEmpty, emptyErr := parse("")
	want := propagation{unhealthy: 40 * time.Second, deregistration: 120 * time.Second, registration: 300 * time.Second}
	if nilErr != nil || emptyErr != nil || fromNil.tuned().propagation != want || fromEmpty.tuned() != fromNil.tuned() {
		t.Errorf("got %+v, %v and %+v, %v", fromNil.tuned(), nilErr, fromEmpty.tuned(), emptyErr)
	}
}

func TestTheVendorsConfigIsRead(t *testing.T) {
	config, err := parse(`
[Global]
Zone = us-gov-west-1a
VPC = vpc-0abc
KubernetesClusterID = prod
NodeIPFamilies = ipv4
NodeIPFamilies = ipv6
ClusterServiceSharedLoadBalancerHealthProbePort = 10256
DisableSecurityGroupIngress ; alone, it means true

[ServiceOverride "1"]
Service = Elastic Load Balancing v2
URL = https://anywhere.example.com
SigningMethod = v4
[ServiceOverride "2"]
Service = elasticloadbalancing
Region = us-gov-west-1
URL = https://west.example.com
[ServiceOverride "3"]
Service = s3
URL = https://s3.example.com
`)
	if err != nil || config.region != "us-gov-west-1" || config.vpc != "vpc-0abc" || !config.skipNodeRules {
		t.Fatalf("got %+v, %v", config, err)
	}
	for region, want := range map[string]string{"us-gov-west-1": "https://west.example.com", "eu-west-1": "https://anywhere.example.com"} {
		if got, _ := config.endpointFor(serviceELB, region); got.url != want {
			t.Errorf("the endpoint in %s is %q", region, got.url)
		}
	}
	if _, found := config.endpointFor(serviceEC2, config.region); found {
		t.Error("ec2 has an override")
	}
}

func TestEveryConfigMistakeIsListed(t *testing.T) {
	_, err := parse(`Region = us-east-1
[Global]
Regoin = us-east-1
Region = us-east-1
Zone = eu-west-1a
VPC = subnet-1
RoleARN = admin
SubnetID = "open
DisableSecurityGroupIngress = maybe
aws_secret_access_key = hunter2
[Globl]
Region = x
[Lameduck]
UnhealthyPropagation = 40
RegistrationPropagation = -1s
RateLimitPercent = 0
[ServiceOverride "1"]
URL = ec2.example.com
`)
	if err == nil {
		t.Fatal("no error")
	}
	want := []string{
		"line 1: this is in no section", "line 3: [Global] Regoin is not a setting: did you mean Region?", "line 5: [Global] Zone", "line 6: [Global] VPC",
		"line 7: [Global] RoleARN", "line 8: the value of SubnetID", "line 9: [Global] DisableSecurityGroupIngress", "line 10: [Global] aws_secret_access_key",
		"line 11: unknown section [Globl]", "line 14: [Lameduck] UnhealthyPropagation", "line 15: [Lameduck] RegistrationPropagation",
		"line 16: [Lameduck] RateLimitPercent", `line 17: [ServiceOverride "1"] Service is missing`, `line 18: [ServiceOverride "1"] URL`,
	}
	lines := strings.Split(err.Error(), "\n")
	if len(lines) != len(want) || strings.Contains(err.Error(), "hunter2") {
		t.Fatalf("want %d mistakes and no secret, got:\n%v", len(want), err)
	}
	for i, line := range lines {
		if !strings.Contains(line, want[i]) {
			t.Errorf("%q does not mention %q", line, want[i])
		}
	}
}

func TestQuotasAndTheClustersOtherNamesAreRead(t *testing.T) {
	config, err := parse(`[Global]
SubnetID = subnet-0abc
KubernetesClusterTag = old
[Lameduck]
TargetsPerTargetGroup = 1
TargetsPerBalancer = 2
TargetsPerZone = 3
TargetsWithCrossZone = 4`)
	want := targetQuotas{perGroup: 1, perBalancer: 2, perZone: 3, crossZone: 4}
	if err != nil || config.subnetID != "subnet-0abc" || config.vendorClusterID != "old" || config.tuned().quotas != want {
		t.Errorf("got %+v, %+v, %v", config, config.tuned(), err)
	}
}

func TestAPlaceholderForTheSubnetGetsAWarning(t *testing.T) {
	config, err := parse("[Global]\nSubnetID = foo")
	if err != nil || config.subnetID != "" || len(config.warnings) != 1 || !strings.Contains(config.warnings[0], `SubnetID is "foo", and is ignored`) {
		t.Errorf("got %+v, %v", config, err)
	}
}

func TestHowAConfigIsTypedDoesNotMatter(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		pick := func(choices ...string) string { return rapid.SampledFrom(choices).Draw(t, "choice") }
		anyCase := func(name string) string { return pick(name, strings.ToLower(name), strings.ToUpper(name)) }
		end := func() string {
			return pick("", " ", " ; note", " # note") + pick("\n", "\r\n", "\n\n", "\r\n; note\r\n")
		}
		setting := func(key, value string) string {
			return pick("", "\t", "  ") + anyCase(key) + pick("=", " = ", "\t=\t") + pick(value, `"`+value+`"`) + end()
		}
		want := Config{region: pick("us-east-1", "ap-southeast-3"), vpc: "vpc-0abc", tuning: new(defaultTuning)}
		want.tuning.deregistration = time.Duration(rapid.IntRange(0, 1800).Draw(t, "seconds")) * time.Second
		text := pick("", "\ufeff") +
			"[" + anyCase("Global") + "]" + end() + setting("Region", anyCase(want.region)) + setting("VPC", anyCase(want.vpc)) +
			"[" + anyCase("Lameduck") + "]" + end() + setting("DeregistrationPropagation", fmt.Sprint(want.tuning.deregistration))
		if got, err := parse(text); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%q gave %+v, %v", text, got, err)
		}
	})
}

func TestAnyTextGivesAnErrorOrAUsableConfig(t *testing.T) {
	pieces := rapid.OneOf(rapid.String(), rapid.SampledFrom([]string{
		"[Global]\n", "[Lameduck]\n", "[ServiceOverride", "]", "Region", "Zone", "URL", "RateLimitPercent", "=", `"`, `\`, "\n", "\r", " ", ";", "\x00", "\xff", "0",
	}))
	rapid.Check(t, func(t *rapid.T) {
		config, err := parse(strings.Join(rapid.SliceOf(pieces).Draw(t, "pieces"), ""))
		if err == nil && (config.tuned().ratePercent < 1 || (config.region != "" && !regionPattern.MatchString(config.region))) {
			t.Fatalf("accepted %+v", config)
		}
	})
}
