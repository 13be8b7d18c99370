package integration

import (
	"os"
	"path/filepath"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/utils/ptr"
)

func (f *fixture) refusal(args ...string) string {
	f.Helper()
	out, err := f.command(args...).CombinedOutput()
	if err == nil {
		f.Fatalf("%v was accepted", args)
	}
	return string(out)
}

func TestStartUpListsEveryMistake(t *testing.T) {
	f := newFixture(t, 0)
	config := filepath.Join(t.TempDir(), "bad.conf")
	check(os.WriteFile(config, []byte("[Global]\nRegoin = us-east-1\n[Lameduck]\nUnhealthyPropagation = soon\n"), 0o600))
	f.expectIn(f.refusal("--cluster-name=kubernetes", "--probe-port=70000", "--probe-unhealthy-threshold=1", "--secure-port=-1", "--cloud-config="+config),
		"stock default", "--probe-port", "--probe-unhealthy-threshold", "--secure-port", "Regoin", "soon")
	f.expectIn(f.refusal("--cluster-name=", "--cloud-provider=nimbus"), "--cluster-name is required", `"nimbus"`)
	f.expectIn(f.refusal("--cloud-config=missing.conf", "--floor-percent=101"), "missing.conf", "--floor-percent")
	f.expectIn(f.refusal("--probe-interval=1s"), "--probe-", "interval")
	if calls := f.cloud.Calls(); len(calls) != 0 {
		t.Fatalf("a refused start called the cloud: %v", calls)
	}
}

func (f *fixture) leader() string {
	return ptr.Deref(must(admin.CoordinationV1().Leases(systemNamespace).Get(f.Context(), "lameduck", metav1.GetOptions{})).Spec.HolderIdentity, "")
}

func TestStandbyTakesOverFromAStoppedLeaderAndWritesNothing(t *testing.T) {
	f := newFixture(t, 3)
	// Only a released lease can change hands within this test's patience.
	args := []string{"--leader-elect-lease-duration=10m", "--drain-timeout=1s", "--repair-period=1s"}
	first := f.serving(args...)
	f.cordon("node1", true)
	f.awaitNode("node1", "True/DeadlineExceeded")
	f.awaitTargets("web", "node2", "node3")
	f.start(args...)

	leader, writes := f.leader(), f.cloud.Report().Writes
	service, node := f.service("web"), f.node("node1")
	first.stop(syscall.SIGTERM)
	if !first.ProcessState.Success() {
		t.Errorf("the leader ended with %v", first.ProcessState)
	}
	checks := f.cloud.Calls()["DescribeTargetGroupAttributes"]
	await(f, "a new leader", true, func() bool { return f.leader() != "" && f.leader() != leader })
	await(f, "three repairs", true, func() bool { return f.cloud.Calls()["DescribeTargetGroupAttributes"] >= checks+3 })

	if now := f.cloud.Report().Writes; now != writes {
		t.Errorf("the new leader made %d cloud writes", now-writes)
	}
	if f.service("web").ResourceVersion != service.ResourceVersion || f.node("node1").ResourceVersion != node.ResourceVersion {
		t.Errorf("the new leader rewrote the Service or the Node: %+v, %+v", f.service("web").Status, f.node("node1").Status)
	}
}
