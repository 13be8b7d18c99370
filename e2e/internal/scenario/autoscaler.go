package scenario

import (
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

// cluster-autoscaler's names and defaults.
const (
	autoscalerName        = "autoscaler"
	autoscalerSoftTaint   = "DeletionCandidateOfClusterAutoscaler"
	autoscalerHardTaint   = "ToBeDeletedByClusterAutoscaler"
	autoscalerDelayPrefix = "delay-deletion.cluster-autoscaler.kubernetes.io/"

	autoscalerDelayAfterTaint = 5 * time.Second
	autoscalerPoll            = 5 * time.Second
	autoscalerEvictionRetry   = 10 * time.Second
	autoscalerEvictionTimeout = 2 * time.Minute
	autoscalerExitTimeout     = 630 * time.Second
	autoscalerDelayTimeout    = 2 * time.Minute
)

// Autoscaler takes cluster-autoscaler's steps.
var Autoscaler = Scenario{
	Name:    "autoscaler",
	Summary: "remove an empty and an occupied node as cluster-autoscaler does",
	Play:    func(d *Driver) load.Result { return d.removeEmptyThenOccupied((*Traffic).scaleDown) },
}

func (d *Driver) removeEmptyThenOccupied(remove func(t *Traffic, node string)) load.Result {
	empty := d.emptyNode()
	traffic := d.Deploy(notOn(empty)).StartLoad()
	traffic.WaitUntilServedBy(empty)
	d.mustBeEmpty(empty)
	remove(traffic, empty)

	traffic.waitForCalm()
	remove(traffic, traffic.BusyNode())
	return traffic.Finish()
}

func (t *Traffic) scaleDown(name string) {
	d := t.service.driver
	taint := func(key string, effect corev1.TaintEffect, cordon bool) {
		d.note(autoscalerName, "taints %s with %s", name, key)
		d.updateNode(name, func(node *corev1.Node) {
			node.Spec.Taints = append(node.Spec.Taints, corev1.Taint{Key: key, Value: strconv.FormatInt(time.Now().Unix(), 10), Effect: effect})
			node.Spec.Unschedulable = cordon
		})
	}
	taint(autoscalerSoftTaint, corev1.TaintEffectPreferNoSchedule, false)

	// What appears on the node after the hard taint comes too late to be seen.
	before, pods := d.node(name), d.podsOn(name)
	taint(autoscalerHardTaint, corev1.TaintEffectNoSchedule, true)
	d.Sleep(autoscalerDelayAfterTaint)

	if occupied := slices.ContainsFunc(pods, isNotDaemon); occupied {
		d.evictAsAutoscaler(name, pods)
	}
	if delaysDeletion(before) {
		d.note(autoscalerName, "waits for the delay annotation to leave %s", name)
		if !d.pollAsAutoscaler(autoscalerDelayTimeout, func() bool { return !delaysDeletion(d.node(name)) }) {
			d.note(autoscalerName, "gives up waiting")
		}
	}
	t.powerOff(name)
}

func isNotDaemon(pod corev1.Pod) bool { return !isDaemon(pod) }

// evictAsAutoscaler evicts DaemonSet pods too, but neither insists nor waits for them to exit.
func (d *Driver) evictAsAutoscaler(node string, pods []corev1.Pod) {
	evictions := d.newEvictor(autoscalerName, func(int) time.Duration { return autoscalerEvictionRetry })
	refused := evictions.try(pods)
	for began := time.Now(); len(refused) > 0 && time.Since(began) < autoscalerEvictionTimeout; refused = evictions.try(pods) {
		d.Sleep(pollInterval)
	}
	if i := slices.IndexFunc(refused, isNotDaemon); i >= 0 {
		d.Failf("the autoscaler would abort: pod %s could not be evicted in %s", refused[i].Name, autoscalerEvictionTimeout)
	}
	wasEvicted := func(pod corev1.Pod) bool { return evictions.attempts[pod.UID].accepted }
	if !d.pollAsAutoscaler(autoscalerExitTimeout, func() bool { return !slices.ContainsFunc(d.evictablePods(node), wasEvicted) }) {
		d.Failf("the autoscaler would abort: pods were still on %s after %s", node, autoscalerExitTimeout)
	}
}

func (d *Driver) pollAsAutoscaler(timeout time.Duration, happened func() bool) bool {
	for began := time.Now(); time.Since(began) < timeout; d.Sleep(autoscalerPoll) {
		if happened() {
			return true
		}
	}
	return false
}

func delaysDeletion(node *corev1.Node) bool {
	return slices.ContainsFunc(slices.Collect(maps.Keys(node.Annotations)), func(key string) bool {
		return strings.HasPrefix(key, autoscalerDelayPrefix)
	})
}
