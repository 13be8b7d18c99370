package bench

import (
	"bytes"
	"fmt"
	"net/http"
	"net/netip"
	"path"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

// AWS's token bucket for registering and deregistering targets.
const (
	awsTargetBurst     = 20
	awsTargetPerSecond = 4
)

type awsAccount struct{ *awssim.Cloud }

func newAWSAccount(string) (account, error) { //nolint:unparam // Every cloud's has this signature.
	const pageSize = 1000
	return awsAccount{awssim.New(awssim.Options{Cluster: clusterName, Seed: 1, PageSize: pageSize, Unprobed: true, Quotas: awssim.NoQuotas})}, nil
}

func (awsAccount) traits() traits { return traits{steps: 1, highestLimits: liftedLimits} }

func (a awsAccount) launch(node string, address netip.Addr, zone int) (sim.Machine, error) {
	return a.LaunchIn(node, address, awssim.Placement{Zone: []string{awssim.ZoneA, awssim.ZoneB, awssim.ZoneC}[zone]})
}

func (a awsAccount) limit(percent int, url string) sim.Access {
	a.SetRateLimitPercent(percent)
	access := a.Access(url)
	access.CloudConfig += fmt.Sprintf("\n[Lameduck]\nRateLimitPercent = %d\n", percent)
	for _, quota := range []string{"TargetsPerTargetGroup", "TargetsPerBalancer", "TargetsPerZone", "TargetsWithCrossZone"} {
		access.CloudConfig += fmt.Sprintf("%s = %d\n", quota, raisedQuota)
	}
	return access
}

func (a awsAccount) targets() map[sim.TargetState]int { return a.TargetCounts() }

func (awsAccount) classify(r *http.Request, _ []byte) (callKind, string) {
	// The simulator uses the parsed form again.
	action, group := r.PostFormValue("Action"), r.PostFormValue("TargetGroupArn")
	switch {
	case action == "DeregisterTargets":
		return removal, group
	case action == "DescribeTargetHealth":
		return healthRead, group
	case strings.HasPrefix(action, "Describe"):
		return otherRead, ""
	default:
		return otherWrite, ""
	}
}

func (awsAccount) readBudget(r *http.Request) budget {
	if strings.Contains(r.Header.Get("Authorization"), "/ec2/") {
		return budget{"EC2", 20}
	}
	return budget{"ELB", 10}
}

func (awsAccount) stages(body []byte) func(machine) stage {
	return func(m machine) stage {
		if bytes.Contains(body, []byte(path.Base(m.ProviderID))) {
			return gone
		}
		return serving
	}
}
