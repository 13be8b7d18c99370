package e2e_test

import (
	"bufio"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/cgroup"
	"github.com/lameduck-lb/lameduck/e2e/internal/image"
	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/scenario"
)

func testCommandsAndDown(t *testing.T) {
	command := cli{t, labName("commands")}
	t.Cleanup(func() { command.run("down") })
	command.run("up", "--cloud", "aws", "--stock", "--nodes", "2", "--proxy-mode", "iptables")
	l, err := lab.Open(t.Context(), checkout(t), command.name)
	if err != nil {
		t.Fatal(err)
	}
	wantError := func(text string, args ...string) {
		t.Helper()
		if _, stderr, status := command.try("", args...); status == 0 || !strings.Contains(stderr, text) {
			t.Errorf("lab %v: exit status %d and %q, want an error with %q", args, status, stderr, text)
		}
	}
	wantError("already up", "up", "--cloud", "aws")
	wantError("node1, node2", "power-off", "node9")
	wantError("importing an image archive", "image", "/etc/passwd")

	for _, place := range []string{"exec", "client"} {
		if stdout, _, status := command.try("hello", place, "--", "sh", "-c", "cat; exit 7"); stdout != "hello" || status != 7 {
			t.Errorf("%s passed on %q and status %d, want hello and 7", place, stdout, status)
		}
		if routes := command.run(place, "--", "cat", "/proc/net/route"); hasDefault(routes) {
			t.Errorf("%s has a default route:\n%s", place, routes)
		}
	}

	own, archive := image.App, filepath.Join(t.TempDir(), "own.tar")
	own.Name = "own:1"
	d := drive(t, l)
	d.Must(own.Write(filepath.Join(string(l.Checkout), "bin"), archive))
	command.run("image", archive)
	web := d.Deploy(func(app *scenario.App) { app.Deployment.Spec.Template.Spec.Containers[0].Image = own.Name })
	if _, err := get(d, lab.Client, web.Balancer().Address); err != nil {
		t.Errorf("the loaded image does not serve through iptables: %v", err)
	}
	if logs := d.Kubectl("logs", "deployment/web"); !strings.Contains(logs, "serving on") {
		t.Errorf("kubectl logs gave %q", logs)
	}

	guest := command.command("client", "--", "sleep", "300")
	d.Must(guest.Start())
	go guest.Wait() //nolint:errcheck // It is killed, and the footprint shows whether.
	d.WaitUntil("the guest has entered", func() bool { return slices.Contains(l.Cgroups.Processes(), guest.Process.Pid) })
	used := footprintOf(t, command.name)
	command.run("notice", "node1")
	command.run("power-off", "node2")
	if pids := l.Cgroups.Child("node2").Processes(); len(pids) > 0 || probe(d, "node2") != 0 {
		t.Errorf("node2 is off, yet answers or runs %v", pids)
	}
	command.run("down")
	used.wantGone(t)
	wantError("no lab called", "cloud")
}

func hasDefault(routes string) bool {
	for line := range strings.Lines(routes) {
		if strings.Fields(line)[1] == "00000000" {
			return true
		}
	}
	return false
}

func testStoppedRun(t *testing.T) {
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			command := cli{t, labName("stopped")}
			t.Cleanup(func() { command.run("down") })
			run := command.command("run", "cordon", "--cloud", "aws", "--stock", "--nodes", "1")
			timeline, err := run.StdoutPipe()
			if err = errors.Join(err, run.Start()); err != nil {
				t.Fatal(err)
			}
			if _, err := bufio.NewReader(timeline).ReadString('\n'); err != nil {
				t.Fatalf("the scenario did not begin: %v", err)
			}
			used := footprintOf(t, command.name)
			if err := run.Process.Signal(signal); err != nil {
				t.Fatal(err)
			}
			if run.Wait() == nil {
				t.Error("a stopped run reported success")
			}
			if signal == syscall.SIGKILL {
				used.wantProcessesGone(t)
				cli{t, labName("other")}.run("down")
			}
			used.wantGone(t)
		})
	}
}

// footprint is what a lab held while it ran.
type footprint struct {
	name string
	// networks holds links such as net:[4026532201].
	networks map[string]bool
}

func cgroupsOf(t *testing.T, name string) cgroup.Tree {
	tree, err := cgroup.Plan("lameduck-lab-" + name)
	if err != nil {
		t.Fatal(err)
	}
	return tree
}

func footprintOf(t *testing.T, name string) footprint {
	f := footprint{name: name, networks: map[string]bool{}}
	for _, pid := range cgroupsOf(t, name).Processes() {
		path := fmt.Sprintf("/proc/%d/ns/net", pid)
		// While the namespace is held open, no other can get its number.
		if held, err := os.Open(path); err == nil {
			t.Cleanup(func() { held.Close() })
			f.networks[linkOf(path)] = true
		}
	}
	delete(f.networks, linkOf("/proc/thread-self/ns/net"))
	delete(f.networks, "")
	if len(f.networks) == 0 {
		t.Fatal("a running lab has no process")
	}
	return f
}

func linkOf(path string) string {
	link, _ := os.Readlink(path) // A dead process has none.
	return link
}

// survivors looks at every process, in case one left the lab's cgroups.
func (f footprint) survivors() []string {
	paths, _ := filepath.Glob("/proc/[0-9]*/ns/net") // The pattern is well formed.
	return slices.DeleteFunc(paths, func(path string) bool { return !f.networks[linkOf(path)] })
}

func (f footprint) wantProcessesGone(t *testing.T) {
	t.Helper()
	for deadline := time.Now().Add(10 * time.Second); len(f.survivors()) > 0; time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("processes outlived the lab: %v", f.survivors())
		}
	}
}

func (f footprint) wantGone(t *testing.T) {
	t.Helper()
	if survivors := f.survivors(); len(survivors) > 0 {
		t.Errorf("processes still hold the lab's namespaces: %v", survivors)
	}
	paths := []string{"/run/lameduck-lab-" + f.name}
	for _, group := range cgroupsOf(t, f.name) {
		paths = append(paths, group.Dir)
	}
	for _, path := range paths {
		if _, err := os.Stat(path); err == nil {
			t.Errorf("%s was left behind", path)
		}
	}
}
