package bench

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

// quiet is how long something must not happen to count as over.
const quiet = 3 * time.Second

// startController runs the real program with the chart's arguments and rights.
func (w *world) startController(percent int) error {
	c := w.cluster
	w.log("starting Lameduck, with profiles at https://127.0.0.1:%d/debug/pprof/", c.debugPort)
	return w.start("lameduck", percent, func(cloudConfig string) *exec.Cmd {
		cmd := exec.Command(filepath.Join(w.checkout, "bin", "cloud-controller-manager"), slices.Concat(c.container.Args, w.account.traits().arguments, []string{
			"--kubeconfig=" + c.kubeconfig, "--cloud-config=" + cloudConfig, fmt.Sprint("--webhook-address=127.0.0.1:", c.webhookPort),
			"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", c.debugPort), "--authorization-always-allow-paths=/debug/pprof/*,/metrics",
		})...)
		for _, variable := range c.container.Env {
			if variable.ValueFrom == nil {
				cmd.Env = append(cmd.Env, variable.Name+"="+variable.Value)
			}
		}
		return cmd
	})
}

// build has the controller make every balancer. If the job is timed, a node is
// cordoned again and again meanwhile, and build returns the times until its 503.
func (w *world) build(ctx context.Context) (refusals []time.Duration, err error) {
	count := w.job.size.Services
	createAll := func() error {
		w.log("creating the Services")
		for i := range count {
			if err := w.cluster.createService(ctx, i, w.machines); err != nil {
				return err
			}
		}
		return nil
	}
	if !w.job.timed {
		if err := createAll(); err != nil {
			return nil, err
		}
		return nil, w.settle(ctx, count)
	}

	// One more Service comes first, so that the node has a balancer to leave from the start.
	if err := w.cluster.createService(ctx, count, w.machines); err != nil {
		return nil, err
	}
	if err := w.awaitReady(ctx, 1); err != nil {
		return nil, err
	}
	agent, err := w.startAgent(ctx)
	if err != nil {
		return nil, err
	}
	defer agent.stop()
	// The floor holds the first cordon until the controller has seen enough healthy targets.
	if _, err := agent.timeCordon(ctx); err != nil {
		return nil, err
	}
	w.meter.latency.Store(int64(w.Latency))
	built := make(chan struct{})
	var both errgroup.Group
	both.Go(func() (err error) {
		refusals, err = agent.timeCordons(ctx, built)
		return err
	})
	if err = createAll(); err == nil {
		err = w.awaitReady(ctx, count+1)
	}
	close(built)
	w.meter.latency.Store(0)
	if err := errors.Join(err, both.Wait()); err != nil {
		return nil, err
	}
	w.log("%d cordons got their 503 in %s at the median and %s at p99", len(refusals), milliseconds(percentile(refusals, 50)), milliseconds(percentile(refusals, 99)))
	if err := w.cluster.CoreV1().Services(metav1.NamespaceDefault).Delete(ctx, serviceName(count), metav1.DeleteOptions{}); err != nil {
		return nil, err
	}
	return refusals, w.settle(ctx, count)
}

// awaitReady waits until there are just so many Services, all of them ready.
func (w *world) awaitReady(ctx context.Context, count int) error {
	return w.awaitEvery(ctx, time.Second, "the Services to be ready", func() (bool, error) {
		services, err := w.cluster.services(ctx)
		return len(services) == count && !slices.ContainsFunc(services, func(s corev1.Service) bool {
			return !meta.IsStatusConditionTrue(s.Status.Conditions, "LoadBalancerReady")
		}), err
	})
}

// settle waits until every node is a healthy target of every Service, and nothing more is written.
func (w *world) settle(ctx context.Context, services int) error {
	if err := w.awaitReady(ctx, services); err != nil {
		return err
	}
	if err := w.awaitTargets(ctx); err != nil {
		return err
	}
	before := -1
	return w.awaitEvery(ctx, quiet, "the writes to end", func() (bool, error) {
		writes, err := w.cluster.writes(ctx)
		done := writes == before && w.meter.noneFor(quiet, callKind.writes)
		before = writes
		return done, err
	})
}

func (w *world) awaitTargets(ctx context.Context) error {
	return w.awaitEvery(ctx, 2*time.Second, "every target to be healthy", func() (bool, error) {
		counts := w.account.targets()
		return counts[sim.Healthy] == len(w.machines)*w.job.size.Services && counts[sim.Pending]+counts[sim.Unhealthy]+counts[sim.Draining] == 0, nil
	})
}

// awaitWarm waits until a restarted controller has read every balancer.
func (w *world) awaitWarm(ctx context.Context) error {
	return w.awaitEvery(ctx, time.Second, "every balancer to be read", func() (bool, error) {
		read := map[string]bool{}
		for _, c := range w.meter.log() {
			if c.kind == healthRead {
				read[c.group] = true
			}
		}
		if len(read) < w.groupsPerNode() || !w.meter.noneFor(quiet, func(k callKind) bool { return k == otherRead }) {
			return false, nil
		}
		return w.queuesAreEmpty(ctx)
	})
}

var queueGauge = regexp.MustCompile(`(?m)^workqueue_(?:depth|unfinished_work_seconds)\{.*\} (\S+)$`)

// queuesAreEmpty asks the controller's metrics, since its workers may be waiting for their budget.
func (w *world) queuesAreEmpty(ctx context.Context) (bool, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d/metrics", w.cluster.debugPort), nil)
	if err != nil {
		return false, err
	}
	// The controller makes up its certificate, and keeps it in memory.
	transport := &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}
	response, err := transport.RoundTrip(request)
	if err != nil {
		return false, err
	}
	defer response.Body.Close()
	metrics, err := io.ReadAll(response.Body)
	gauges := queueGauge.FindAllSubmatch(metrics, -1)
	if err == nil && gauges == nil {
		err = fmt.Errorf("the controller's metrics (%s) show no queue", response.Status)
	}
	return !slices.ContainsFunc(gauges, func(gauge [][]byte) bool {
		value, err := strconv.ParseFloat(string(gauge[1]), 64)
		// A routine read may be under way at any time.
		return err != nil || value >= 1
	}), err
}

// usage is what a process has cost since it started.
type usage struct {
	cpu time.Duration
	// peakMiB is the most that was ever resident.
	peakMiB float64
}

func usageOf(pid int) (usage, error) {
	const tick = 10 * time.Millisecond
	stat, statErr := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	status, statusErr := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid))
	if err := errors.Join(statErr, statusErr); err != nil {
		return usage{}, err
	}
	var user, system, peakKiB int
	// After the program's name, the 12th and 13th fields are its ticks.
	_, afterName, _ := strings.Cut(string(stat), ") ")
	_, statErr = fmt.Sscan(strings.Join(strings.Fields(afterName)[11:13], " "), &user, &system)
	_, peak, _ := strings.Cut(string(status), "VmHWM:")
	_, statusErr = fmt.Sscan(peak, &peakKiB)
	if err := errors.Join(statErr, statusErr); err != nil {
		return usage{}, fmt.Errorf("reading the controller's usage from /proc: %w", err)
	}
	return usage{cpu: time.Duration(user+system) * tick, peakMiB: float64(peakKiB) / 1024}, nil
}
