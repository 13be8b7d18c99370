package scenario

import (
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	policyv1 "k8s.io/api/policy/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

func (d *Driver) podsOn(node string) []corev1.Pod {
	pods, err := d.Lab.Kube.CoreV1().Pods(metav1.NamespaceAll).List(d.ctx, metav1.ListOptions{FieldSelector: "spec.nodeName=" + node})
	d.Must(err)
	return pods.Items
}

func ownedBy(pod corev1.Pod, kind string) bool {
	return slices.ContainsFunc(pod.OwnerReferences, func(owner metav1.OwnerReference) bool { return owner.Kind == kind })
}

func isDaemon(pod corev1.Pod) bool { return ownedBy(pod, "DaemonSet") }

func (d *Driver) evictablePods(node string) []corev1.Pod {
	return slices.DeleteFunc(d.podsOn(node), isDaemon)
}

// emptyNode returns a node that has only DaemonSet pods. It adds one if need be.
func (d *Driver) emptyNode() string {
	for _, node := range d.Nodes() {
		if len(d.evictablePods(node)) == 0 {
			return node
		}
	}
	return d.AddNode()
}

func (d *Driver) mustBeEmpty(node string) {
	if pods := d.evictablePods(node); len(pods) > 0 {
		d.Failf("%s should be empty, but holds pod %s/%s", node, pods[0].Namespace, pods[0].Name)
	}
	d.Say("finds no pod to evict on %s", node)
}

// leader returns the lease's holder, which names a pod and one process of it.
func (d *Driver) leader() string {
	lease, err := d.Lab.Kube.CoordinationV1().Leases(lab.Namespace).Get(d.ctx, healthprobe.DefaultLeaseName, metav1.GetOptions{})
	d.Must(err)
	return ptr.Deref(lease.Spec.HolderIdentity, "")
}

// leaderNode returns the node of the leading controller, or "" in a stock lab.
func (d *Driver) leaderNode() string {
	if d.Lab.Options.Stock {
		return ""
	}
	name, _, _ := strings.Cut(d.leader(), "_")
	pod, err := d.Lab.Kube.CoreV1().Pods(lab.Namespace).Get(d.ctx, name, metav1.GetOptions{})
	d.Must(err)
	return pod.Spec.NodeName
}

// evictor evicts pods for a tool that has its own pace of retries.
type evictor struct {
	driver *Driver
	tool   string
	// pause is the time to the next try, after that many refusals.
	pause    func(refusals int) time.Duration
	attempts map[types.UID]attempt
}

type attempt struct {
	refusals int
	next     time.Time
	accepted bool
}

func (d *Driver) newEvictor(tool string, pause func(refusals int) time.Duration) *evictor {
	return &evictor{driver: d, tool: tool, pause: pause, attempts: map[types.UID]attempt{}}
}

// try asks to evict each pod whose turn has come, and returns those that are still refused.
func (e *evictor) try(pods []corev1.Pod) (refused []corev1.Pod) {
	for _, pod := range pods {
		if last := e.attempts[pod.UID]; !last.accepted && !time.Now().Before(last.next) {
			e.attempts[pod.UID] = e.evict(pod, last.refusals)
		}
		if !e.attempts[pod.UID].accepted {
			refused = append(refused, pod)
		}
	}
	return refused
}

func (e *evictor) evict(pod corev1.Pod, refusals int) attempt {
	d := e.driver
	err := d.Lab.Kube.CoreV1().Pods(pod.Namespace).EvictV1(d.ctx, &policyv1.Eviction{
		ObjectMeta: metav1.ObjectMeta{Namespace: pod.Namespace, Name: pod.Name},
	})
	switch {
	case apierrors.IsTooManyRequests(err):
		if refusals == 0 {
			d.tellRefusal(e.tool, pod.Name, err.Error())
		}
		return attempt{refusals: refusals + 1, next: time.Now().Add(e.pause(refusals + 1))}
	case !apierrors.IsNotFound(err):
		d.Must(err)
		d.note(e.tool, "evicts %s", pod.Name)
	}
	return attempt{accepted: true}
}
