package scenario

import (
	"fmt"
	"net/http"
	"os"
	"slices"
	"strings"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	controllerProgram  = "/cloud-controller-manager"
	controllerSelector = "app.kubernetes.io/component=controller"
	// promptly is far under the time after which an agent stops believing a
	// silent controller, so that only the uncordon can explain a return.
	promptly = 5 * time.Second
)

// ControllerKill shows that a dead controller blocks no drain and keeps no node out.
var ControllerKill = Scenario{
	Name:       "controller-kill",
	Summary:    "kill every controller mid-drain: the drain must end, and an uncordoned node return",
	NeedsChart: true,
	MayLose:    true,
	Play: func(d *Driver) load.Result {
		web := d.Deploy()
		traffic := web.StartLoad()
		leaving, returning := d.twoNodesWithoutController()
		traffic.WaitUntilServedBy(leaving, returning)
		answers := func(node string, status int) bool { return d.Lab.Probe(node, healthprobe.DefaultPort) == status }
		timeout := d.drainTimeout()

		d.Kubectl("cordon", returning)
		began, drain := time.Now(), d.startDrain(leaving)
		d.WaitUntil("both nodes fail their probes, and evictions have begun", func() bool {
			return answers(leaving, http.StatusServiceUnavailable) && answers(returning, http.StatusServiceUnavailable) &&
				!healthprobe.EvictingSince(d.node(leaving)).IsZero()
		})
		d.killControllers()
		if !drain.isRunning() || d.Drained(leaving).Reason != healthprobe.ReasonDraining {
			d.Failf("the drain of %s ended before the controllers died", leaving)
		}
		d.Must(drain.wait())
		if took := time.Since(began); took > timeout {
			d.Failf("the drain took %s, over the drain timeout of %s", took.Round(time.Second), timeout)
		}

		if !answers(returning, http.StatusServiceUnavailable) {
			d.Failf("%s stopped failing its probes while it was still cordoned", returning)
		}
		d.Kubectl("uncordon", returning)
		uncordoned := time.Now()
		d.WaitUntil(returning+" passes its probes", func() bool { return answers(returning, http.StatusOK) })
		if took := time.Since(uncordoned); took > promptly {
			d.Failf("%s passed its probes %s after the uncordon, over %s", returning, took.Round(time.Second), promptly)
		}
		d.note("lameduck", "%s passes its probes again", returning)

		traffic.powerOff(leaving)
		d.WaitUntil("the balancer takes "+returning+" back", func() bool { return web.allHealthy([]string{returning}) })
		traffic.WaitUntilServedBy(returning)
		if pids := d.controllerPids(); len(pids) > 0 {
			d.Failf("controllers came back as processes %v", pids)
		}
		return traffic.Finish()
	},
}

func (d *Driver) controllerPods() []corev1.Pod { return d.chartPods(controllerSelector) }

func (d *Driver) chartPods(selector string) []corev1.Pod {
	pods, err := d.Lab.Kube.CoreV1().Pods(lab.Namespace).List(d.ctx, metav1.ListOptions{LabelSelector: selector})
	d.Must(err)
	if len(pods.Items) == 0 {
		d.Failf("no pod in %s matches %s", lab.Namespace, selector)
	}
	return pods.Items
}

func (d *Driver) twoNodesWithoutController() (string, string) {
	nodes := d.nodesWithoutController()
	if len(nodes) < 2 {
		d.Failf("this scenario needs two nodes that run no controller: raise --nodes")
	}
	return nodes[0], nodes[1]
}

func (d *Driver) drainTimeout() time.Duration {
	var value string
	for _, arg := range d.controllerPods()[0].Spec.Containers[0].Args {
		if rest, found := strings.CutPrefix(arg, "--drain-timeout="); found {
			value = rest
		}
	}
	timeout, err := time.ParseDuration(value)
	d.Must(err)
	return timeout
}

// killControllers freezes them while their pods are deleted. Killed first they
// would be restarted, and deleted first they would shut down in good order.
func (d *Driver) killControllers() {
	pods, pids := d.controllerPods(), d.controllerPids()
	if len(pids) != len(pods) {
		d.Failf("found %d processes for %d controller pods", len(pids), len(pods))
	}
	d.Say("kills all %d controllers, and keeps them down", len(pids))
	signalAll := func(signal syscall.Signal) {
		for _, pid := range pids {
			d.Must(syscall.Kill(pid, signal))
		}
	}
	signalAll(syscall.SIGSTOP)
	d.kubectl(nil, "scale", "deployment", "--namespace="+lab.Namespace, "--selector="+controllerSelector, "--replicas=0")
	d.WaitUntil("the controllers' pods are being deleted", func() bool {
		return !slices.ContainsFunc(d.controllerPods(), func(pod corev1.Pod) bool { return pod.DeletionTimestamp == nil })
	})
	signalAll(syscall.SIGKILL)
}

func (d *Driver) controllerPids() (pids []int) {
	for _, node := range d.Nodes() {
		for _, pid := range d.Lab.Cgroups.Child(node).Processes() {
			commandLine, _ := os.ReadFile(fmt.Sprintf("/proc/%d/cmdline", pid)) // One that has ended matches nothing.
			if strings.HasPrefix(string(commandLine), controllerProgram+"\x00") {
				pids = append(pids, pid)
			}
		}
	}
	return pids
}
