package drain

import (
	"context"
	"reflect"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/work"
)

// outcomes holds the latest decision about each node and writes it to the Node.
type outcomes struct {
	client   kubernetes.Interface
	nodes    corelisters.NodeLister
	recorder record.EventRecorder
	// Greeting new nodes has its own queue, so that no drain waits behind the
	// thousands that an install brings.
	changes, greetings workqueue.TypedRateLimitingInterface[string]

	mu      sync.Mutex
	decided map[types.UID]plan.Outcome
}

func newOutcomes(client kubernetes.Interface, nodes corelisters.NodeLister, recorder record.EventRecorder) *outcomes {
	return &outcomes{
		client: client, nodes: nodes, recorder: recorder,
		changes:   work.NewQueue[string]("node_verdicts", 50*time.Millisecond, 5*time.Second),
		greetings: work.NewQueue[string]("node_greetings", time.Second, time.Minute),
	}
}

func (o *outcomes) run(ctx context.Context, workers int) {
	var running sync.WaitGroup
	for queue, count := range map[workqueue.TypedRateLimitingInterface[string]]int{o.changes: workers, o.greetings: 1} {
		running.Go(func() {
			work.Run(ctx, queue, count, func(ctx context.Context, name string) {
				if err := o.write(ctx, name); err != nil && !apierrors.IsNotFound(err) {
					klog.FromContext(ctx).Error(err, "Cannot write the verdict", "node", klog.KRef("", name))
					queue.AddRateLimited(name)
					return
				}
				queue.Forget(name)
			})
		})
	}
	running.Wait()
}

func (o *outcomes) get(node *corev1.Node) (plan.Outcome, bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	outcome, found := o.decided[node.UID]
	return outcome, found
}

// set replaces all decisions, and queues the nodes whose decision changed.
func (o *outcomes) set(nodes []*corev1.Node, byName map[string]plan.Outcome) {
	decided := make(map[types.UID]plan.Outcome, len(nodes))
	for _, node := range nodes {
		decided[node.UID] = byName[node.Name]
	}
	o.mu.Lock()
	before := o.decided
	o.decided = decided
	o.mu.Unlock()

	for _, node := range nodes {
		if !reflect.DeepEqual(before[node.UID], decided[node.UID]) {
			o.check(node)
		}
	}
}

// check has the Node compared with its decision, and mended if they differ.
func (o *outcomes) check(node *corev1.Node) {
	if outcome, decided := o.get(node); decided && isGreeting(node, outcome) {
		o.greetings.Add(node.Name)
	} else if decided {
		o.changes.Add(node.Name)
	}
}

func isGreeting(node *corev1.Node, outcome plan.Outcome) bool {
	return outcome.Verdict == nil && outcome.Reason == healthprobe.ReasonServing &&
		healthprobe.Condition(node, healthprobe.ConditionDrained).Reason == ""
}

func (o *outcomes) write(ctx context.Context, name string) error {
	node, err := o.nodes.Get(name)
	if err != nil {
		return err
	}
	outcome, decided := o.get(node)
	if !decided {
		return nil
	}
	patch, err := outcomePatch(node, outcome, time.Now())
	if patch == nil {
		return err
	}
	if _, err := o.client.CoreV1().Nodes().Patch(ctx, name, types.StrategicMergePatchType, patch, metav1.PatchOptions{}, "status"); err != nil {
		return err
	}
	if outcome.Reason != healthprobe.Condition(node, healthprobe.ConditionDrained).Reason && !isGreeting(node, outcome) {
		eventType := corev1.EventTypeNormal
		if outcome.Reason == healthprobe.ReasonHeldByFloor {
			eventType = corev1.EventTypeWarning
		}
		o.recorder.Event(node, eventType, outcome.Reason, outcome.Message)
	}
	return nil
}
