// Package bench measures the controller, and the upstream service controller on
// the same provider code, against a real API server and a simulated cloud.
// docs/benchmarks.md gives the method. It needs no root.
package bench

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

// session is what the runs share.
type session struct {
	Options
	checkout string
	tools    tools.Tools
	progress io.Writer
	began    time.Time
	// machine is held by the one run that may use the processors.
	machine sync.Mutex
}

// Run takes the root of the repository, after "make build". With an error it
// still returns what was measured.
func Run(ctx context.Context, checkout string, options Options, progress io.Writer) (Results, error) {
	jobs, err := options.jobs()
	if err != nil {
		return nil, err
	}
	s := &session{Options: options, checkout: checkout, progress: progress, began: time.Now()}
	if s.tools, err = tools.Ensure(ctx, progress, tools.Etcd, tools.KubeAPIServer, tools.Helm); err != nil {
		return nil, err
	}
	results, failures := make(Results, len(jobs)), make([]error, len(jobs))
	var running, busy sync.WaitGroup
	for i, j := range jobs {
		results[i] = &Result{Cloud: j.cloud, Size: j.size}
		// A job starts once those before it have ended or are waiting. A long one
		// would keep them from starting their last and longest wait.
		if j.size.Services > small.Services {
			busy.Wait()
		}
		s.machine.Lock()
		busy.Add(1)
		resting := sync.OnceFunc(busy.Done)
		running.Go(func() {
			defer s.machine.Unlock()
			defer resting()
			if err := s.do(ctx, j, results[i], resting); err != nil {
				failures[i] = fmt.Errorf("%s, %s: %w", j.cloud, j.size, err)
				s.log(j, "failed: %v", err)
			}
		})
	}
	running.Wait()
	return results, errors.Join(failures...)
}

func (s *session) do(ctx context.Context, j job, result *Result, resting func()) error {
	dir, err := os.MkdirTemp("", "lameduck-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	w := &world{session: s, job: j, dir: dir, logs: dir, resting: resting}
	if s.LogDir != "" {
		w.logs = filepath.Join(s.LogDir, j.cloud+"-"+j.size.String())
		if err := os.MkdirAll(w.logs, 0o755); err != nil {
			return err
		}
	}
	defer w.close()
	if err := w.open(ctx); err != nil {
		return err
	}
	return w.measure(ctx, result)
}

func (s *session) log(j job, format string, args ...any) {
	fmt.Fprintf(s.progress, "%5.0fs  %s %s: %s\n", time.Since(s.began).Seconds(), j.cloud, j.size, fmt.Sprintf(format, args...))
}
