package haproxy

import (
	"context"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"github.com/lameduck-lb/lameduck/e2e/internal/child"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const answerTimeout = 30 * time.Second

// files is the folder of HAProxy's files.
type files string

func (f files) config() string { return filepath.Join(string(f), "haproxy.cfg") }
func (f files) socket() string { return filepath.Join(string(f), "haproxy.sock") }
func (f files) state() string  { return filepath.Join(string(f), "haproxy.state") }

// server is one node in one backend.
type server struct{ proxy, node string }

// daemon is HAProxy, across its reloads.
type daemon struct {
	program, log string
	files        files
	// processes ends with the one that listens. The others finish their connections.
	processes []*child.Process
	config    string
}

// apply reloads HAProxy if its configuration has changed. The new process takes
// over the old one's listening sockets and its view of the servers.
func (d *daemon) apply(ctx context.Context, balancers []balancer, machines []machine) error {
	config := configFor(d.files, balancers, machines)
	args, saved := []string{"-db", "-f", d.files.config()}, ""
	if len(d.processes) > 0 {
		old := d.processes[len(d.processes)-1]
		err := old.Err()
		if err != nil || config == d.config {
			return err
		}
		if saved, err = d.ask("show servers state"); err != nil {
			return err
		}
		args = append(args, "-x", d.files.socket(), "-sf", strconv.Itoa(old.Pid()))
	}
	if err := errors.Join(
		os.WriteFile(d.files.config(), []byte(config), 0o644),
		os.WriteFile(d.files.state(), []byte(stateFor(saved, balancers, machines)), 0o644),
	); err != nil {
		return err
	}
	process, err := child.Start(exec.Command(d.program, args...), d.log)
	if err != nil {
		return err
	}
	d.processes = append(slices.DeleteFunc(d.processes, func(p *child.Process) bool { return p.Err() != nil }), process)
	d.config = config
	return wait.PollUntilContextTimeout(ctx, 10*time.Millisecond, answerTimeout, true, func(context.Context) (bool, error) {
		info, _ := d.ask("show info") // Nothing answers before the first process listens.
		return strings.Contains(info, fmt.Sprintf("\nPid: %d\n", process.Pid())), process.Err()
	})
}

func (d *daemon) stop() {
	for _, process := range d.processes {
		process.Kill()
	}
}

// ask sends one command to the stats socket.
func (d *daemon) ask(command string) (string, error) {
	conn, err := net.DialTimeout("unix", d.files.socket(), answerTimeout)
	if err != nil {
		return "", err
	}
	defer conn.Close()
	if err := conn.SetDeadline(time.Now().Add(answerTimeout)); err != nil {
		return "", err
	}
	if _, err := fmt.Fprintln(conn, command); err != nil {
		return "", err
	}
	answer, err := io.ReadAll(conn)
	return string(answer), err
}

// states asks HAProxy what it thinks of each server.
func (d *daemon) states() (map[server]sim.TargetState, error) {
	answer, err := d.ask("show stat")
	if err != nil {
		return nil, err
	}
	rows, err := csv.NewReader(strings.NewReader(answer)).ReadAll()
	if err != nil || len(rows) == 0 {
		return nil, errors.Join(fmt.Errorf("HAProxy's statistics are not a table: %q", answer), err)
	}
	status, check := slices.Index(rows[0], "status"), slices.Index(rows[0], "check_status")
	if status < 0 || check < 0 {
		return nil, fmt.Errorf("HAProxy's statistics lack status or check_status: %q", rows[0])
	}
	states := map[server]sim.TargetState{}
	for _, row := range rows[1:] {
		state := sim.Unhealthy
		// "UP 1/2" has failed one probe, and still takes traffic.
		if strings.HasPrefix(row[status], "UP") {
			state = sim.Healthy
		} else if strings.HasSuffix(row[check], "INI") {
			state = sim.Pending
		}
		states[server{proxy: row[0], node: row[1]}] = state
	}
	return states, nil
}
