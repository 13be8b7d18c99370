// Package integration runs the controller's binary, under the chart's RBAC,
// against a real API server and the simulated cloud. It needs no root.
package integration

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/lameduck-lb/lameduck/e2e/internal/controlplane"
	"github.com/lameduck-lb/lameduck/e2e/internal/loopback"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

const (
	clusterName     = "integration"
	systemNamespace = "lameduck-system"
	webhookName     = "lameduck-webhook"
	chart           = "../../charts/lameduck"
)

// The tests share one API server, and so run one at a time.
var (
	programs             tools.Tools
	plane                *controlplane.ControlPlane
	admin                kubernetes.Interface
	controllerBinary     string
	controllerKubeconfig string
	webhookPort          int
)

func TestMain(m *testing.M) {
	if err := setUpAndRun(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func setUpAndRun(m *testing.M) error {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "lameduck-integration-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)

	controllerBinary = filepath.Join(dir, "cloud-controller-manager")
	if out, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", controllerBinary, "../../cmd/cloud-controller-manager").CombinedOutput(); err != nil {
		return fmt.Errorf("go build: %w\n%s", err, out)
	}
	if programs, err = tools.Ensure(ctx, os.Stderr, tools.Etcd, tools.KubeAPIServer, tools.Helm); err != nil {
		return err
	}
	if plane, err = controlplane.Start(ctx, controlplane.Options{Tools: programs, Dir: dir}); err != nil {
		return err
	}
	defer plane.Stop()
	config := rest.CopyConfig(plane.Config)
	config.QPS = -1
	admin = kubernetes.NewForConfigOrDie(config)

	if out, err := helm("install", "lameduck", chart, "--create-namespace", "--set", "cloudProvider=aws,clusterName="+clusterName); err != nil {
		return fmt.Errorf("helm install: %w\n%s", err, out)
	}
	if webhookPort, err = loopback.ReservePort(); err != nil {
		return err
	}
	if err := routeWebhooksToLoopback(ctx); err != nil {
		return err
	}
	controllerKubeconfig = filepath.Join(dir, "controller.conf")
	if err := writeKubeconfig(ctx, "lameduck-controller", controllerKubeconfig); err != nil {
		return err
	}
	m.Run()
	return nil
}

// routeWebhooksToLoopback stands in for the pod network, and for the controller
// manager that would make the hold pods' account.
func routeWebhooksToLoopback(ctx context.Context) error {
	_, serviceErr := admin.CoreV1().Services(systemNamespace).Patch(ctx, webhookName, types.MergePatchType,
		[]byte(`{"spec":{"type":"ExternalName","externalName":"127.0.0.1"}}`), metav1.PatchOptions{})
	ports := func(webhooks int) []byte {
		operations := make([]string, webhooks)
		for i := range operations {
			operations[i] = fmt.Sprintf(`{"op":"add","path":"/webhooks/%d/clientConfig/service/port","value":%d}`, i, webhookPort)
		}
		return []byte("[" + strings.Join(operations, ",") + "]")
	}
	registration := admin.AdmissionregistrationV1()
	_, validatingErr := registration.ValidatingWebhookConfigurations().Patch(ctx, webhookName, types.JSONPatchType, ports(3), metav1.PatchOptions{})
	_, mutatingErr := registration.MutatingWebhookConfigurations().Patch(ctx, webhookName, types.JSONPatchType, ports(1), metav1.PatchOptions{})
	_, accountErr := admin.CoreV1().ServiceAccounts(systemNamespace).Create(ctx, &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "default"}}, metav1.CreateOptions{})
	return errors.Join(serviceErr, validatingErr, mutatingErr, accountErr)
}

func helm(args ...string) (string, error) {
	out, err := exec.Command(programs.Path(tools.Helm), append(args, "--kubeconfig", plane.Kubeconfig, "--namespace", systemNamespace)...).CombinedOutput()
	return string(out), err
}

func writeKubeconfig(ctx context.Context, serviceAccount, path string) error {
	token, err := admin.CoreV1().ServiceAccounts(systemNamespace).CreateToken(ctx, serviceAccount, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		return err
	}
	config, err := clientcmd.LoadFromFile(plane.Kubeconfig)
	if err != nil {
		return err
	}
	for name := range config.AuthInfos {
		config.AuthInfos[name] = &clientcmdapi.AuthInfo{Token: token.Status.Token}
	}
	return clientcmd.WriteToFile(*config, path)
}
