// Package controlplane runs a real etcd and kube-apiserver, with RBAC and
// service-account tokens. It needs no root.
package controlplane

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os/exec"
	"path/filepath"
	"strconv"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"

	"github.com/lameduck-lb/lameduck/e2e/internal/child"
	"github.com/lameduck-lb/lameduck/e2e/internal/loopback"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

const startTimeout = 2 * time.Minute

// ServiceRange supplies cluster IPs.
var ServiceRange = netip.MustParsePrefix("10.96.0.0/16")

// Options says where a control plane runs.
type Options struct {
	// Tools must hold tools.Etcd and tools.KubeAPIServer.
	Tools tools.Tools
	// Dir is an existing folder for keys and data.
	Dir string
	// LogDir is an existing folder for logs. The default is Dir.
	LogDir string
	// Address is where the API server listens. The default is a free port on loopback.
	Address netip.AddrPort
	// APIServerFlags come after the usual ones.
	APIServerFlags []string
	// Env is added to both programs' environment.
	Env []string
}

// ControlPlane is a running API server. Its processes die with this one.
type ControlPlane struct {
	// Config and the file Kubeconfig are an administrator's.
	Config     *rest.Config
	Kubeconfig string
	// CAFile and ServiceAccountKeyFile are for a kube-controller-manager.
	CAFile                string
	ServiceAccountKeyFile string

	etcd, apiServer program
}

// program is a process that can be started again.
type program struct {
	path, log  string
	flags, env []string
	// process is nil while the program is stopped.
	process *child.Process
}

func (p *program) start() (err error) {
	if p.process == nil {
		cmd := exec.Command(p.path, p.flags...)
		cmd.Env = append(cmd.Environ(), p.env...)
		p.process, err = child.Start(cmd, p.log)
	}
	return err
}

func (p *program) stop() {
	if p.process != nil {
		p.process.Kill()
		p.process = nil
	}
}

// Start returns once the API server is ready. ctx bounds only the start.
func Start(ctx context.Context, options Options) (*ControlPlane, error) {
	c := &ControlPlane{
		Kubeconfig:            filepath.Join(options.Dir, "kubeconfig"),
		CAFile:                filepath.Join(options.Dir, ServingCertFile),
		ServiceAccountKeyFile: filepath.Join(options.Dir, "service-account.key"),
	}
	if err := c.start(ctx, options); err != nil {
		c.Stop()
		return nil, fmt.Errorf("starting the control plane: %w", err)
	}
	return c, nil
}

// Stop ends the processes and waits for them.
func (c *ControlPlane) Stop() {
	c.apiServer.stop()
	c.etcd.stop()
}

// StopAPIServer kills the API server. Its data stays.
func (c *ControlPlane) StopAPIServer() { c.apiServer.stop() }

// StartAPIServer undoes StopAPIServer, without waiting.
func (c *ControlPlane) StartAPIServer() error { return c.apiServer.start() }

// WaitUntilReady waits for a started API server.
func (c *ControlPlane) WaitUntilReady(ctx context.Context) error {
	if err := c.pollUntilReady(ctx); err != nil {
		return fmt.Errorf("%w\n%s", err, child.Tail(c.apiServer.log))
	}
	return nil
}

func (c *ControlPlane) start(ctx context.Context, options Options) error {
	var etcdAddress, peerAddress netip.AddrPort
	if err := reserveOnLoopback(&options.Address, &etcdAddress, &peerAddress); err != nil {
		return err
	}
	server, etcd, peer := net.TCPAddrFromAddrPort(options.Address), "http://"+etcdAddress.String(), "http://"+peerAddress.String()
	if err := c.writeCredentials(options.Dir, server); err != nil {
		return err
	}
	logs := cmp.Or(options.LogDir, options.Dir)
	named := func(name string, flags ...string) program {
		return program{path: options.Tools.Path(name), log: filepath.Join(logs, name+".log"), flags: flags, env: options.Env}
	}
	c.etcd = named(tools.Etcd, "--data-dir="+filepath.Join(options.Dir, "etcd"), "--unsafe-no-fsync",
		"--listen-client-urls="+etcd, "--advertise-client-urls="+etcd,
		"--listen-peer-urls="+peer, "--initial-advertise-peer-urls="+peer, "--initial-cluster=default="+peer)
	c.apiServer = named(tools.KubeAPIServer, c.apiServerFlags(options, server, etcd)...)
	if err := errors.Join(c.etcd.start(), c.apiServer.start()); err != nil {
		return err
	}
	return c.WaitUntilReady(ctx)
}

func (c *ControlPlane) apiServerFlags(options Options, server *net.TCPAddr, etcd string) []string {
	flags := []string{
		"--etcd-servers=" + etcd,
		"--bind-address=" + server.IP.String(),
		"--advertise-address=" + server.IP.String(),
		"--secure-port=" + strconv.Itoa(server.Port),
		"--tls-cert-file=" + c.CAFile,
		"--tls-private-key-file=" + filepath.Join(options.Dir, ServingKeyFile),
		"--token-auth-file=" + filepath.Join(options.Dir, tokensFile),
		"--authorization-mode=RBAC",
		"--allow-privileged",
		"--service-cluster-ip-range=" + ServiceRange.String(),
		"--service-account-issuer=https://kubernetes.default.svc",
		"--service-account-key-file=" + c.ServiceAccountKeyFile,
		"--service-account-signing-key-file=" + c.ServiceAccountKeyFile,
	}
	if server.IP.IsLoopback() {
		// The kubernetes Service may not have a loopback endpoint.
		flags = append(flags, "--endpoint-reconciler-type=none")
	}
	return append(flags, options.APIServerFlags...)
}

func (c *ControlPlane) pollUntilReady(ctx context.Context) error {
	client, err := rest.HTTPClientFor(c.Config)
	if err != nil {
		return err
	}
	answers := func(ctx context.Context, path string) bool {
		request, err := http.NewRequestWithContext(ctx, http.MethodGet, c.Config.Host+path, nil)
		if err != nil {
			return false
		}
		response, err := client.Do(request)
		if err != nil {
			return false
		}
		response.Body.Close()
		return response.StatusCode == http.StatusOK
	}
	return wait.PollUntilContextTimeout(ctx, 100*time.Millisecond, startTimeout, false, func(ctx context.Context) (bool, error) {
		ended := errors.Join(c.etcd.process.Err(), c.apiServer.process.Err())
		return answers(ctx, "/readyz") && answers(ctx, "/api/v1/namespaces/default"), ended
	})
}

// reserveOnLoopback gives a port to each address that is not set.
func reserveOnLoopback(addresses ...*netip.AddrPort) error {
	for _, address := range addresses {
		if address.IsValid() {
			continue
		}
		port, err := loopback.ReservePort()
		if err != nil {
			return err
		}
		*address = netip.AddrPortFrom(netip.MustParseAddr("127.0.0.1"), uint16(port))
	}
	return nil
}
