//go:build linux

package agent_test

import (
	"net/http"
	"strings"
	"syscall"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/honour"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testmeta"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

// cloud is how one cloud gives and withdraws a notice.
type cloud struct{ providerID, path, notice, clear, reason string }

var (
	aws   = cloud{"aws:///zone/i-1", testmeta.Spot, `{"action":"stop","time":"2026-01-05T12:02:00Z"}`, "", "SpotInterruption"}
	gcp   = cloud{"gce://project/zone/vm", testmeta.Preempted, "TRUE", "FALSE", "Preemption"}
	azure = cloud{
		"azure:///subscriptions/s", testmeta.Events,
		`{"Events":[{"EventType":"Reboot","EventStatus":"Started","Resources":["pool_3"]}]}`, testmeta.NoEvents, "Reboot",
	}
)

const pastAnswerTime = honour.AnswerTime + time.Second

func (r *rig) under(c cloud) *rig {
	r.metadata.Set(c.path, c.notice)
	r.api.edit(func(node *corev1.Node) { node.Spec.ProviderID = c.providerID })
	return r
}

func (r *rig) notice() (notice healthprobe.Notice) {
	r.api.locked(func() { notice, _ = healthprobe.NoticeOn(r.api.node) })
	return notice
}

func (r *rig) expectNotice(reason string) {
	r.t.Helper()
	testnet.Within(r.t, patience, "the notice is "+reason, func() bool { return r.api.condition(healthprobe.ConditionNotice).Reason == reason })
}

func (r *rig) setCondition(condition corev1.NodeCondition) {
	r.api.edit(func(node *corev1.Node) { node.Status.Conditions = append(node.Status.Conditions, condition) })
}

func TestRootAnUnansweredNoticeFailsProbesUntilItIsWithdrawn(t *testing.T) {
	for _, c := range []cloud{aws, gcp, azure} {
		t.Run(c.reason, func(t *testing.T) {
			// The providerID comes late, as it does from a cloud's node controller.
			r := newRig(t).start().under(c)
			r.expectNotice(c.reason)
			if body := r.expect(patience, healthz, fails); !strings.Contains(body, "("+c.reason+") and no controller has answered") {
				t.Errorf("%s lacks the reason", body)
			}
			r.expect(0, url(testnet.NodeIPv4, servicePort, "/"), passes)
			if r.notice().At.IsZero() {
				t.Error("the notice has no time")
			}

			r.metadata.Set(c.path, c.clear)
			r.expectNotice("")
			r.expect(patience, healthz, passes)
			if _, patches := r.api.calls(); patches != 2 || r.api.condition(corev1.NodeReady).Status != corev1.ConditionTrue {
				t.Errorf("there were %d patches, want 2, or Ready has changed", patches)
			}
		})
	}
}

func TestRootANoticeOutlastsARestartAndABrokenServiceButNotAWithdrawal(t *testing.T) {
	r := newRig(t).under(gcp).start()
	r.expectNotice(gcp.reason)
	first := r.notice()
	r.signal(syscall.SIGKILL)
	<-r.exited
	r.metadata.Break(gcp.path, http.NotFound)
	r.start()
	r.expect(patience, healthz, fails)
	if _, patches := r.api.calls(); r.notice() != first || patches != 1 {
		t.Errorf("%+v became %+v, in %d patches", first, r.notice(), patches)
	}
	r.metadata.Set(gcp.path, gcp.clear)
	r.metadata.Break(gcp.path, nil)
	r.expectNotice("")
	r.expect(patience, healthz, passes)
}

func TestRootTheNoticeIsWrittenOnceTheAPIServerAnswersAndAgainIfRemoved(t *testing.T) {
	r := newRig(t).under(aws)
	r.api.locked(func() { r.api.stalled = true })
	r.start()
	r.expect(patience, healthz, fails)
	r.api.locked(func() { r.api.stalled = false })
	r.expectNotice(aws.reason)
	r.api.edit(func(node *corev1.Node) { node.Status.Conditions = nil })
	r.expectNotice(aws.reason)
}

func TestRootANamedCloudNeedsNoAPIServer(t *testing.T) {
	r := newRig(t).under(aws)
	r.config.Notices = agent.NoticesAWS
	testnet.Must(t, r.apiHTTP.Close())
	r.launch(unix.CAP_NET_ADMIN)
	r.expect(patience, healthz, fails)
	r.expectAlways(4*time.Second, healthz, fails)
}

func TestRootTheControllersAnswerRulesEvenIfLate(t *testing.T) {
	r := newRig(t).under(gcp).start()
	r.expect(patience, healthz, fails)
	r.setCondition(corev1.NodeCondition{Type: healthprobe.ConditionDrained, Status: corev1.ConditionFalse, Reason: healthprobe.ReasonHeldByFloor})
	r.expect(patience, healthz, passes)
	r.expectAlways(pastAnswerTime, healthz, passes)
}

func TestRootANoticeRevivesAVerdictThatHasNoLeader(t *testing.T) {
	r := newRig(t)
	r.drain()
	r.api.locked(func() { r.api.renewTime = time.Now().Add(-time.Hour) })
	r.start()
	r.expect(patience, healthz, passes)
	r.under(azure).expect(patience, url(testnet.NodeIPv4, servicePort, "/"), fails)
	r.expect(0, healthz, fails)
}

func TestRootActingAloneFollowsItsPolicy(t *testing.T) {
	for _, c := range []struct {
		policy agent.ActAlone
		cloud  cloud
		want   int
	}{
		{agent.ActAloneNever, gcp, passes},
		{agent.ActAloneExceptAWS, aws, passes},
		{agent.ActAloneExceptAWS, azure, fails},
	} {
		t.Run(string(c.policy)+"/"+c.cloud.reason, func(t *testing.T) {
			r := newRig(t).under(c.cloud)
			r.config.ActAlone = c.policy
			r.start().expectNotice(c.cloud.reason)
			time.Sleep(pastAnswerTime)
			r.expect(patience, healthz, c.want)
		})
	}
}

func TestRootWithNoCloudNothingIsAskedAndAnOldNoticeGoes(t *testing.T) {
	for providerID, notices := range map[string]agent.Notices{"": agent.NoticesAuto, "openstack:///1": agent.NoticesAuto, aws.providerID: agent.NoticesOff} {
		t.Run(string(notices)+"/"+providerID, func(t *testing.T) {
			r := newRig(t)
			r.config.Notices = notices
			r.api.edit(func(node *corev1.Node) { node.Spec.ProviderID = providerID })
			r.setCondition(healthprobe.Notice{Reason: aws.reason}.Condition())
			r.start().expectNotice("")
			time.Sleep(500 * time.Millisecond)
			if n := r.metadata.Requests("/"); n > 0 {
				t.Errorf("the metadata service got %d requests", n)
			}
		})
	}
}

func TestRootAGarbledMetadataServiceDrainsNothing(t *testing.T) {
	r := newRig(t).under(gcp)
	r.metadata.Set(gcp.path, "<p>TRUE</p>")
	r.start()
	testnet.Within(t, patience, "a second poll", func() bool { return r.metadata.Requests(gcp.path) > 1 })
	time.Sleep(pastAnswerTime)
	r.expect(0, healthz, passes)
	if _, patches := r.api.calls(); patches > 0 {
		t.Errorf("the Node was patched %d times", patches)
	}
}
