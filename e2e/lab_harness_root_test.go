// Package e2e_test checks Lameduck's promises in the lab.
package e2e_test

import (
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/load"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
)

// patience is under the drain timeout, so that no wait passes on a deadline.
const patience = 75 * time.Second

var build = sync.OnceValues(func() (lab.Checkout, error) {
	if os.Geteuid() != 0 {
		return "", lab.ErrNeedsRoot
	}
	root, err := filepath.Abs("..")
	if err != nil {
		return "", err
	}
	if output, err := exec.Command("make", "-C", root, "build").CombinedOutput(); err != nil {
		return "", fmt.Errorf("make build: %w\n%s", err, output)
	}
	return lab.Checkout(root), nil
})

func checkout(t *testing.T) lab.Checkout {
	t.Helper()
	built, err := build()
	if err != nil {
		t.Fatal(err)
	}
	return built
}

func labName(suffix string) string { return fmt.Sprintf("test-%d-%s", os.Getpid(), suffix) }

// bootOn starts a lab that lasts as long as the test or the benchmark.
func bootOn(tb testing.TB, cloud, suffix string, progress io.Writer, set ...string) *lab.Lab {
	tb.Helper()
	built, err := build()
	if err != nil {
		tb.Fatal(err)
	}
	options := lab.DefaultOptions()
	options.Name, options.Cloud, options.Set = labName(suffix), cloud, set
	l, err := lab.Up(tb.Context(), built, options, progress)
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() {
		if err := l.Down(); err != nil {
			tb.Error(err)
		}
	})
	return l
}

func drive(t *testing.T, l *lab.Lab) *scenario.Driver {
	d := scenario.NewDriver(t.Context(), l, t.Output(), func(err error) { t.Fatal(err) })
	d.Patience = patience
	return d
}

func wantLossless(t *testing.T, result load.Result) {
	t.Helper()
	if !result.Lossless() {
		t.Errorf("connections were lost: %+v", result)
	}
}

// cli runs bin/lab on one lab as a person would, from outside the checkout.
type cli struct {
	t    *testing.T
	name string
}

func (c cli) command(args ...string) *exec.Cmd {
	cmd := exec.Command(checkout(c.t).Program(), append([]string{"--name", c.name}, args...)...)
	cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	return cmd
}

// try returns standard output, standard error and the exit status.
func (c cli) try(input string, args ...string) (string, string, int) {
	c.t.Helper()
	var stderr bytes.Buffer
	cmd := c.command(args...)
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	stdout, err := cmd.Output()
	if _, exited := errors.AsType[*exec.ExitError](err); err != nil && !exited {
		c.t.Fatal(err)
	}
	return string(stdout), stderr.String(), cmd.ProcessState.ExitCode()
}

func (c cli) run(args ...string) string {
	c.t.Helper()
	stdout, stderr, status := c.try("", args...)
	if status != 0 {
		c.t.Fatalf("lab %s: exit status %d\n%s%s", strings.Join(args, " "), status, stdout, stderr)
	}
	return stdout
}
