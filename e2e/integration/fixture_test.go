package integration

import (
	"context"
	"fmt"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

// The names that users rely on are spelt out, so that a change to one fails here.
const (
	class     = "lameduck.dev/lb"
	finalizer = "lameduck.dev/load-balancer-cleanup"
	patience  = time.Minute
)

// fixture is one test's namespace, nodes and cloud account.
type fixture struct {
	*testing.T
	namespace string
	cloud     *awssim.Cloud
	access    sim.Access
	nodes     int
	// crashed saves waiting for a controller that has ended by itself.
	crashed atomic.Bool
}

var fixtures int

func newFixture(t *testing.T, nodes int, options ...func(*awssim.Options)) *fixture {
	fixtures++
	simOptions := awssim.Options{Cluster: clusterName, Seed: 1, Speedup: 20}
	for _, option := range options {
		option(&simOptions)
	}
	f := &fixture{T: t, namespace: fmt.Sprint("test-", fixtures), cloud: awssim.New(simOptions)}
	server := httptest.NewServer(f.cloud)
	t.Cleanup(server.Close)
	f.access = f.cloud.Access(server.URL)
	must(admin.CoreV1().Namespaces().Create(t.Context(), &corev1.Namespace{ObjectMeta: metav1.ObjectMeta{Name: f.namespace}}, metav1.CreateOptions{}))
	t.Cleanup(f.emptyCluster)
	for range nodes {
		f.addNode()
	}
	return f
}

func must[T any](value T, err error) T {
	check(err)
	return value
}

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func (f *fixture) emptyCluster() {
	ctx, noFinalizers := context.Background(), []byte(`{"metadata":{"finalizers":null}}`)
	gone := func(err error) {
		if !apierrors.IsNotFound(err) {
			check(err)
		}
	}
	services := admin.CoreV1().Services(f.namespace)
	for _, service := range must(services.List(ctx, metav1.ListOptions{})).Items {
		must(services.Patch(ctx, service.Name, types.MergePatchType, noFinalizers, metav1.PatchOptions{}))
		gone(services.Delete(ctx, service.Name, metav1.DeleteOptions{}))
	}
	for _, node := range must(admin.CoreV1().Nodes().List(ctx, metav1.ListOptions{})).Items {
		must(admin.CoreV1().Nodes().Patch(ctx, node.Name, types.MergePatchType, noFinalizers, metav1.PatchOptions{}))
		gone(admin.CoreV1().Nodes().Delete(ctx, node.Name, metav1.DeleteOptions{}))
	}
	for _, namespace := range []string{f.namespace, systemNamespace} {
		check(admin.CoreV1().Pods(namespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}))
	}
	gone(admin.CoordinationV1().Leases(systemNamespace).Delete(ctx, "lameduck", metav1.DeleteOptions{}))
}

// controller is one running replica.
type controller struct {
	*exec.Cmd
	exited chan struct{}
}

// command's environment holds nothing but the way into the simulator.
func (f *fixture) command(args ...string) *exec.Cmd {
	config := filepath.Join(f.TempDir(), "cloud.conf")
	check(os.WriteFile(config, []byte(f.access.CloudConfig), 0o600))
	command := exec.Command(controllerBinary, append([]string{
		"--kubeconfig=" + controllerKubeconfig, "--cloud-provider=aws", "--cloud-config=" + config, "--cluster-name=" + clusterName,
		"--leader-elect-resource-namespace=" + systemNamespace, "--secure-port=0",
	}, args...)...)
	for name, value := range f.access.Env {
		command.Env = append(command.Env, name+"="+value)
	}
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return command
}

func (f *fixture) start(args ...string) controller {
	var log strings.Builder
	c := controller{Cmd: f.command(args...), exited: make(chan struct{})}
	c.Stderr = &log
	check(c.Start())
	go func() {
		defer close(c.exited)
		_ = c.Wait()
		if c.ProcessState.ExitCode() > 0 {
			f.crashed.Store(true)
		}
	}()
	f.Cleanup(func() {
		c.stop(syscall.SIGKILL)
		if strings.Contains(log.String(), "is forbidden") {
			f.Error("the chart's RBAC refused the controller")
		}
		if f.Failed() {
			f.Log(log.String())
		}
	})
	return c
}

func (c controller) stop(signal syscall.Signal) {
	_ = c.Process.Signal(signal)
	<-c.exited
}

// await waits until get returns want.
func await[T comparable](f *fixture, what string, want T, get func() T) {
	f.Helper()
	for deadline := time.Now().Add(patience); ; time.Sleep(50 * time.Millisecond) {
		got := get()
		if got == want {
			return
		}
		if time.Now().After(deadline) || f.crashed.Load() {
			f.Fatalf("%s is %v, want %v", what, got, want)
		}
	}
}

func (f *fixture) addNode(edits ...func(*corev1.Node)) sim.Machine {
	f.nodes++
	name := fmt.Sprint("node", f.nodes)
	machine := f.cloud.Launch(name, netip.AddrFrom4([4]byte{10, 0, 0, byte(10 + f.nodes)}))
	node := &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: name, Labels: map[string]string{corev1.LabelTopologyZone: machine.Zone}},
		Spec:       corev1.NodeSpec{ProviderID: machine.ProviderID},
		Status:     corev1.NodeStatus{Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}}},
	}
	for _, edit := range edits {
		edit(node)
	}
	must(admin.CoreV1().Nodes().Create(f.Context(), node, metav1.CreateOptions{}))
	return machine
}

func (f *fixture) node(name string) *corev1.Node {
	return must(admin.CoreV1().Nodes().Get(f.Context(), name, metav1.GetOptions{}))
}

func (f *fixture) patchNode(name, patch string, subresource ...string) {
	must(admin.CoreV1().Nodes().Patch(f.Context(), name, types.StrategicMergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

func (f *fixture) cordon(name string, cordoned bool) {
	f.patchNode(name, fmt.Sprintf(`{"spec":{"unschedulable":%t}}`, cordoned))
}

// awaitNode takes the condition as "status/reason".
func (f *fixture) awaitNode(name, drained string) {
	f.Helper()
	await(f, name+"'s LoadBalancerDrained", drained, func() string {
		condition := healthprobe.Condition(f.node(name), "LoadBalancerDrained")
		return string(condition.Status) + "/" + condition.Reason
	})
}

func (f *fixture) createService(name string, edits ...func(*corev1.Service)) *corev1.Service {
	service := &corev1.Service{
		ObjectMeta: metav1.ObjectMeta{Name: name},
		Spec: corev1.ServiceSpec{
			Type: corev1.ServiceTypeLoadBalancer, LoadBalancerClass: new(class),
			Ports: []corev1.ServicePort{{Name: "http", Port: 80}},
		},
	}
	for _, edit := range edits {
		edit(service)
	}
	return must(admin.CoreV1().Services(f.namespace).Create(f.Context(), service, metav1.CreateOptions{}))
}

func classless(s *corev1.Service) { s.Spec.LoadBalancerClass = nil }

func local(s *corev1.Service) {
	s.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
}

func (f *fixture) service(name string) *corev1.Service {
	return must(admin.CoreV1().Services(f.namespace).Get(f.Context(), name, metav1.GetOptions{}))
}

func (f *fixture) patchService(name, patch string, subresource ...string) {
	must(admin.CoreV1().Services(f.namespace).Patch(f.Context(), name, types.MergePatchType, []byte(patch), metav1.PatchOptions{}, subresource...))
}

func (f *fixture) deleteService(name string) {
	check(admin.CoreV1().Services(f.namespace).Delete(f.Context(), name, metav1.DeleteOptions{}))
}

func (f *fixture) awaitGone(name string) {
	f.Helper()
	await(f, name+" gone", true, func() bool {
		_, err := admin.CoreV1().Services(f.namespace).Get(f.Context(), name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
}

// awaitService takes the condition as "status/reason", and returns its message.
func (f *fixture) awaitService(name, ready string) string {
	f.Helper()
	return f.awaitCondition(name, "LoadBalancerReady", ready)
}

func (f *fixture) awaitCondition(name, conditionType, want string) (message string) {
	f.Helper()
	await(f, name+"'s "+conditionType, want, func() string {
		condition := meta.FindStatusCondition(f.service(name).Status.Conditions, conditionType)
		if condition == nil {
			return ""
		}
		message = condition.Message
		return string(condition.Status) + "/" + condition.Reason
	})
	return message
}

func (f *fixture) awaitEvent(object metav1.Object, reason string) {
	f.Helper()
	await(f, "event "+reason+" on "+object.GetName(), true, func() bool {
		selector := fmt.Sprintf("involvedObject.uid=%s,reason=%s", object.GetUID(), reason)
		return len(must(admin.CoreV1().Events("").List(f.Context(), metav1.ListOptions{FieldSelector: selector})).Items) > 0
	})
}

func (f *fixture) balancer(service string) sim.LoadBalancer {
	for _, balancer := range f.cloud.Report().LoadBalancers {
		if balancer.Service == f.namespace+"/"+service {
			return balancer
		}
	}
	return sim.LoadBalancer{}
}

// awaitTargets waits until exactly these nodes are registered and healthy.
func (f *fixture) awaitTargets(service string, nodes ...string) {
	f.Helper()
	await(f, service+"'s targets", strings.Join(nodes, " "), func() string {
		var targets []string
		for _, target := range f.balancer(service).Targets {
			if target.State == sim.Healthy {
				targets = append(targets, target.Node)
			} else if target.State != sim.Draining {
				targets = append(targets, target.Node+":"+string(target.State))
			}
		}
		slices.Sort(targets)
		return strings.Join(targets, " ")
	})
}

func (f *fixture) awaitNoResources() {
	f.Helper()
	await(f, "the count of cloud resources", 0, func() int { return f.cloud.Report().Resources })
}

func (f *fixture) expectIn(text string, parts ...string) {
	f.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			f.Errorf("no %q in: %s", part, text)
		}
	}
}
