//go:build linux

package agent_test

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

// startBinary runs the real program with the chart's flags, on the cloud that it polls most often.
func (r *rig) startBinary() *rig {
	dir := r.t.TempDir()
	binary, kubeconfig := filepath.Join(dir, "agent"), filepath.Join(dir, "kubeconfig")
	if output, err := exec.Command("go", "build", "-ldflags=-s -w", "-o", binary, "../../cmd/node-health-agent").CombinedOutput(); err != nil {
		r.t.Fatalf("%v: %s", err, output)
	}
	testnet.Must(r.t, os.WriteFile(kubeconfig, fmt.Appendf(nil,
		`{"apiVersion":"v1","kind":"Config","current-context":"a","clusters":[{"name":"a","cluster":{"server":%q}}],"contexts":[{"name":"a","context":{"cluster":"a"}}]}`,
		r.apiURL), 0o600))
	r.program = []string{binary, "--node-name=node1", "--lease-namespace=lameduck-system", "--relay-configmap=relay", "--check-pod-network",
		"--notices=azure", "--metadata-endpoint=http://" + metadataAddress, "--kubeconfig=" + kubeconfig}
	return r.start()
}

// usage returns the agent's time on a CPU so far, and its resident memory in MiB.
func (r *rig) usage() (cpu time.Duration, resident float64) {
	threads, err := filepath.Glob(fmt.Sprintf("/proc/%d/task/*/schedstat", r.agent.Pid))
	testnet.Must(r.t, err)
	read := func(path, after string) (number int64) {
		text, err := os.ReadFile(path)
		testnet.Must(r.t, err)
		_, rest, _ := strings.Cut(string(text), after)
		_, err = fmt.Sscan(rest, &number)
		testnet.Must(r.t, err)
		return number
	}
	for _, thread := range threads {
		cpu += time.Duration(read(thread, ""))
	}
	return cpu, float64(read(fmt.Sprintf("/proc/%d/status", r.agent.Pid), "VmRSS:")) / 1024
}

func reportWithin(b *testing.B, value, limit float64, unit string) {
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(value, unit)
	if value > limit {
		b.Errorf("%.2f %s is over %v", value, unit, limit)
	}
}

// BenchmarkRootAtRest takes a second for each iteration.
func BenchmarkRootAtRest(b *testing.B) {
	for _, mode := range []string{"serving", "relaying"} {
		b.Run(mode, func(b *testing.B) {
			r := newRig(b)
			if mode == "relaying" {
				r.relaying()
			}
			r.startBinary().expect(patience, healthz, passes)
			before, _ := r.usage()
			for b.Loop() {
				time.Sleep(time.Second)
			}
			after, resident := r.usage()
			reportWithin(b, 100*(after-before).Seconds()/b.Elapsed().Seconds(), 1, "%core")
			reportWithin(b, resident, 30, "MiB")
		})
	}
}

// BenchmarkRootThousandProbesASecond sends one relayed probe for each iteration, each
// on a new connection. It times them from when they were due, so that no stall is hidden.
func BenchmarkRootThousandProbesASecond(b *testing.B) {
	const senders = 8
	r := newRig(b).relaying().startBinary()
	r.expectRelayed(healthz, passes)
	due, took := make(chan time.Time, 1000), make([][]time.Duration, senders)
	var group errgroup.Group
	for i := range senders {
		group.Go(func() error {
			return r.balancer.Do(func() error {
				for at := range due {
					if err := rawProbe(); err != nil {
						b.Error(err)
					}
					took[i] = append(took[i], time.Since(at))
				}
				return nil
			})
		})
	}
	for next := time.Now(); b.Loop(); next = next.Add(time.Millisecond) {
		time.Sleep(time.Until(next))
		due <- next
	}
	close(due)
	testnet.Must(b, group.Wait())

	all := slices.Sorted(slices.Values(slices.Concat(took...)))
	_, resident := r.usage()
	b.ReportMetric(all[len(all)/2].Seconds()*1000, "p50-ms")
	reportWithin(b, all[len(all)*99/100].Seconds()*1000, 5, "p99-ms")
	reportWithin(b, resident, 30, "MiB")
}

// rawProbe dials from the calling thread, and so from its network namespace.
func rawProbe() error {
	conn, err := net.DialTimeout("tcp", hostPort(testnet.NodeIPv4, healthprobe.DefaultPort), patience)
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.WriteString(conn, "PROXY UNKNOWN\r\nGET /healthz HTTP/1.1\r\nHost: node\r\n\r\n"); err != nil {
		return err
	}
	answer, err := io.ReadAll(conn)
	if err == nil && !bytes.HasPrefix(answer, []byte("HTTP/1.1 200")) {
		return fmt.Errorf("got %q", answer)
	}
	return err
}
