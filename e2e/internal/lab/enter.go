package lab

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"

	"github.com/vishvananda/netns"
	"golang.org/x/sys/unix"

	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

// NameVariable names the lab that commands act on when --name is absent.
const NameVariable = "LAB_NAME"

// foreignPrefixes start the variables that configure clouds' and clusters' clients.
var foreignPrefixes = []string{"AWS_", "GOOGLE_", "GCE_", "CLOUDSDK_", "AZURE_", "IDENTITY_", "MSI_", "HELM_", "KUBE"}

// Command prepares a program to run in the place. It dies with this process.
func (l *Lab) Command(ctx context.Context, place Place, commandLine ...string) *exec.Cmd {
	args := append([]string{string(place), "--name", l.Options.Name, "--"}, commandLine...)
	cmd := exec.CommandContext(ctx, l.Checkout.Program(), args...)
	cmd.Env = os.Environ()
	for key, value := range frugal {
		cmd.Env = append(cmd.Env, key+"="+value)
	}
	cmd.SysProcAttr = &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// Become replaces this process with the program, in the place. The program
// joins the lab's cgroups, so it ends with the lab. The caller must be locked
// to its thread.
func (l *Lab) Become(ctx context.Context, place Place, commandLine []string) error {
	if err := l.setEnvironment(place); err != nil {
		return err
	}
	program, err := exec.LookPath(commandLine[0])
	if err != nil {
		return err
	}
	if place == Client {
		if err := l.resolveBalancers(ctx); err != nil {
			return err
		}
	}
	if err := l.Cgroups.Child(string(place)).Join(); err != nil {
		return err
	}
	namespace, err := l.namespace(place)
	if err != nil {
		return err
	}
	if err := netns.Set(namespace); err != nil {
		return fmt.Errorf("entering the lab's network: %w", err)
	}
	return fmt.Errorf("running %s: %w", program, withLaxTimers(func() error { return unix.Exec(program, commandLine, os.Environ()) }))
}

// setEnvironment drops what points at the caller's own clouds, clusters and proxies.
func (l *Lab) setEnvironment(place Place) error {
	for _, entry := range os.Environ() {
		key, _, _ := strings.Cut(entry, "=")
		foreign := slices.ContainsFunc(foreignPrefixes, func(p string) bool { return strings.HasPrefix(key, p) })
		if foreign || strings.HasSuffix(strings.ToLower(key), "_proxy") {
			os.Unsetenv(key)
		}
	}
	variables := map[string]string{NameVariable: l.Options.Name}
	if place == Inside {
		variables["PATH"] = l.Tools.SearchPath(tools.Kubectl, tools.Helm, tools.NFT)
		variables["KUBECONFIG"] = l.dir().kubeconfig()
		for _, key := range []string{"KUBECACHEDIR", "HELM_CACHE_HOME", "HELM_CONFIG_HOME", "HELM_DATA_HOME"} {
			variables[key] = l.dir().path("home", strings.ToLower(key))
		}
	}
	return setVariables(variables)
}

// resolveBalancers gives this thread an /etc/hosts with the balancers' names.
func (l *Lab) resolveBalancers(ctx context.Context) error {
	report, err := l.Cloud(ctx)
	if err != nil {
		return err
	}
	hosts := []byte("127.0.0.1 localhost\n")
	for _, balancer := range report.LoadBalancers {
		if balancer.Hostname != "" && balancer.Address != "" {
			hosts = fmt.Appendf(hosts, "%s %s\n", balancer.Address, balancer.Hostname)
		}
	}
	file := l.dir().path(fmt.Sprintf("hosts-%d", os.Getpid()))
	if err := os.WriteFile(file, hosts, 0o644); err != nil {
		return err
	}
	defer os.Remove(file)
	if err := unix.Unshare(unix.CLONE_NEWNS); err != nil {
		return fmt.Errorf("making a mount namespace: %w", err)
	}
	return mountAll(mount{target: "/", flags: unix.MS_REC | unix.MS_SLAVE}, bind(file, "/etc/hosts"))
}
