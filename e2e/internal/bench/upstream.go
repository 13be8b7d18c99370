package bench

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"

	"k8s.io/client-go/tools/clientcmd"

	"github.com/lameduck-lb/lameduck/e2e/internal/clouds"
	"github.com/lameduck-lb/lameduck/e2e/internal/stock"
)

// UpstreamCommand is the lab's hidden command that calls RunUpstream.
const UpstreamCommand = "bench-upstream"

// upstreamDefaultWorkers is its --concurrent-service-syncs.
const upstreamDefaultWorkers = 1

type upstreamSettings struct {
	Cloud, CloudConfig, Kubeconfig string
	ProbePort                      int32
	Services                       int
	// Dir gets a file named after the count of workers once they are warm.
	Dir string
}

func (s upstreamSettings) warmFile(workers int) string {
	return filepath.Join(s.Dir, "warm-"+strconv.Itoa(workers))
}

// RunUpstream runs the upstream controller anew for each count of workers on its standard input.
func RunUpstream(ctx context.Context, settingsJSON string) error {
	var s upstreamSettings
	if err := json.Unmarshal([]byte(settingsJSON), &s); err != nil {
		return err
	}
	cloud, cloudErr := clouds.Named(s.Cloud)
	cloudConfig, fileErr := os.Open(s.CloudConfig)
	api, apiErr := clientcmd.BuildConfigFromFlags("", s.Kubeconfig)
	if err := errors.Join(cloudErr, fileErr, apiErr); err != nil {
		return err
	}
	defer cloudConfig.Close()
	provider, err := cloud.Provide(ctx, cloudConfig, clusterName)
	if err != nil {
		return err
	}
	controller, err := stock.NewWarm(api, provider, clusterName, s.ProbePort)
	if err != nil {
		return err
	}
	for {
		var workers int
		if _, err := fmt.Scanln(&workers); err != nil {
			return fmt.Errorf("reading a count of workers: %w", err)
		}
		if err := controller.Restart(ctx, workers, s.Services); err != nil {
			return err
		}
		if err := os.WriteFile(s.warmFile(workers), nil, 0o600); err != nil {
			return err
		}
	}
}

// upstream is that process.
type upstream struct {
	*world
	settings upstreamSettings
	orders   *os.File
	percent  int
}

func (w *world) startUpstream(percent int) (*upstream, error) {
	dir, err := os.MkdirTemp(w.dir, "upstream-")
	if err != nil {
		return nil, err
	}
	stdin, orders, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer stdin.Close()
	u := &upstream{world: w, orders: orders, percent: percent, settings: upstreamSettings{
		Cloud: w.job.cloud, Kubeconfig: w.cluster.Kubeconfig, ProbePort: int32(w.cluster.probePort), Services: w.job.size.Services, Dir: dir,
	}}
	return u, w.start("upstream", percent, func(cloudConfig string) *exec.Cmd {
		u.settings.CloudConfig = cloudConfig
		settings, _ := json.Marshal(u.settings) // Strings and numbers always encode.
		cmd := exec.Command(filepath.Join(w.checkout, "bin", "lab"), UpstreamCommand, string(settings))
		cmd.Stdin = stdin
		return cmd
	})
}

// time warms the controller with so many workers, and has it remove nodes.
func (u *upstream) time(ctx context.Context, workers, removals int) ([]Departure, error) {
	who := fmt.Sprintf("upstream (workers: %d)", workers)
	u.log("warming %s", who)
	if _, err := fmt.Fprintln(u.orders, workers); err != nil {
		return nil, err
	}
	if err := u.idle(u.percent, func() error {
		return u.await(ctx, who+" to be warm", func() (bool, error) {
			_, err := os.Stat(u.settings.warmFile(workers))
			return err == nil && u.meter.noneFor(refill, callKind.reads), nil
		})
	}); err != nil {
		return nil, err
	}
	u.meter.latency.Store(int64(u.Latency))
	return u.remove(ctx, who, removals)
}
