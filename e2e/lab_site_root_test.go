package e2e_test

import (
	"context"
	"encoding/json"
	"io"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/yaml"
	coreclient "k8s.io/client-go/kubernetes/typed/core/v1"
	"k8s.io/client-go/util/retry"

	"github.com/lameduck-lb/lameduck/e2e/examples"
	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
	"github.com/lameduck-lb/lameduck/e2e/internal/testapp"
)

// sampleSize leaves one chance in four billion that two pods look like one.
const sampleSize = 33

// site is a Service whose pods the test places by hand.
type site struct {
	*scenario.Service
	t        *testing.T
	d        *scenario.Driver
	app      scenario.App
	services coreclient.ServiceInterface
	pods     coreclient.PodInterface
}

// named gives an App a Service and pods of its own.
func named(name string) func(*scenario.App) {
	return func(app *scenario.App) {
		labels, template := map[string]string{"app": name}, &app.Deployment.Spec.Template
		app.Service.Name, app.Service.Spec.Selector = name, labels
		app.Deployment.Name, app.Deployment.Spec.Selector.MatchLabels = name, labels
		template.Labels, template.Spec.TopologySpreadConstraints[0].LabelSelector.MatchLabels = labels, labels
	}
}

// newSite creates the Service, with no pod.
func newSite(t *testing.T, d *scenario.Driver, name string, edits ...func(*scenario.App)) *site {
	core := d.Lab.Kube.CoreV1()
	s := &site{t: t, d: d, services: core.Services(metav1.NamespaceDefault), pods: core.Pods(metav1.NamespaceDefault)}
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(examples.Web))
	d.Must(documents.Decode(&s.app.Deployment))
	d.Must(documents.Decode(&s.app.Service))
	named(name)(&s.app)
	for _, edit := range edits {
		edit(&s.app)
	}
	d.Say("creates Service %s", s.app.Service.Name)
	_, err := s.services.Create(t.Context(), &s.app.Service, metav1.CreateOptions{})
	d.Must(err)
	s.Service = d.Service(s.app.Service.Name)
	return s
}

// in hands the site to a subtest.
func (s site) in(t *testing.T, d *scenario.Driver) *site {
	s.t, s.d, s.Service = t, d, d.Service(s.Name)
	return &s
}

// step is a subtest on the site.
func (s *site) step(name string, run func(*site)) step {
	return step{name, func(t *testing.T, d *scenario.Driver) { run(s.in(t, d)) }}
}

func (s *site) edit(what string, edit func(*corev1.ServiceSpec)) {
	s.d.Say("%s", what)
	s.d.Must(retry.RetryOnConflict(retry.DefaultBackoff, func() error {
		service := s.Object()
		edit(&service.Spec)
		_, err := s.services.Update(s.t.Context(), service, metav1.UpdateOptions{})
		return err
	}))
}

func (s *site) delete() {
	s.d.Say("deletes Service %s", s.Name)
	s.d.Must(s.services.Delete(s.t.Context(), s.Name, metav1.DeleteOptions{}))
	s.d.WaitUntil("Service "+s.Name+" has gone", func() bool {
		_, err := s.services.Get(s.t.Context(), s.Name, metav1.GetOptions{})
		return apierrors.IsNotFound(err)
	})
	if balancer := s.Balancer(); balancer.Service != "" {
		s.d.Failf("the balancer outlived its Service: %+v", balancer)
	}
}

func (s *site) waitForCondition(status metav1.ConditionStatus, reason string) (message string) {
	s.d.WaitUntil(s.Name+" has LoadBalancerReady="+string(status)+" for "+reason, func() bool {
		condition := meta.FindStatusCondition(s.Object().Status.Conditions, "LoadBalancerReady")
		if condition == nil {
			return false
		}
		message = condition.Message
		return condition.Status == status && condition.Reason == reason
	})
	return message
}

func (s *site) waitUntilReady() {
	s.waitForCondition(metav1.ConditionTrue, "Ready")
	s.WaitUntilServing()
}

func (s *site) podOn(node string) *corev1.Pod {
	template := s.app.Deployment.Spec.Template.DeepCopy()
	template.GenerateName, template.Spec.NodeName = s.Name+"-", node
	// Requests would let these pods crowd out the other tests'.
	template.Spec.Containers[0].Resources = corev1.ResourceRequirements{}
	return &corev1.Pod{ObjectMeta: template.ObjectMeta, Spec: template.Spec}
}

func (s *site) create(pod *corev1.Pod) string {
	pod, err := s.pods.Create(s.t.Context(), pod, metav1.CreateOptions{})
	s.d.Must(err)
	s.d.Say("starts %s on %s", pod.Name, pod.Spec.NodeName)
	return pod.Name
}

func (s *site) pod(name string) *corev1.Pod {
	pod, err := s.pods.Get(s.t.Context(), name, metav1.GetOptions{})
	s.d.Must(err)
	return pod
}

// startPods returns their names once they are ready.
func (s *site) startPods(nodes ...string) (names []string) {
	for _, node := range nodes {
		names = append(names, s.create(s.podOn(node)))
	}
	for _, name := range names {
		s.d.WaitUntil(name+" is ready", func() bool {
			return slices.ContainsFunc(s.pod(name).Status.Conditions, func(c corev1.PodCondition) bool {
				return c.Type == corev1.PodReady && c.Status == corev1.ConditionTrue
			})
		})
	}
	return names
}

func (s *site) stopPod(name string) {
	s.d.Say("deletes %s", name)
	s.d.Must(s.pods.Delete(s.t.Context(), name, metav1.DeleteOptions{}))
}

// door is somewhere to reach the test application.
type door struct {
	d        *scenario.Driver
	from     lab.Place
	protocol corev1.Protocol
	address  netip.AddrPort
}

// front is the balancer's door to the Service's first port, as both are now.
func (s *site) front() door {
	address, err := netip.ParseAddr(s.Balancer().Address)
	s.d.Must(err)
	port := s.Object().Spec.Ports[0]
	return door{s.d, lab.Client, port.Protocol, netip.AddrPortFrom(address, uint16(port.Port))}
}

func (s *site) nodePort(node string) door {
	port := s.Object().Spec.Ports[0]
	return door{s.d, lab.Inside, port.Protocol, netip.AddrPortFrom(lab.AddressOf(node), uint16(port.NodePort))}
}

func (o door) String() string { return string(o.protocol) + " " + o.address.String() }

func (o door) dialUDP() (net.Conn, error) {
	return o.d.Lab.Dialer(o.from)(context.Background(), "udp", o.address.String())
}

// ask makes one request, in a new flow.
func (o door) ask() (answer testapp.Answer, err error) {
	if o.protocol == corev1.ProtocolUDP {
		flow, err := o.dialUDP()
		if err != nil {
			return answer, err
		}
		defer flow.Close()
		return askOver(flow)
	}
	return get(o.d, o.from, o.address.String())
}

func askOver(flow net.Conn) (answer testapp.Answer, err error) {
	if err := flow.SetDeadline(time.Now().Add(time.Second)); err != nil {
		return answer, err
	}
	if _, err := io.WriteString(flow, testapp.Who); err != nil {
		return answer, err
	}
	return answer, json.NewDecoder(flow).Decode(&answer)
}

// answers are to sampleSize requests.
type answers []testapp.Answer

// sample gives up at the first request with no answer.
func (o door) sample() (got answers, err error) {
	for range sampleSize {
		answer, err := o.ask()
		if err != nil {
			return nil, err
		}
		got = append(got, answer)
	}
	return got, nil
}

func (a answers) pods() []string {
	pods := map[string]bool{}
	for _, answer := range a {
		pods[answer.Pod] = true
	}
	return slices.Sorted(maps.Keys(pods))
}

// waitUntil samples until every request is answered, and in that way.
func (o door) waitUntil(what string, holds func(answers) bool) {
	o.poll(what, func() bool {
		got, err := o.sample()
		return err == nil && holds(got)
	})
}

func (o door) waitUntilOpen() {
	o.waitUntil("answers every request", func(answers) bool { return true })
}

func (o door) waitUntilShut() { o.poll("answers no request", o.isShut) }

func (o door) isShut() bool {
	if _, err := o.ask(); err == nil {
		return false
	}
	// Each may take its whole timeout.
	var asking sync.WaitGroup
	var answered atomic.Bool
	for range sampleSize {
		asking.Go(func() {
			if _, err := o.ask(); err == nil {
				answered.Store(true)
			}
		})
	}
	asking.Wait()
	return !answered.Load()
}

// poll pauses between samples, which would otherwise outweigh a standard load.
func (o door) poll(what string, happened func() bool) {
	what = o.String() + " " + what
	o.d.WaitUntil(what, func() bool {
		if happened() {
			return true
		}
		o.d.Sleep(time.Second)
		return false
	})
	o.d.Say("finds that %s", what)
}
