package lab

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"os"
	"os/exec"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"

	"github.com/lameduck-lb/lameduck/e2e/internal/child"
	"github.com/lameduck-lb/lameduck/e2e/internal/controlplane"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const (
	// neighbourName starts with the lab's own, to catch a match by prefix.
	neighbourName = clusterName + "-2"
	neighbourNode = "neighbour1"
)

// neighbourAddress is one that no node of the lab can get.
var neighbourAddress = nodeNumber(maxNodes + 1).address()

// Neighbour is a second cluster in the lab's cloud account and network: an API
// server, a controller, and one Node whose machine answers nothing.
type Neighbour struct {
	// Kube is an administrator's client.
	Kube kubernetes.Interface
	// Process takes the whole cluster with it when it is killed.
	Process *child.Process
}

type neighbourOrders struct {
	Program string
	Flags   []string
	Access  sim.Access
}

func (d stateDir) neighbour(names ...string) string {
	return filepath.Join(d.path(neighbourRole), filepath.Join(names...))
}

// StartNeighbour gives the second cluster's controller the flags. It works once in a lab's life.
func (l *Lab) StartNeighbour(ctx context.Context, flags ...string) (*Neighbour, error) {
	orders, err := json.Marshal(neighbourOrders{Program: filepath.Join(l.Checkout.bin(), "cloud-controller-manager"), Flags: flags, Access: l.facts.Access})
	if err = errors.Join(err, os.Mkdir(l.dir().neighbour(), 0o700)); err != nil {
		return nil, err
	}
	cmd := l.Command(ctx, Inside, l.Checkout.Program(), neighbourRole, l.Options.Name)
	cmd.Stdin = bytes.NewReader(orders)
	n := &Neighbour{}
	if n.Process, err = child.Start(cmd, l.dir().log(neighbourRole)); err != nil {
		return nil, err
	}
	if err := l.furnishNeighbour(ctx, n); err != nil {
		n.Process.Kill()
		return nil, err
	}
	return n, nil
}

func (l *Lab) furnishNeighbour(ctx context.Context, n *Neighbour) error {
	// The cloud config is written once the API server is ready.
	err := await(ctx, "the second cluster", func(context.Context) (bool, error) {
		_, err := os.Stat(l.dir().neighbour("cloud.conf"))
		return err == nil, n.Process.Err()
	})
	if err != nil {
		return err
	}
	if n.Kube, err = l.clientFor(l.dir().neighbour("kubeconfig")); err != nil {
		return err
	}
	machine, err := call[sim.Machine](ctx, l, "LaunchNeighbour", struct{}{})
	if err != nil {
		return err
	}
	_, err = n.Kube.CoreV1().Nodes().Create(ctx, &corev1.Node{
		ObjectMeta: metav1.ObjectMeta{Name: neighbourNode, Labels: map[string]string{corev1.LabelTopologyZone: machine.Zone}},
		Spec:       corev1.NodeSpec{ProviderID: machine.ProviderID},
		Status: corev1.NodeStatus{
			Addresses:  []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: neighbourAddress.String()}},
			Conditions: []corev1.NodeCondition{{Type: corev1.NodeReady, Status: corev1.ConditionTrue}},
		},
	}, metav1.CreateOptions{})
	return err
}

func (m *machines) LaunchNeighbour(_ struct{}, machine *sim.Machine) error {
	*machine = m.cloud.Launch(neighbourNode, neighbourAddress)
	return nil
}

// runNeighbour reads its orders from standard input.
func runNeighbour(ctx context.Context, r record) error {
	var orders neighbourOrders
	if err := json.NewDecoder(os.Stdin).Decode(&orders); err != nil {
		return err
	}
	plane, err := controlplane.Start(ctx, controlplane.Options{Tools: r.Tools, Dir: r.dir().neighbour()})
	if err != nil {
		return err
	}
	defer plane.Stop()
	config := r.dir().neighbour("cloud.conf")
	if err := os.WriteFile(config, []byte(orders.Access.CloudConfig), 0o600); err != nil {
		return err
	}
	cmd := exec.Command(orders.Program, append(orders.Flags, "--kubeconfig="+plane.Kubeconfig, "--cloud-provider="+r.Options.Cloud,
		"--cloud-config="+config, "--cluster-name="+neighbourName, "--leader-elect=false", "--secure-port=0")...)
	for key, value := range orders.Access.Env {
		cmd.Env = append(cmd.Env, key+"="+value)
	}
	controller, err := child.Start(cmd, r.dir().log(neighbourRole+"-controller"))
	if err != nil {
		return err
	}
	select {
	case <-ctx.Done():
	case <-controller.Done():
	}
	return controller.Err()
}
