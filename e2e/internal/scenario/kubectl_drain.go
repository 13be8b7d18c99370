package scenario

import (
	"bufio"
	"context"
	"fmt"
	"regexp"
	"strings"
	"sync/atomic"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

var refusedEviction = regexp.MustCompile(`^error when evicting pods/"([^"]+)".*\(will retry after [^)]*\): (.*)`)

// drain is a running "kubectl drain".
type drain struct {
	// ended is closed once err is set.
	ended chan struct{}
	err   error
	// refused is set once kubectl has been told to wait.
	refused atomic.Bool
}

// Drain runs a plain "kubectl drain" to its end.
func (d *Driver) Drain(node string) { d.Must(d.startDrain(node).wait()) }

func (d *Driver) startDrain(node string, flags ...string) *drain {
	args := append([]string{tools.Kubectl, "drain", node, "--ignore-daemonsets"}, flags...)
	d.Say("%s", strings.Join(args, " "))
	d.recording.DrainBegan = time.Now()
	running := &drain{ended: make(chan struct{})}
	go func() {
		defer close(running.ended)
		running.err = d.narrateDrain(args, running)
	}()
	return running
}

func (d *Driver) narrateDrain(args []string, running *drain) error {
	ctx, cancel := context.WithTimeout(d.ctx, d.Patience)
	defer cancel()
	cmd := d.Lab.Command(ctx, lab.Inside, args...)
	stderr, err := cmd.StderrPipe()
	if err != nil {
		return err
	}
	if err := cmd.Start(); err != nil {
		return err
	}
	var complaints strings.Builder
	told := map[string]bool{}
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if match := refusedEviction.FindStringSubmatch(lines.Text()); match == nil {
			fmt.Fprintln(&complaints, lines.Text())
		} else if pod := match[1]; !told[pod] {
			told[pod] = true
			d.tellRefusal("kubectl", pod, match[2])
			running.refused.Store(true)
		}
	}
	if err := cmd.Wait(); err != nil {
		return fmt.Errorf("%s: %w\n%s", strings.Join(args, " "), err, &complaints)
	}
	d.note("kubectl", "has finished the drain")
	return nil
}

func (r *drain) wait() error {
	<-r.ended
	return r.err
}

func (r *drain) isRunning() bool {
	select {
	case <-r.ended:
		return false
	default:
		return true
	}
}

func (d *Driver) tellRefusal(who, pod, message string) {
	if _, reason, byWebhook := strings.Cut(message, "denied the request: "); byWebhook {
		message, _, _ = strings.Cut(reason, ", until ")
	}
	d.note(who, "may not evict %s yet: %s", pod, message)
}
