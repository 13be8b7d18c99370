//go:build linux

package agent_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strconv"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/rest"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testmeta"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testnet"
)

const (
	// apiVariable turns the test binary into an agent of that API server.
	apiVariable = "LAMEDUCK_TEST_AGENT_API"
	// configVariable holds that agent's Config, as JSON.
	configVariable = "LAMEDUCK_TEST_AGENT_CONFIG"

	// metadataAddress is where every rig serves its mock, in the node's namespace.
	metadataAddress = "127.0.0.1:8081"

	servicePort = 31000
	otherPort   = 31001
	trafficPort = 30080

	patience = 10 * time.Second
	netAdmin = unix.CAP_NET_ADMIN
)

var agentConfig = agent.Config{
	NodeName: "node1", Port: agent.DefaultPort, KubeProxyPort: healthprobe.DefaultPort,
	LeaseNamespace: "lameduck-system", LeaseName: healthprobe.DefaultLeaseName,
	Notices: agent.NoticesAuto, ActAlone: agent.ActAloneAlways, RelayConfigMap: "relay",
	MetadataEndpoint: "http://" + metadataAddress, VIPProbePorts: agent.PortRange{First: 30000, Last: 32767},
}

func TestMain(m *testing.M) {
	api := os.Getenv(apiVariable)
	if api == "" {
		os.Exit(m.Run())
	}
	if err := json.Unmarshal([]byte(os.Getenv(configVariable)), &agentConfig); err != nil {
		panic(err)
	}
	ctx, stop := signal.NotifyContext(context.Background(), syscall.SIGTERM)
	err := agent.Run(ctx, &rest.Config{Host: api}, agentConfig)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

// rig is a node with a stand-in kube-proxy and an API server, and a balancer beside it.
type rig struct {
	t              testing.TB
	node, balancer testnet.Host
	api            *apiServer
	apiURL         string
	apiHTTP        *http.Server
	metadata       *testmeta.Service
	config         agent.Config
	// program, if set, runs instead of the test binary.
	program     []string
	kubeProxy   *http.Server
	noEndpoints atomic.Bool
	agent       *os.Process
	// exited is closed when the agent has ended, with exitErr.
	exited  chan struct{}
	exitErr error
}

func newRig(t testing.TB) *rig {
	if t, ok := t.(*testing.T); ok {
		t.Parallel()
	}
	r := &rig{t: t, api: &apiServer{}, metadata: testmeta.New(t), config: agentConfig}
	r.node, r.balancer = testnet.New(t)
	r.api.publish(watch.Added, newNode("first"))
	listener := r.node.Listen("127.0.0.1:0")
	r.apiURL = "http://" + listener.Addr().String()
	r.apiHTTP = r.serve(r.api.handler(), listener)
	r.serve(r.metadata, r.node.Listen(metadataAddress))
	r.kubeProxy = r.serve(http.HandlerFunc(r.answerAsKubeProxy),
		r.node.Listen(hostPort("", healthprobe.DefaultPort)),
		r.node.Listen(hostPort("", otherPort)),
		r.node.Listen(hostPort(testnet.NodeIPv4, servicePort)),
		r.node.Listen(hostPort(testnet.NodeIPv6, servicePort)))
	return r
}

func (r *rig) serve(handler http.Handler, listeners ...net.Listener) *http.Server {
	server := &http.Server{Handler: handler}
	for _, listener := range listeners {
		go func() { _ = server.Serve(listener) }()
	}
	r.t.Cleanup(func() { _ = server.Close() })
	return server
}

func (r *rig) answerAsKubeProxy(w http.ResponseWriter, request *http.Request) {
	w.Header().Set("Content-Type", "application/json")
	switch {
	case request.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr).Port == healthprobe.DefaultPort:
		fmt.Fprint(w, `{"lastUpdated":"2026-01-01T00:00:00Z","currentTime":"2026-01-01T00:00:01Z","healthy":true}`)
	case r.noEndpoints.Load():
		w.WriteHeader(http.StatusServiceUnavailable)
		fmt.Fprint(w, `{"service":{"namespace":"shop","name":"web"},"localEndpoints":0,"serviceProxyHealthy":true}`)
	default:
		fmt.Fprint(w, `{"service":{"namespace":"shop","name":"web"},"localEndpoints":2,"serviceProxyHealthy":true}`)
	}
}

// start runs the agent as its pod does, with NET_ADMIN alone.
func (r *rig) start() *rig { return r.startWith(netAdmin) }

func (r *rig) startWith(capabilities ...int) *rig {
	r.t.Helper()
	r.launch(capabilities...)
	r.expect(patience, url(testnet.NodeIPv4, agent.DefaultPort, "/readyz"), http.StatusOK)
	return r
}

func (r *rig) launch(capabilities ...int) {
	r.t.Helper()
	binary, err := os.Executable()
	testnet.Must(r.t, err)
	command := exec.Command(binary)
	if r.program != nil {
		command = exec.Command(r.program[0], r.program[1:]...)
	}
	config, err := json.Marshal(r.config)
	testnet.Must(r.t, err)
	command.Env = []string{apiVariable + "=" + r.apiURL, configVariable + "=" + string(config)}
	command.Stderr = r.t.Output()
	command.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	started, exited := make(chan error), make(chan struct{})
	go func() {
		defer close(exited)
		// Pdeathsig follows the thread, which must therefore wait.
		r.exitErr = r.node.Do(func() error {
			for capability := range unix.CAP_LAST_CAP + 1 {
				if !slices.Contains(capabilities, capability) {
					_ = unix.Prctl(unix.PR_CAPBSET_DROP, uintptr(capability), 0, 0, 0)
				}
			}
			started <- command.Start()
			return command.Wait()
		})
	}()
	testnet.Must(r.t, <-started)
	r.agent, r.exited = command.Process, exited
	r.t.Cleanup(func() {
		_ = command.Process.Kill()
		<-exited
	})
}

func (r *rig) signal(signal syscall.Signal) {
	r.t.Helper()
	testnet.Must(r.t, r.agent.Signal(signal))
}

// drain does what a cordon and then the controller do.
func (r *rig) drain() {
	r.api.edit(func(node *corev1.Node) {
		now := time.Now()
		verdict, _ := json.Marshal(healthprobe.Verdict{
			Signal:     healthprobe.Signal{Kind: healthprobe.SignalCordon},
			ProbePorts: []int32{healthprobe.DefaultPort, servicePort}, TrafficPorts: []int32{trafficPort},
			Since: now, Deadline: now.Add(90 * time.Second),
		})
		node.Spec.Unschedulable = true
		node.Annotations = map[string]string{healthprobe.VerdictAnnotation: string(verdict)}
		removeFlows(node)
	})
}

func removeFlows(node *corev1.Node) {
	node.Status.Conditions = slices.DeleteFunc(node.Status.Conditions, func(c corev1.NodeCondition) bool {
		return c.Type == healthprobe.ConditionFlows
	})
}

func (r *rig) uncordon() {
	r.api.edit(func(node *corev1.Node) { node.Spec.Unschedulable = false })
}

func hostPort(host string, port int) string { return net.JoinHostPort(host, strconv.Itoa(port)) }

func url(host string, port int, path string) string { return "http://" + hostPort(host, port) + path }

var healthz = url(testnet.NodeIPv4, healthprobe.DefaultPort, "/healthz")

// probe returns status 0 and the error's text if there is no answer.
func probe(transport *http.Transport, url string) (int, string) {
	response, err := (&http.Client{Transport: transport, Timeout: 2 * time.Second}).Get(url)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return response.StatusCode, string(body)
}

func (r *rig) probe(url string) (int, string) {
	return probe(&http.Transport{DialContext: r.balancer.Dial, DisableKeepAlives: true}, url)
}

func (r *rig) expect(limit time.Duration, url string, want int) (body string) {
	r.t.Helper()
	testnet.Within(r.t, limit, fmt.Sprintf("%s answers %d", url, want), func() bool {
		var status int
		status, body = r.probe(url)
		return status == want
	})
	return body
}

// expectAlways probes without pause, and ends the test on any other answer.
func (r *rig) expectAlways(duration time.Duration, url string, want int) {
	r.t.Helper()
	if want == fails {
		// A probe that the step-in caught half-way was reset, and its entry lingers.
		// At this pace its source port soon comes round again, and would be refused.
		testnet.Must(r.t, r.node.Do(func() error { return netlink.ConntrackTableFlush(netlink.ConntrackTable) }))
	}
	sent := 0
	for end := time.Now().Add(duration); time.Now().Before(end); sent++ {
		if status, body := r.probe(url); status != want {
			r.t.Fatalf("probe %d of %s: got %d %s, want %d", sent, url, status, body, want)
		}
	}
	r.t.Logf("%d probes of %s all answered %d", sent, url, want)
}

func (r *rig) flows() string { return r.api.condition(healthprobe.ConditionFlows).Reason }

func (r *rig) expectFlows(reason string) {
	r.t.Helper()
	testnet.Within(r.t, patience, fmt.Sprintf("the flows condition is %q", reason), func() bool { return r.flows() == reason })
}
