package bench

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/child"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

const nobody = 65534

// agent is the real one for a single node. It holds the probe port itself, as
// where there is no kube-proxy.
type agent struct {
	*world
	node, home string
	process    *child.Process
}

// startAgent never runs it as root, so that it cannot touch this machine's nftables.
func (w *world) startAgent(ctx context.Context) (_ *agent, err error) {
	a := &agent{world: w, node: w.machines[0].node}
	if a.home, err = os.MkdirTemp("", "lameduck-bench-agent-"); err != nil {
		return nil, err
	}
	defer func() {
		if err != nil {
			a.stop()
		}
	}()
	program, kubeconfig := filepath.Join(a.home, "node-health-agent"), filepath.Join(a.home, "kubeconfig")
	if err := errors.Join(copyFile(filepath.Join(w.checkout, "bin", "node-health-agent"), program), copyFile(w.cluster.Kubeconfig, kubeconfig)); err != nil {
		return nil, err
	}
	cmd := exec.Command(program, "--kubeconfig="+kubeconfig, "--node-name="+a.node, "--lease-namespace="+systemNamespace,
		"--bind", fmt.Sprint("--kube-proxy-port=", w.cluster.probePort), fmt.Sprint("--port=", w.cluster.agentPort),
		"--notices=off", "--vip-probe-ports=off")
	cmd.Dir, cmd.Env = a.home, []string{}
	if os.Geteuid() == 0 {
		cmd.SysProcAttr = &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: nobody, Gid: nobody}}
		if err := errors.Join(os.Chown(program, nobody, nobody), os.Chown(kubeconfig, nobody, nobody), os.Chown(a.home, nobody, nobody)); err != nil {
			return nil, err
		}
	}
	if a.process, err = child.Start(cmd, filepath.Join(w.logs, "agent.log")); err != nil {
		return nil, err
	}
	return a, a.awaitServing(ctx)
}

func copyFile(from, to string) error {
	content, err := os.ReadFile(from)
	if err != nil {
		return err
	}
	return os.WriteFile(to, content, 0o700)
}

func (a *agent) stop() {
	if a.process != nil {
		a.process.Kill()
	}
	_ = os.RemoveAll(a.home) // It is a temporary folder.
}

// timeCordons repeats timeCordon until done is closed.
func (a *agent) timeCordons(ctx context.Context, done <-chan struct{}) ([]time.Duration, error) {
	const pause = 100 * time.Millisecond
	var times []time.Duration
	for {
		took, err := a.timeCordon(ctx)
		if err != nil {
			return nil, err
		}
		times = append(times, took)
		select {
		case <-done:
			return times, nil
		case <-time.After(pause):
		}
	}
}

// timeCordon returns the time from before a cordon is sent until the first 503, and undoes it.
func (a *agent) timeCordon(ctx context.Context) (time.Duration, error) {
	const probePeriod = 3 * time.Millisecond
	began := time.Now()
	cordoned := make(chan error, 1)
	go func() { cordoned <- a.cluster.patchNode(ctx, a.node, `{"spec":{"unschedulable":true}}`) }()
	err := a.awaitEvery(ctx, probePeriod, "a 503", func() (bool, error) { return a.probe(ctx) == http.StatusServiceUnavailable, a.process.Err() })
	took := time.Since(began)
	if err := errors.Join(err, <-cordoned); err != nil {
		return 0, err
	}
	if err := a.cluster.patchNode(ctx, a.node, `{"spec":{"unschedulable":false}}`); err != nil {
		return 0, err
	}
	return took, a.awaitServing(ctx)
}

// awaitServing also waits for the verdict to go, or the agent would obey it
// again at the next cordon with no word from the controller.
func (a *agent) awaitServing(ctx context.Context) error {
	return a.await(ctx, a.node+" to be in service", func() (bool, error) {
		node, err := a.cluster.CoreV1().Nodes().Get(ctx, a.node, metav1.GetOptions{})
		if err != nil {
			return false, err
		}
		_, judged := node.Annotations[healthprobe.VerdictAnnotation]
		return !judged && a.probe(ctx) == http.StatusOK, a.process.Err()
	})
}

// probe returns zero if there is no answer.
func (a *agent) probe(ctx context.Context) int {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("http://127.0.0.1:%d%s", a.cluster.probePort, healthprobe.DefaultPath), nil)
	if err != nil {
		return 0
	}
	response, err := (&http.Client{Timeout: time.Second}).Do(request)
	if err != nil {
		return 0
	}
	response.Body.Close()
	return response.StatusCode
}
