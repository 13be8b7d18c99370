package integration

import (
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync/atomic"
	"syscall"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/loopback"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

// watched is a replica whose metrics and log a test reads.
type watched struct {
	controller
	f       *fixture
	port    int
	logFile string
}

func (f *fixture) startWatched(args ...string) watched {
	w := watched{f: f, port: must(loopback.ReservePort()), logFile: filepath.Join(f.TempDir(), "log")}
	w.controller = controller{exited: make(chan struct{}), Cmd: f.command(append([]string{
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", w.port), "--authentication-skip-lookup",
		"--authentication-kubeconfig=" + controllerKubeconfig, "--authorization-kubeconfig=" + controllerKubeconfig,
	}, args...)...)}
	log := must(os.Create(w.logFile))
	defer log.Close()
	w.Stdout, w.Stderr = log, log
	check(w.Start())
	go func() {
		defer close(w.exited)
		_ = w.Wait()
		if w.ProcessState.ExitCode() > 0 {
			f.crashed.Store(true)
		}
	}()
	f.Cleanup(func() {
		w.stop(syscall.SIGKILL)
		if log := w.log(); f.Failed() {
			f.Log(log[max(0, len(log)-8000):])
		}
	})
	return w
}

func (w watched) log() string { return string(must(os.ReadFile(w.logFile))) }

// The controller signs its own certificate.
var scraper = &http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}}}

// page is /metrics, or empty while that is not served yet.
func (w watched) page() string {
	request := must(http.NewRequestWithContext(w.f.Context(), http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d/metrics", w.port), nil))
	request.Header.Set("Authorization", "Bearer "+plane.Config.BearerToken)
	response, err := scraper.Do(request)
	if err != nil {
		return ""
	}
	defer response.Body.Close()
	page := string(must(io.ReadAll(response.Body)))
	if response.StatusCode != http.StatusOK {
		w.f.Fatalf("/metrics answered %s: %s", response.Status, page)
	}
	return page
}

// noSeries is the sum of a metric that is not there.
const noSeries = -1

// sum adds up the metric's series that have all the labels, each given as name="value".
func (w watched) sum(metric string, labels ...string) float64 {
	sum, found := 0.0, false
	for line := range strings.Lines(w.page()) {
		matches := strings.HasPrefix(line, metric+"{") || strings.HasPrefix(line, metric+" ")
		for _, label := range labels {
			matches = matches && strings.Contains(line, label)
		}
		if matches {
			sum, found = sum+must(strconv.ParseFloat(strings.TrimSpace(line[strings.LastIndex(line, " "):]), 64)), true
		}
	}
	if !found {
		return noSeries
	}
	return sum
}

func (w watched) awaitSum(want float64, metric string, labels ...string) {
	w.f.Helper()
	await(w.f, fmt.Sprint(metric, labels), want, func() float64 { return w.sum(metric, labels...) })
}

// frontedCloud is any cloud's simulator, behind a server that counts requests and can drop them.
type frontedCloud struct {
	sim.Cloud
	// throttle, fail and deny each spoil the next request that makes an address or a balancer.
	throttle, fail, deny func()
	creation             string

	requests atomic.Int64
	dropping atomic.Bool
}

var everyCloud = []string{"aws", "gcp", "azure"}

// useCloud points the fixture's controllers at that cloud, which has one node.
func (f *fixture) useCloud(name string) *frontedCloud {
	c := &frontedCloud{}
	switch name {
	case "aws":
		c.Cloud, c.creation = f.cloud, "CreateLoadBalancer"
		spoil := func(code string) func() { return func() { f.cloud.FailNext("CreateLoadBalancer", code, 1) } }
		c.throttle, c.fail, c.deny = spoil("Throttling"), spoil("InternalFailure"), spoil("AccessDenied")
	case "gcp":
		cloud := gcpsim.New(gcpsim.Options{Cluster: clusterName, Seed: 1, Speedup: 20})
		c.Cloud, c.creation = cloud, "forwardingRules.insert"
		spoil := func(reason string) func() {
			return func() { cloud.FailNext("compute.forwardingRules.insert", reason, 1) }
		}
		c.throttle, c.fail, c.deny = spoil("rateLimitExceeded"), spoil("backendError"), spoil("forbidden")
	case "azure":
		cloud := azuresim.New(azuresim.Options{Cluster: clusterName, Seed: 1, Speedup: 20})
		c.Cloud, c.creation = cloud, "PUT publicIPAddresses"
		spoil := func(status int, code string) func() {
			return func() { cloud.FailNext(azuresim.PutPublicIP, azuresim.Fault{Status: status, Code: code}, 1) }
		}
		c.throttle, c.fail = spoil(http.StatusTooManyRequests, "TooManyRequests"), spoil(http.StatusInternalServerError, "InternalServerError")
		c.deny = spoil(http.StatusForbidden, "AuthorizationFailed")
	}
	server := httptest.NewServer(c)
	f.Cleanup(server.Close)
	f.access = c.Access(server.URL)
	f.addNode(func(node *corev1.Node) {
		if name != "aws" {
			machine := c.Launch(node.Name, netip.MustParseAddr("10.0.0.11"))
			node.Spec.ProviderID, node.Labels[corev1.LabelTopologyZone] = machine.ProviderID, machine.Zone
			node.Status.Addresses = []corev1.NodeAddress{{Type: corev1.NodeInternalIP, Address: "10.0.0.11"}}
		}
	})
	return c
}

func (c *frontedCloud) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// Google's SDK gets its tokens out of our sight.
	if !strings.HasPrefix(r.URL.Path, "/computeMetadata/") {
		c.requests.Add(1)
		if c.dropping.Load() {
			panic(http.ErrAbortHandler)
		}
	}
	c.Cloud.ServeHTTP(w, r)
}
