package bench

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"golang.org/x/sync/errgroup"
	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
	servicehelpers "k8s.io/cloud-provider/service/helpers"

	"github.com/lameduck-lb/lameduck/e2e/internal/controlplane"
	"github.com/lameduck-lb/lameduck/e2e/internal/loopback"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	systemNamespace = "lameduck-system"
	controllerName  = "lameduck-controller"
	webhookName     = "lameduck-webhook"
)

// cluster is an API server with the chart installed. No kubelet runs its pods.
type cluster struct {
	*controlplane.ControlPlane
	kubernetes.Interface
	// container is the chart's controller, and kubeconfig has its rights.
	container  corev1.Container
	kubeconfig string
	// The ports are free ones on this machine.
	webhookPort, probePort, agentPort, debugPort int
}

func (w *world) startCluster(ctx context.Context) (*cluster, error) {
	plane, err := controlplane.Start(ctx, controlplane.Options{
		Tools: w.tools, Dir: w.dir, LogDir: w.logs,
		// No controller manager would lift the taint.
		APIServerFlags: []string{"--disable-admission-plugins=TaintNodesByCondition"},
		// A real control plane has processors of its own to collect its garbage on.
		Env: []string{"GOGC=400"},
	})
	if err != nil {
		return nil, err
	}
	c := &cluster{ControlPlane: plane, kubeconfig: filepath.Join(w.dir, "controller.conf")}
	config := rest.CopyConfig(plane.Config)
	config.QPS, config.ContentType = -1, runtime.ContentTypeProtobuf
	if c.Interface, err = kubernetes.NewForConfig(config); err != nil {
		return c, err
	}
	for _, port := range []*int{&c.webhookPort, &c.probePort, &c.agentPort, &c.debugPort} {
		if *port, err = loopback.ReservePort(); err != nil {
			return c, err
		}
	}
	install := exec.CommandContext(ctx, w.tools.Path(tools.Helm), "install", "lameduck", filepath.Join(w.checkout, "charts", "lameduck"),
		"--kubeconfig="+plane.Kubeconfig, "--namespace="+systemNamespace, "--create-namespace",
		fmt.Sprintf("--set=cloudProvider=%s,clusterName=%s,probe.port=%d", w.job.cloud, clusterName, c.probePort))
	if output, err := install.CombinedOutput(); err != nil {
		return c, fmt.Errorf("helm install: %w\n%s", err, output)
	}
	deployment, err := c.AppsV1().Deployments(systemNamespace).Get(ctx, controllerName, metav1.GetOptions{})
	if err != nil {
		return c, err
	}
	c.container = deployment.Spec.Template.Spec.Containers[0]
	// A controller manager would make the hold pods' account.
	_, err = c.CoreV1().ServiceAccounts(systemNamespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	return c, errors.Join(err, c.routeWebhooksToLoopback(ctx), c.writeKubeconfig(ctx))
}

// routeWebhooksToLoopback leaves out the mutating one, which only hears of pods.
func (c *cluster) routeWebhooksToLoopback(ctx context.Context) error {
	if _, err := c.CoreV1().Services(systemNamespace).Patch(ctx, webhookName, types.MergePatchType,
		[]byte(`{"spec":{"type":"ExternalName","externalName":"127.0.0.1"}}`), metav1.PatchOptions{}); err != nil {
		return err
	}
	configurations := c.AdmissionregistrationV1().ValidatingWebhookConfigurations()
	configuration, err := configurations.Get(ctx, webhookName, metav1.GetOptions{})
	if err != nil {
		return err
	}
	for _, webhook := range configuration.Webhooks {
		webhook.ClientConfig.Service.Port = new(int32(c.webhookPort))
	}
	_, err = configurations.Update(ctx, configuration, metav1.UpdateOptions{})
	return err
}

func (c *cluster) writeKubeconfig(ctx context.Context) error {
	token, err := c.CoreV1().ServiceAccounts(systemNamespace).CreateToken(ctx, controllerName, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	config, err := clientcmd.LoadFromFile(c.Kubeconfig)
	if err != nil {
		return err
	}
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	return clientcmd.WriteToFile(*config, c.kubeconfig)
}

func (c *cluster) patchNode(ctx context.Context, name, patch string) error {
	_, err := c.CoreV1().Nodes().Patch(ctx, name, types.MergePatchType, []byte(patch), metav1.PatchOptions{})
	return err
}

// handOver removes what a controller that was killed has left, and the nodes that departed under it.
func (c *cluster) handOver(ctx context.Context, departed []machine) error {
	err := c.CoordinationV1().Leases(systemNamespace).Delete(ctx, healthprobe.DefaultLeaseName, metav1.DeleteOptions{})
	if err != nil && !apierrors.IsNotFound(err) {
		return err
	}
	services, err := c.services(ctx)
	return errors.Join(err,
		c.CoreV1().Pods(systemNamespace).DeleteCollection(ctx, *metav1.NewDeleteOptions(0), metav1.ListOptions{}),
		inParallel(departed, func(m machine) error { return c.CoreV1().Nodes().Delete(ctx, m.node, metav1.DeleteOptions{}) }),
		inParallel(services, func(service corev1.Service) error {
			if !servicehelpers.HasLBFinalizer(&service) {
				return nil
			}
			patch := fmt.Appendf(nil, `{"metadata":{"$deleteFromPrimitiveList/finalizers":[%q]}}`, servicehelpers.LoadBalancerCleanupFinalizer)
			_, err := c.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.StrategicMergePatchType, patch, metav1.PatchOptions{})
			return err
		}))
}

func (c *cluster) services(ctx context.Context) ([]corev1.Service, error) {
	list, err := c.CoreV1().Services(metav1.NamespaceDefault).List(ctx, metav1.ListOptions{})
	if err != nil {
		return nil, err
	}
	return slices.DeleteFunc(list.Items, func(s corev1.Service) bool { return s.Spec.Type != corev1.ServiceTypeLoadBalancer }), nil
}

var writeCounter = regexp.MustCompile(`^apiserver_request_total\{.*\bresource="([^"]+)".*\bverb="(?:POST|PUT|PATCH|APPLY|DELETE|DELETECOLLECTION)".*\} (\S+)\n`)

// writes returns the API server's own count of requests to write, leases aside.
func (c *cluster) writes(ctx context.Context) (int, error) {
	metrics, err := c.CoreV1().RESTClient().Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	if err != nil {
		return 0, err
	}
	total := 0.0
	for line := range strings.Lines(string(metrics)) {
		if match := writeCounter.FindStringSubmatch(line); match != nil && match[1] != "leases" {
			count, err := strconv.ParseFloat(match[2], 64)
			if err != nil {
				return 0, fmt.Errorf("the API server's metric %q: %w", line, err)
			}
			total += count
		}
	}
	if total == 0 {
		return 0, errors.New("the API server's metrics count no writes, not even the benchmark's own")
	}
	return int(total), nil
}

func inParallel[T any](items []T, do func(T) error) error {
	var group errgroup.Group
	group.SetLimit(4)
	for _, item := range items {
		group.Go(func() error { return do(item) })
	}
	return group.Wait()
}
