package model

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes/scheme"
	k8stesting "k8s.io/client-go/testing"
	"k8s.io/client-go/tools/record"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/internal/detour"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller"
)

const (
	cluster = "model"
	// patience covers the longest backoff, and two sweeps for an orphan.
	patience = 20 * time.Minute
	// calm is how long the desired state must last, with no write.
	calm = 5 * time.Second
)

// trial is everything that a run is given.
type trial struct {
	cloud   *cloud
	seed    uint64
	history []event
	weather weather
	// agents says whether leaving nodes fail their probes.
	agents bool
}

// world is a cluster and its cloud, for one run. All that follows mu is guarded by it.
type world struct {
	trial
	account account
	start   time.Time

	mu     sync.Mutex
	random *rand.Rand

	objects   k8stesting.ObjectTracker
	version   int
	tenants   []*tenant
	machines  []*machine
	nodePorts int32

	// watching is set once foreign holds what was there before our controller.
	watching bool
	foreign  map[string]sim.Resource

	counts  map[string]int
	calls   []madeCall
	writes  int
	struck  map[fault]int
	answers map[string]reply
	trace   []entry
	// failure is the first promise that was broken.
	failure string
}

type madeCall struct {
	callID
	write bool
}

// run must be called in a synctest bubble.
func run(t trial) *world {
	w := &world{
		trial: t, account: t.cloud.open(t.seed), start: time.Now(), random: rand.New(rand.NewPCG(t.seed, 1)),
		objects: k8stesting.NewObjectTracker(scheme.Scheme, scheme.Codecs.UniversalDecoder()),
		counts:  map[string]int{}, struck: map[fault]int{}, answers: map[string]reply{},
	}
	w.plantForeigners()
	ctx, stop := context.WithCancel(context.Background())
	go w.keepController(ctx)
	for _, e := range t.history {
		time.Sleep(e.wait)
		w.locked(func() { w.happen(e) })
	}
	time.Sleep(10 * time.Second)
	w.locked(func() {
		w.note("faults end")
		w.weather = weather{latency: time.Second, crashAfter: w.weather.crashAfter}
		w.undoImpossibleEdits()
	})
	w.settle()
	stop()
	// The clock stops with this goroutine, so the others need their time now.
	time.Sleep(time.Hour)
	return w
}

func (w *world) locked(work func()) {
	w.mu.Lock()
	defer w.mu.Unlock()
	work()
}

func (w *world) happen(e event) {
	happened := true
	switch e.verb {
	case create:
		w.createService(e.subject, e.choice)
	case join:
		w.joinNode(e.subject, e.choice)
	case cordon, uncordon, condemn, die, depart:
		happened = w.editNode(e)
	default:
		happened = w.editService(e)
	}
	if happened {
		w.note("%v", e)
	}
}

// settle waits for the desired state.
func (w *world) settle() {
	deadline, writes := time.Now().Add(patience), -1
	for done := false; !done; time.Sleep(calm) {
		w.locked(func() {
			w.checkStep()
			difference := w.difference()
			switch {
			case w.failure != "" || difference == nil && writes == w.writes:
				done = true
			case time.Now().After(deadline):
				w.fail("%v after the faults ended, the cloud is not at rest in the desired state: %v", patience, difference)
			case difference == nil:
				writes = w.writes
			default:
				writes = -1
			}
		})
		if done {
			return
		}
	}
}

// keepController starts a new process a moment after each one dies.
func (w *world) keepController(ctx context.Context) {
	for ctx.Err() == nil {
		life, kill := context.WithCancel(ctx)
		go w.runController(detour.With(life, wire{w, life, kill}))
		<-life.Done()
		var pause time.Duration
		w.locked(func() { pause = time.Duration(w.random.Int64N(int64(3 * time.Second))) })
		time.Sleep(pause)
	}
}

func (w *world) runController(life context.Context) {
	options := servicecontroller.DefaultOptions()
	options.DrainTimeout, options.RepairPeriod, options.Workers = 15*time.Second, time.Minute, 3
	client, events := w.client(life), make(chan string, 1000)
	factory := informers.NewSharedInformerFactory(client, 0)
	controller, err := servicecontroller.New(servicecontroller.Config{
		Options: options, Client: client, Informers: factory, Recorder: &record.FakeRecorder{Events: events}, Provider: w.provider(life, cluster),
	})
	must(err)
	factory.Start(life.Done())
	go controller.Run(life)
	for {
		select {
		case event := <-events:
			if strings.HasPrefix(event, corev1.EventTypeWarning) && life.Err() == nil {
				w.locked(func() { w.note("  %.300s", event) })
			}
		case <-life.Done():
			return
		}
	}
}

func (w *world) provider(ctx context.Context, cluster string) providers.Provider {
	provider, err := w.cloud.provide(ctx, strings.NewReader(w.account.Access("http://"+apiHost).CloudConfig), cluster)
	must(err)
	return provider
}

func (w *world) fail(format string, args ...any) {
	if w.failure == "" {
		w.failure = fmt.Sprintf(format, args...)
		w.note("BROKEN: %s", w.failure)
	}
}
