package lab

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/e2e/internal/child"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

const (
	release = "lameduck"
	// Namespace is where the chart is installed.
	Namespace = "lameduck-system"
)

type chartValues struct {
	CloudProvider string `json:"cloudProvider"`
	ClusterName   string `json:"clusterName"`
	CloudConfig   string `json:"cloudConfig,omitempty"`
	DrainOnly     struct {
		ProbeReaction string `json:"probeReaction"`
	} `json:"drainOnly,omitzero"`
	Image struct {
		Repository string            `json:"repository"`
		Tag        string            `json:"tag"`
		PullPolicy corev1.PullPolicy `json:"pullPolicy"`
	} `json:"image"`
	Controller struct {
		Env []corev1.EnvVar `json:"env,omitempty"`
	} `json:"controller"`
	Agent struct {
		MetadataEndpoint string `json:"metadataEndpoint"`
	} `json:"agent"`
}

func (l *Lab) installChart(ctx context.Context) error {
	access := l.facts.Access
	values := chartValues{CloudProvider: l.Options.Cloud, ClusterName: clusterName, CloudConfig: access.CloudConfig}
	repository, tag, err := l.Options.productImage()
	if err != nil {
		return err
	}
	values.Image.Repository, values.Image.Tag, values.Image.PullPolicy = repository, tag, corev1.PullNever
	values.Agent.MetadataEndpoint = "http://" + metadataAddress.String()
	if access.ProbeReaction > 0 {
		values.DrainOnly.ProbeReaction = access.ProbeReaction.String()
	}
	for _, key := range slices.Sorted(maps.Keys(access.Env)) {
		values.Controller.Env = append(values.Controller.Env, corev1.EnvVar{Name: key, Value: access.Env[key]})
	}
	if err := writeJSON(l.dir().chartValues(), values); err != nil {
		return err
	}
	return l.Upgrade(ctx)
}

// Upgrade gives the release the values that the lab booted with, and then set,
// as for helm's --set. It waits for the pods.
func (l *Lab) Upgrade(ctx context.Context, set ...string) error {
	install := []string{tools.Helm, "upgrade", "--install", release, cmp.Or(l.Options.Chart, l.Checkout.chart()), "--namespace=" + Namespace,
		"--create-namespace", "--values=" + l.dir().chartValues(), "--wait", "--timeout=" + bootTimeout.String()}
	for _, value := range slices.Concat(l.Options.Set, set) {
		install = append(install, "--set="+value)
	}
	// Helm would wait out its whole timeout for a pod that can never start.
	installing, stop := context.WithCancelCause(ctx)
	defer stop(nil)
	// A look that the end of the install cuts short is no news.
	go wait.UntilWithContext(klog.NewContext(installing, klog.Logger{}), func(ctx context.Context) {
		if err := l.findHopelessPod(ctx); err != nil {
			stop(err)
		}
	}, time.Second)
	if output, err := l.Command(installing, Inside, install...).CombinedOutput(); err != nil {
		return fmt.Errorf("installing the chart: %w\n%s%s", cmp.Or(context.Cause(installing), err), output, l.Diagnosis(ctx))
	}
	return nil
}

// Uninstall runs "helm uninstall", and returns all that it printed.
func (l *Lab) Uninstall(ctx context.Context) (string, error) {
	output, err := l.Command(ctx, Inside, tools.Helm, "uninstall", release, "--namespace="+Namespace, "--timeout="+bootTimeout.String()).CombinedOutput()
	return string(output), err
}

func (l *Lab) findHopelessPod(ctx context.Context) error {
	pods, _ := l.Kube.CoreV1().Pods(Namespace).List(ctx, metav1.ListOptions{}) // On an error the list is empty.
	for _, pod := range pods.Items {
		for _, container := range pod.Status.ContainerStatuses {
			if container.RestartCount >= 2 {
				return fmt.Errorf("pod %s keeps crashing", pod.Name)
			}
			if waiting := container.State.Waiting; waiting != nil && waiting.Reason == "ErrImageNeverPull" {
				return fmt.Errorf("pod %s needs the image %s, which the lab does not have", pod.Name, container.Image)
			}
		}
	}
	return nil
}

// Diagnosis returns the state of the pods and the end of the controllers' and
// agents' logs, to explain a failure.
func (l *Lab) Diagnosis(ctx context.Context) string {
	// What kubectl says when it fails is as much use here as its output.
	pods, _ := l.Command(ctx, Inside, tools.Kubectl, "get", "pods", "--all-namespaces", "--output=wide").CombinedOutput()
	if l.Options.runsStockController() {
		return string(pods) + child.Tail(l.dir().log(stockRole))
	} else if l.Options.Stock {
		return string(pods)
	}
	logs, _ := l.Command(ctx, Inside, tools.Kubectl, "logs", "--namespace="+Namespace, "--selector=app.kubernetes.io/name="+release,
		"--prefix", "--tail=15", "--ignore-errors", "--request-timeout=5s").CombinedOutput()
	return string(pods) + string(logs)
}
