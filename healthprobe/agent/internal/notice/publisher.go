package notice

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// Retries stay quick, since a notice may last only 30 s.
const (
	firstRetry = 250 * time.Millisecond
	lastRetry  = 4 * time.Second
)

// Conditions writes a Node's conditions, whatever its version if it has none.
type Conditions interface {
	SetCondition(context.Context, *corev1.Node, corev1.NodeCondition) error
	RemoveCondition(context.Context, *corev1.Node, corev1.NodeConditionType) error
}

// Publisher keeps healthprobe.ConditionNotice current.
type Publisher struct {
	conditions Conditions
	situations chan situation
	told       situation
}

type situation struct {
	node *corev1.Node
	// want is the zero value if the condition must be absent.
	want corev1.NodeCondition
}

// NewPublisher returns a publisher that does nothing until it runs and is told of a Node.
func NewPublisher(conditions Conditions) *Publisher {
	return &Publisher{conditions: conditions, situations: make(chan situation, 1)}
}

// Tell gives the Node, which may be nil, and the standing notice. It never
// blocks. Only one goroutine may call it.
func (p *Publisher) Tell(node *corev1.Node, notice healthprobe.Notice) {
	next := situation{node: node}
	if notice.Reason != "" {
		next.want = notice.Condition()
	}
	// Until the watch shows a write, the same Node would ask for it again.
	if next == p.told {
		return
	}
	p.told = next
	select {
	case <-p.situations:
	default:
	}
	p.situations <- next
}

// Run writes until the context ends.
func (p *Publisher) Run(ctx context.Context) {
	var current situation
	var retry <-chan time.Time
	var backoff time.Duration
	for {
		select {
		case <-ctx.Done():
			return
		case current = <-p.situations:
		case <-retry:
		}
		err := p.publish(ctx, current)
		if err == nil || ctx.Err() != nil {
			retry, backoff = nil, 0
			continue
		}
		if backoff == 0 {
			klog.ErrorS(err, "Cannot update the notice condition, and will keep trying", "to", current.want.Reason)
		}
		backoff = min(max(2*backoff, firstRetry), lastRetry)
		retry = time.After(backoff)
	}
}

func (p *Publisher) publish(ctx context.Context, s situation) (err error) {
	if s.node == nil {
		return nil
	}
	have, want := healthprobe.Condition(s.node, healthprobe.ConditionNotice), s.want
	if have.Status == want.Status && have.Reason == want.Reason && have.Message == want.Message {
		return nil
	}
	// A notice is true of any version of the Node, and must not wait for the watch.
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.node.Name}}
	if want.Type == "" {
		err = p.conditions.RemoveCondition(ctx, node, healthprobe.ConditionNotice)
	} else {
		want.LastHeartbeatTime, want.LastTransitionTime = metav1.Now(), metav1.Now()
		if have.Status == want.Status {
			want.LastTransitionTime = have.LastTransitionTime
		}
		err = p.conditions.SetCondition(ctx, node, want)
	}
	if err == nil {
		klog.InfoS("Updated the notice condition", "from", have.Reason, "to", want.Reason)
	}
	return err
}
