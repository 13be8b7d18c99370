package lab

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lameduck-lb/lameduck/e2e/internal/cgroup"
	"github.com/lameduck-lb/lameduck/e2e/internal/child"
	"github.com/lameduck-lb/lameduck/e2e/internal/clouds"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
	"github.com/lameduck-lb/lameduck/healthprobe"
)

const (
	clusterName = "lab"
	bootTimeout = 3 * time.Minute
	systemPath  = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

	cloudCgroup        = "cloud"
	controlPlaneCgroup = "control-plane"
)

// CPU weights. The lab outweighs other work on the machine, and within it the
// instruments outweigh the cluster, so that a lost request is a real one.
const (
	labWeight        = 32
	instrumentWeight = 16
	nodeWeight       = 2
)

var cgroupWeights = map[string]int{
	cloudCgroup: instrumentWeight, string(Client): instrumentWeight,
	controlPlaneCgroup: nodeWeight, string(Inside): 1,
}

func setVariables(variables map[string]string) error {
	for key, value := range variables {
		if err := os.Setenv(key, value); err != nil {
			return err
		}
	}
	return nil
}

func weightWhile(yielding bool) int {
	if yielding {
		return 1
	}
	return labWeight
}

// Yield has the lab leave the CPU to labs that are counting losses, or claim its share again.
func (l *Lab) Yield(yielding bool) error { return l.Cgroups.SetWeight(weightWhile(yielding)) }

// Up boots a lab, and leaves nothing behind if it fails. The lab dies with
// this process unless it is detached.
func Up(ctx context.Context, checkout Checkout, options Options, progress io.Writer) (*Lab, error) {
	if err := options.Validate(); err != nil {
		return nil, err
	}
	if err := Sweep(); err != nil {
		return nil, err
	}
	cache, err := tools.Ensure(ctx, progress)
	if err != nil {
		return nil, err
	}
	schema, err := findSchema(checkout, options.Cloud)
	if err != nil {
		return nil, err
	}
	cgroups, err := cgroup.Plan(prefix + options.Name)
	if err != nil {
		return nil, err
	}
	l := &Lab{record: record{Options: options, Tools: cache, Cgroups: cgroups, Schema: schema}, Checkout: checkout}
	if err := os.MkdirAll(string(l.dir()), 0o700); err != nil {
		return nil, err
	}
	lock, err := l.dir().tryLock()
	if err != nil {
		return nil, fmt.Errorf(`a lab called %q is already up: remove it with "lab down", or give another --name`, options.Name)
	}
	err = l.boot(ctx, lock, progress)
	lock.Close()
	if err != nil {
		return nil, errors.Join(err, l.Down())
	}
	return l, nil
}

func findSchema(checkout Checkout, cloud string) (string, error) {
	kind, err := clouds.Named(cloud)
	if err != nil || kind.FindSchema == nil {
		return "", err
	}
	return kind.FindSchema(string(checkout))
}

// Detach lets the lab outlive the process that started it.
func (l *Lab) Detach() error {
	_, err := l.lifeline.Write([]byte{0})
	return err
}

// Down removes the lab.
func (l *Lab) Down() error {
	if l.lifeline != nil {
		l.lifeline.Close()
	}
	if l.supervisor != nil {
		l.supervisor.Close()
	}
	return Down(l.Options.Name)
}

func (l *Lab) boot(ctx context.Context, lock *os.File, progress io.Writer) error {
	began := time.Now()
	step := func(text string) { fmt.Fprintf(progress, "%5.1fs  %s\n", time.Since(began).Seconds(), text) }
	if err := l.prepare(ctx); err != nil {
		return err
	}
	step(fmt.Sprintf("Starting the control plane and the balancers of --cloud %s", l.Options.Cloud))
	if err := l.startSupervisor(ctx, lock); err != nil {
		return err
	}
	step(fmt.Sprintf("Booting %d nodes", l.Options.Nodes))
	if _, err := l.AddNodes(ctx, l.Options.Nodes); err != nil {
		return err
	}
	if !l.Options.Stock {
		step("Installing the chart")
		if err := l.installChart(ctx); err != nil {
			return err
		}
	}
	// No pod can be made before its service account.
	if err := await(ctx, "the default service account", func(ctx context.Context) (bool, error) {
		_, err := l.Kube.CoreV1().ServiceAccounts(metav1.NamespaceDefault).Get(ctx, "default", metav1.GetOptions{})
		return err == nil, nil
	}); err != nil {
		return err
	}
	step(fmt.Sprintf("Lab %q is up", l.Options.Name))
	return nil
}

func (l *Lab) prepare(ctx context.Context) error {
	dir := l.dir()
	if err := errors.Join(writeJSON(dir.recordFile(), l.record), os.MkdirAll(dir.logs(), 0o755), os.MkdirAll(dir.images(), 0o755)); err != nil {
		return err
	}
	if l.Options.Disk == "" {
		if err := l.disk().Make(ctx, l.Checkout, l.Options, l.Tools); err != nil {
			return err
		}
	}
	if err := l.Cgroups.Create(weightWhile(l.Options.Yielding)); err != nil {
		return err
	}
	err := l.Cgroups.Delegate()
	for name, weight := range cgroupWeights {
		err = errors.Join(err, l.Cgroups.Child(name).Create(weight))
	}
	return err
}

func (l *Lab) startSupervisor(ctx context.Context, lock *os.File) error {
	log := l.dir().log(supervisorRole)
	output, err := child.OpenLog(log)
	if err != nil {
		return err
	}
	defer output.Close()
	lifeline, ours, err := os.Pipe()
	if err != nil {
		return err
	}
	defer lifeline.Close()
	l.lifeline = ours

	cmd := exec.Command(l.Checkout.Program(), supervisorRole, l.Options.Name)
	// Nothing is inherited, least of all a real cloud's credentials.
	cmd.Env = []string{"PATH=" + systemPath, "HOME=" + l.dir().path("home")}
	cmd.Dir, cmd.Stdout, cmd.Stderr, cmd.ExtraFiles = "/", output, output, []*os.File{lock, lifeline}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true, Cloneflags: syscall.CLONE_NEWPID | syscall.CLONE_NEWNET | syscall.CLONE_NEWNS}
	if err := withLaxTimers(cmd.Start); err != nil {
		return fmt.Errorf("making the lab's namespaces, which a container allows only if privileged: %w", err)
	}
	lock.Close() // From here on the lock says whether the supervisor lives.
	ended := make(chan error, 1)
	go func() { ended <- cmd.Wait() }()
	return await(ctx, "the control plane", func(ctx context.Context) (bool, error) {
		select {
		case err := <-ended:
			return false, fmt.Errorf("the supervisor ended: %w\n%s", err, child.Tail(log))
		default:
			return l.connect(ctx) == nil, nil
		}
	})
}

// AddNodes boots more nodes, and returns their names once they can serve.
func (l *Lab) AddNodes(ctx context.Context, count int) ([]string, error) {
	numbers, names := make([]nodeNumber, count), make([]string, count)
	for i := range numbers {
		var err error
		if numbers[i], err = call[nodeNumber](ctx, l, "Launch", false); err != nil {
			return nil, err
		}
	}
	for i, n := range numbers {
		names[i] = n.name()
		if err := await(ctx, n.name(), func(ctx context.Context) (bool, error) {
			return l.canServe(ctx, n), l.order(ctx, "Check", n.name())
		}); err != nil {
			if ctx.Err() == nil {
				logs := filepath.Join(l.dir().logs(), n.name())
				err = fmt.Errorf("%w\n%s\n%s", err, child.Tail(logs+"/kubelet.log"), child.Tail(logs+"/kube-proxy.log"))
			}
			return nil, err
		}
	}
	return names, nil
}

func (l *Lab) canServe(ctx context.Context, n nodeNumber) bool {
	node, err := l.Kube.CoreV1().Nodes().Get(ctx, n.name(), metav1.GetOptions{})
	if err != nil || healthprobe.Condition(node, corev1.NodeReady).Status != corev1.ConditionTrue || len(node.Spec.Taints) > 0 {
		return false
	}
	return l.Probe(n.name(), healthprobe.DefaultPort) == http.StatusOK
}

func await(ctx context.Context, what string, done wait.ConditionWithContextFunc) error {
	if err := wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, bootTimeout, true, done); err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}
