package suite

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

// Runner plays each play once, in a fresh lab, so "lab run" repeats any of them.
type Runner struct {
	Checkout lab.Checkout
	// Options are every lab's, but for the cloud. Each lab's name starts with theirs.
	Options lab.Options
	// Jobs is how many labs run at once.
	Jobs int
	// Logs is a folder that gets every play's timeline, and the lab's logs of one at fault.
	Logs     string
	Progress io.Writer

	booting *semaphore.Weighted
}

// mostBoots is how many labs boot at once. A boot works for about half of its
// time, so two take all the CPU that the playing labs leave.
const mostBoots = 2

// Run fills in how the plays ended. One's fault does not stop the rest.
func (r *Runner) Run(ctx context.Context, plays []Play) error {
	cache, err := tools.Ensure(ctx, r.Progress)
	if err != nil {
		return err
	}
	disk, err := os.MkdirTemp("", "lameduck-disk-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(disk)
	r.Options.Disk, r.Options.Yielding = lab.Disk(disk), true
	if err := r.Options.Disk.Make(ctx, r.Checkout, r.Options, cache); err != nil {
		return err
	}

	r.booting = semaphore.NewWeighted(mostBoots)
	var labs errgroup.Group
	labs.SetLimit(r.Jobs)
	var reporting sync.Mutex
	began, ended := time.Now(), 0
	for _, i := range playOrder(plays) {
		labs.Go(func() error {
			started, p := time.Now(), &plays[i]
			if ctx.Err() == nil {
				p.Err = r.play(ctx, p, fmt.Sprintf("%s-%d", r.Options.Name, i))
			}
			if ctx.Err() != nil {
				return context.Cause(ctx)
			}
			reporting.Lock()
			defer reporting.Unlock()
			ended++
			fmt.Fprintf(r.Progress, "%7s  %3d/%d  %-42s %4.0f s  %s\n",
				time.Since(began).Round(time.Second), ended, len(plays), p.Name(), time.Since(started).Seconds(), p.verdict())
			return nil
		})
	}
	return labs.Wait()
}

func (p Play) verdict() string {
	if fault := p.Fault(); fault != nil {
		line, _, _ := strings.Cut(fault.Error(), "\n")
		return "FAILED: " + line
	}
	return fmt.Sprintf("ok: sent %d, failed %d, cut %d", p.Result.Sent, p.Result.Failed, p.Result.Cut)
}

func (r *Runner) play(ctx context.Context, p *Play, name string) (err error) {
	timeline, err := os.Create(filepath.Join(r.Logs, p.Name()+".log"))
	if err != nil {
		return err
	}
	defer func() {
		if err != nil {
			fmt.Fprintln(timeline, err)
		}
		err = errors.Join(err, timeline.Close())
	}()
	options := r.Options
	if options.Name, options.Cloud = name, p.Cloud; p.Stock {
		options = options.Baseline()
	}

	if err := r.booting.Acquire(ctx, 1); err != nil {
		return err
	}
	l, err := p.Scenario.Boot(ctx, r.Checkout, options, timeline)
	r.booting.Release(1)
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, l.Down()) }()
	if err := l.Yield(false); err != nil {
		return err
	}
	recording, err := p.Scenario.PlayIn(ctx, l, timeline)
	if p.Result, p.Err = recording.Result, err; p.Fault() != nil && ctx.Err() == nil {
		if err := l.KeepLogs(filepath.Join(r.Logs, p.Name())); err != nil {
			fmt.Fprintln(timeline, "Could not keep all of the lab's logs:", err)
		}
	}
	return err
}
