package scenario

import (
	"encoding/json"
	"slices"
	"strings"
	"sync/atomic"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/yaml"

	"github.com/lameduck-lb/lameduck/e2e/examples"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// App is the example manifest's objects, for a script to edit.
type App struct {
	Deployment appsv1.Deployment
	Service    corev1.Service
	// daemonSet runs the Deployment's pod on every node instead.
	daemonSet bool
}

func asDaemonSet(app *App) { app.daemonSet = true }

func noPreStop(app *App) { app.container().Lifecycle = nil }

func (app *App) container() *corev1.Container {
	return &app.Deployment.Spec.Template.Spec.Containers[0]
}

func on(node string) func(*App) { return placed(corev1.NodeSelectorOpIn, node) }

func notOn(node string) func(*App) { return placed(corev1.NodeSelectorOpNotIn, node) }

func placed(operator corev1.NodeSelectorOperator, node string) func(*App) {
	term := corev1.NodeSelectorTerm{MatchFields: []corev1.NodeSelectorRequirement{
		{Key: metav1.ObjectNameField, Operator: operator, Values: []string{node}},
	}}
	return func(app *App) {
		app.Deployment.Spec.Template.Spec.Affinity = &corev1.Affinity{NodeAffinity: &corev1.NodeAffinity{
			RequiredDuringSchedulingIgnoredDuringExecution: &corev1.NodeSelector{NodeSelectorTerms: []corev1.NodeSelectorTerm{term}},
		}}
	}
}

func (app *App) workload() runtime.Object {
	if !app.daemonSet {
		return &app.Deployment
	}
	return &appsv1.DaemonSet{
		TypeMeta:   metav1.TypeMeta{APIVersion: app.Deployment.APIVersion, Kind: "DaemonSet"},
		ObjectMeta: app.Deployment.ObjectMeta,
		Spec:       appsv1.DaemonSetSpec{Selector: app.Deployment.Spec.Selector, Template: app.Deployment.Spec.Template},
	}
}

// Local makes an App's external traffic policy Local.
func Local(app *App) {
	app.Service.Spec.ExternalTrafficPolicy = corev1.ServiceExternalTrafficPolicyLocal
}

// ServiceName renames an App's Service, so that several can share its pods.
func ServiceName(name string) func(*App) {
	return func(app *App) { app.Service.Name = name }
}

// Service is a Service in the default namespace, and its balancer.
type Service struct {
	Name   string
	driver *Driver
	// published is the status as last read. It tells the balancer from another cluster's of the same name.
	published atomic.Pointer[corev1.LoadBalancerIngress]
}

// Service returns a handle on a Service that the caller has made.
func (d *Driver) Service(name string) *Service { return &Service{Name: name, driver: d} }

// Deploy applies the test application, and waits until it is fully in service.
func (d *Driver) Deploy(edits ...func(*App)) *Service {
	service := d.Apply(edits...)
	service.WaitUntilServing()
	return service
}

// Apply applies the test application, and waits only for its pods.
func (d *Driver) Apply(edits ...func(*App)) *Service {
	app := d.example()
	for _, edit := range edits {
		edit(&app)
	}
	workload, err := json.Marshal(app.workload())
	d.Must(err)
	service, err := json.Marshal(app.Service)
	d.Must(err)
	d.Say("deploys Service %s", app.Service.Name)
	// The Service goes first, as with Helm, so that the pod webhook knows of it.
	d.kubectl(append(service, workload...), "apply", "--server-side", "--filename=-")
	d.kubectl(workload, "rollout", "status", "--filename=-")
	return &Service{Name: app.Service.Name, driver: d}
}

func (d *Driver) example() (app App) {
	documents := yaml.NewYAMLToJSONDecoder(strings.NewReader(examples.Web))
	d.Must(documents.Decode(&app.Deployment))
	d.Must(documents.Decode(&app.Service))
	return app
}

// Cloud returns the simulated account as it is now.
func (d *Driver) Cloud() sim.Report {
	report, err := d.Lab.Cloud(d.ctx)
	d.Must(err)
	return report
}

// Object returns the Service as it is now.
func (s *Service) Object() *corev1.Service {
	service, err := s.driver.Lab.Kube.CoreV1().Services(metav1.NamespaceDefault).Get(s.driver.ctx, s.Name, metav1.GetOptions{})
	s.driver.Must(err)
	if ingress := service.Status.LoadBalancer.Ingress; len(ingress) > 0 {
		s.published.Store(&ingress[0])
	}
	return service
}

// Balancer returns the Service's balancer, or the zero value if it has none.
func (s *Service) Balancer() sim.LoadBalancer { return s.balancerIn(s.driver.Cloud()) }

func (s *Service) balancerIn(report sim.Report) sim.LoadBalancer {
	namesakes := slices.DeleteFunc(slices.Clone(report.LoadBalancers), func(b sim.LoadBalancer) bool { return b.Service != metav1.NamespaceDefault+"/"+s.Name })
	for _, balancer := range namesakes {
		if len(namesakes) == 1 || isAt(balancer, s.published.Load()) {
			return balancer
		}
	}
	return sim.LoadBalancer{}
}

func isAt(balancer sim.LoadBalancer, ingress *corev1.LoadBalancerIngress) bool {
	return ingress != nil && (ingress.IP == balancer.Address || ingress.IP == "" && ingress.Hostname == balancer.Hostname)
}

// State returns the balancer's view of the node, or "" if it is not a target.
func (s *Service) State(node string) sim.TargetState {
	for _, target := range s.Balancer().Targets {
		if target.Node == node {
			return target.State
		}
	}
	return ""
}

// Healthy returns the nodes that the balancer finds healthy.
func (s *Service) Healthy() []string {
	var nodes []string
	for _, target := range s.Balancer().Targets {
		if target.State == sim.Healthy {
			nodes = append(nodes, target.Node)
		}
	}
	return nodes
}

func (s *Service) allHealthy(nodes []string) bool {
	healthy := s.Healthy()
	return !slices.ContainsFunc(nodes, func(node string) bool { return !slices.Contains(healthy, node) })
}

func (s *Service) pods() []corev1.Pod {
	d := s.driver
	selector := metav1.FormatLabelSelector(&metav1.LabelSelector{MatchLabels: s.Object().Spec.Selector})
	pods, err := d.Lab.Kube.CoreV1().Pods(metav1.NamespaceDefault).List(d.ctx, metav1.ListOptions{LabelSelector: selector})
	d.Must(err)
	return pods.Items
}

// PodNodes returns the node of each of the Service's pods that is not terminating.
func (s *Service) PodNodes() []string {
	var nodes []string
	for _, pod := range s.pods() {
		if pod.DeletionTimestamp == nil {
			nodes = append(nodes, pod.Spec.NodeName)
		}
	}
	slices.Sort(nodes)
	return nodes
}

// WaitUntilServing waits for the Service's address, and until every node that
// should be healthy is.
func (s *Service) WaitUntilServing() {
	s.driver.WaitUntil("Service "+s.Name+" has an address and healthy targets", func() bool {
		service, wanted := s.Object(), s.driver.Nodes()
		if service.Spec.ExternalTrafficPolicy == corev1.ServiceExternalTrafficPolicyLocal {
			wanted = s.PodNodes()
		}
		published := len(service.Status.LoadBalancer.Ingress) > 0
		return published && s.Balancer().Address != "" && s.allHealthy(wanted)
	})
	s.driver.note("balancer", "serves %s at %s from %s", s.Name, s.Balancer().Address, strings.Join(s.Healthy(), ", "))
}
