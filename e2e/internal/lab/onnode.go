package lab

import (
	"context"
	"errors"
	"fmt"
	"os/exec"
	"path/filepath"
	"strings"

	"github.com/vishvananda/netns"
)

// nodeProc is the folder in /proc of the node's first process.
func (l *Lab) nodeProc(ctx context.Context, node string) (string, error) {
	pid, err := call[int](ctx, l, "InitPid", node)
	return fmt.Sprintf("/proc/%d/root/proc/%d", l.supervisorPid, pid), err
}

// NodePath returns where this process finds a path under the node's own /run or /var/lib.
func (l *Lab) NodePath(ctx context.Context, node, path string) (string, error) {
	proc, err := l.nodeProc(ctx, node)
	return filepath.Join(proc, "root", path), err
}

func (l *Lab) inNodeNetwork(ctx context.Context, node string, f func() error) error {
	proc, err := l.nodeProc(ctx, node)
	if err != nil {
		return err
	}
	namespace, err := netns.GetFromPath(proc + "/ns/net")
	if err != nil {
		return err
	}
	defer namespace.Close()
	return inNamespace(namespace, f)
}

// OnNode runs a program of the tool cache, such as tools.NFT, in the node's
// network namespace, and returns its output.
func (l *Lab) OnNode(ctx context.Context, node, program string, args ...string) (string, error) {
	var output []byte
	err := l.inNodeNetwork(ctx, node, func() (err error) {
		output, err = exec.CommandContext(ctx, l.Tools.Path(program), args...).CombinedOutput()
		return err
	})
	if err != nil {
		return "", fmt.Errorf("%s %s on %s: %w\n%s", program, strings.Join(args, " "), node, err, output)
	}
	return string(output), nil
}

// AddNodeWithoutPodNetwork starts a node that has no CNI config and no route
// to any pod. It does not wait for the node to boot.
func (l *Lab) AddNodeWithoutPodNetwork(ctx context.Context) (string, error) {
	n, err := call[nodeNumber](ctx, l, "Launch", true)
	return n.name(), err
}

// InstallPodNetwork gives such a node what it lacks, routes first as a network plugin does.
func (l *Lab) InstallPodNetwork(ctx context.Context, node string) error {
	n := numberOf(node)
	root, err := l.NodePath(ctx, node, "/")
	if err != nil {
		return err
	}
	return errors.Join(l.inNodeNetwork(ctx, node, func() error { return addRoutes("eth0", podRoutes(n)) }), writeCNIConfig(root, n))
}
