package bench

import (
	"context"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lameduck-lb/lameduck/e2e/internal/child"
)

const (
	// patience bounds every wait.
	patience = 15 * time.Minute
	zones    = 3
)

// world is one job's cluster and cloud account.
type world struct {
	*session
	job       job
	dir, logs string
	// resting tells the session that the job has begun its last wait.
	resting func()

	account account
	meter   *meter
	server  *httptest.Server
	cluster *cluster
	// machines are those that have had no signal, and departed the rest whose Node still exists.
	machines, departed []machine
	// controller is the one that runs, ours or upstream's.
	controller *child.Process
}

func (w *world) open(ctx context.Context) (err error) {
	if w.account, err = accounts[w.job.cloud](w.checkout); err != nil {
		return err
	}
	w.meter = &meter{account: w.account}
	w.server = httptest.NewServer(w.meter)
	if w.cluster, err = w.startCluster(ctx); err != nil {
		return err
	}
	address := nodeRange.Addr().Next().Next().Next()
	for i := range w.job.size.Nodes {
		address = address.Next()
		m := machine{node: fmt.Sprintf("node-%05d", i), address: address}
		if m.Machine, err = w.account.launch(m.node, address, i%zones); err != nil {
			return err
		}
		w.machines = append(w.machines, m)
	}
	w.log("creating the nodes")
	return inParallel(w.machines, func(m machine) error { return w.cluster.createNode(ctx, m) })
}

func (w *world) close() {
	if w.controller != nil {
		w.controller.Kill()
	}
	if w.cluster != nil {
		w.cluster.Stop()
	}
	if w.server != nil {
		w.server.Close()
	}
}

func (w *world) log(format string, args ...any) { w.session.log(w.job, format, args...) }

func (w *world) groupsPerNode() int {
	if w.account.traits().sharedPool {
		return 1
	}
	return w.job.size.Services
}

// takeMachines takes from the end, and so from every zone in turn.
func (w *world) takeMachines(count int) []machine {
	staying := len(w.machines) - count
	taken := w.machines[staying:]
	w.machines, w.departed = w.machines[:staying], append(w.departed, taken...)
	return taken
}

// start runs a controller whose environment holds nothing but the way into the
// simulator. Its calls have no latency at first.
func (w *world) start(name string, percent int, command func(cloudConfig string) *exec.Cmd) (err error) {
	access := w.account.limit(percent, w.server.URL)
	cloudConfig := filepath.Join(w.dir, "cloud.conf")
	if err := os.WriteFile(cloudConfig, []byte(access.CloudConfig), 0o600); err != nil {
		return err
	}
	cmd := command(cloudConfig)
	for key, value := range access.Env {
		cmd.Env = append(cmd.Env, key+"="+value)
	}
	w.meter.latency.Store(0)
	w.meter.reset()
	w.controller, err = child.Start(cmd, filepath.Join(w.logs, name+".log"))
	return err
}

// stop ends the controller, and leaves the cluster for the next one.
func (w *world) stop(ctx context.Context) error {
	w.controller.Kill()
	w.controller = nil
	departed := w.departed
	w.departed = nil
	return w.cluster.handOver(ctx, departed)
}

func (w *world) await(ctx context.Context, what string, done func() (bool, error)) error {
	return w.awaitEvery(ctx, 100*time.Millisecond, what, done)
}

// awaitEvery gives up if the controller ends.
func (w *world) awaitEvery(ctx context.Context, period time.Duration, what string, done func() (bool, error)) error {
	err := wait.PollUntilContextTimeout(ctx, period, patience, true, func(context.Context) (bool, error) {
		if err := w.controller.Err(); err != nil {
			return false, err
		}
		return done()
	})
	if err != nil {
		return fmt.Errorf("waiting for %s: %w", what, err)
	}
	return nil
}

// idle lets other jobs have the machine during a wait for the cloud's real rate
// limits or its slow operations, which takes minutes and little CPU.
func (w *world) idle(percent int, wait func() error) error {
	if percent == realLimits || w.job.cloud != timedCloud {
		w.machine.Unlock()
		defer w.machine.Lock()
	}
	return wait()
}
