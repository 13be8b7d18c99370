package model

import (
	"flag"
	"fmt"
	"maps"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"os"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

var (
	seeds      = flag.Uint64("seeds", 15, "How many seeds to run on each cloud.")
	firstSeed  = flag.Uint64("first-seed", 1, "The first of them.")
	everyCall  = flag.Bool("every-call", false, "Crash after every call of every fixed history, and not only after each write of one.")
	wholeStory = flag.Bool("whole-story", false, "Show every call of a failed run, with its bodies.")
)

// maxFailures ends a long run that has found enough.
const maxFailures = 10

// apiHost is where the providers believe the clouds to be. Their calls never
// leave the process, and one that did would meet a server that refuses it.
var apiHost string

func TestMain(m *testing.M) {
	var err error
	discovery, err = gcpsim.FindDiscovery(".")
	must(err)
	stray := httptest.NewServer(http.NotFoundHandler())
	defer stray.Close()
	apiHost = stray.Listener.Addr().String()
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	for name, value := range awssim.New(awssim.Options{}).Access(stray.URL).Env {
		os.Setenv(name, value)
	}
	klog.SetLogger(klog.Logger{})
	// The default handlers pace errors by a clock that all runs would share.
	utilruntime.ErrorHandlers = nil
	// A run keeps little and discards much.
	debug.SetGCPercent(800)
	m.Run()
}

func onEachCloud(t *testing.T, test func(*testing.T, *cloud)) {
	for _, c := range []*cloud{aws, azure, gcp} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			test(t, c)
		})
	}
}

// tally sums up the runs of one test.
type tally struct {
	runs, failures, calls, writes int
	struck                        map[fault]int
}

// try runs one trial on a clock of its own.
func (sum *tally) try(t *testing.T, label string, given trial) (w *world) {
	t.Helper()
	synctest.Test(t, func(*testing.T) { w = run(given) })
	sum.runs, sum.calls, sum.writes = sum.runs+1, sum.calls+len(w.calls), sum.writes+w.writes
	for f, n := range w.struck {
		sum.struck[f] += n
	}
	if w.failure != "" {
		t.Errorf("%s: %s\nagents: %t, weather: %+v\n%s", label, w.failure, given.agents, given.weather, w.story(*wholeStory))
		if sum.failures++; sum.failures == maxFailures {
			t.Fatalf("Stopping after %v.", sum)
		}
	}
	return w
}

func (sum *tally) String() string {
	text := fmt.Sprintf("%d runs, %d failed, %d calls, %d writes", sum.runs, sum.failures, sum.calls, sum.writes)
	for _, f := range slices.Sorted(maps.Keys(sum.struck)) {
		if f != none {
			text += fmt.Sprintf(", %d × %s", sum.struck[f], f)
		}
	}
	return text
}

func TestRandomHistories(t *testing.T) {
	onEachCloud(t, func(t *testing.T, c *cloud) {
		sum := &tally{struck: map[fault]int{}}
		for seed := *firstSeed; seed < *firstSeed+*seeds; seed++ {
			random := rand.New(rand.NewPCG(seed, 0))
			sum.try(t, fmt.Sprint("seed ", seed), trial{cloud: c, seed: seed, history: randomHistory(random), weather: randomWeather(random), agents: random.IntN(4) > 0})
			if sum.runs%1000 == 0 || seed == *firstSeed+*seeds-1 {
				t.Logf("Up to seed %d: %v.", seed, sum)
			}
		}
	})
}

func TestCrashAfterEachCall(t *testing.T) {
	onEachCloud(t, func(t *testing.T, c *cloud) {
		for _, name := range slices.Sorted(maps.Keys(fixedHistories)) {
			if !*everyCall && name != "life" {
				continue
			}
			sum := &tally{struck: map[fault]int{}}
			given := trial{cloud: c, history: fixedHistories[name], weather: weather{latency: time.Second}, agents: true}
			missed := 0
			for _, made := range sum.try(t, name, given).calls {
				if given.weather.crashAfter = made.callID; made.write || *everyCall {
					missed += count(sum.try(t, fmt.Sprintf("%s, with a crash after %v", name, made.callID), given).struck[crash] == 0)
				}
			}
			// How often something is polled varies from run to run.
			t.Logf("%s: %v. %d runs never made their call.", name, sum, missed)
			if missed > sum.runs/2 {
				t.Error("Too few runs crashed.")
			}
		}
	})
}
