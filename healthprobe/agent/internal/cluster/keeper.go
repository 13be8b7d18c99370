package cluster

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
	writePause = time.Second
)

// Keeper keeps one of the Node's conditions current. It suits those that are
// true of any version of the Node, and so need not wait for the watch.
type Keeper struct {
	client        *Client
	conditionType corev1.NodeConditionType
	situations    chan situation
	told          situation
}

type situation struct {
	node *corev1.Node
	// want is the zero value if the condition must be absent.
	want corev1.NodeCondition
}

// NewKeeper returns a keeper that does nothing until it runs and is told of a Node.
func NewKeeper(client *Client, conditionType corev1.NodeConditionType) *Keeper {
	return &Keeper{client: client, conditionType: conditionType, situations: make(chan situation, 1)}
}

// Tell gives the Node, which may be nil, and the condition, or the zero value
// to have it removed. It never blocks. Only one goroutine may call it.
func (k *Keeper) Tell(node *corev1.Node, want corev1.NodeCondition) {
	next := situation{node, want}
	// Until the watch shows a write, the same Node would ask for it again.
	if next == k.told {
		return
	}
	k.told = next
	select {
	case <-k.situations:
	default:
	}
	k.situations <- next
}

// Run writes until the context ends.
func (k *Keeper) Run(ctx context.Context) {
	var current situation
	var retry <-chan time.Time
	var backoff time.Duration
	var written corev1.NodeCondition
	for {
		select {
		case <-ctx.Done():
			return
		case current = <-k.situations:
		case <-retry:
		}
		wrote, err := k.publish(ctx, current)
		if wrote && current.want == written {
			// Someone keeps undoing it, as an old agent may during an upgrade.
			select {
			case <-ctx.Done():
			case <-time.After(writePause):
			}
		}
		if wrote {
			written = current.want
		}
		if err == nil || ctx.Err() != nil {
			retry, backoff = nil, 0
			continue
		}
		if backoff == 0 {
			klog.ErrorS(err, "Cannot update a condition, and will keep trying", "type", k.conditionType, "to", current.want.Reason)
		}
		backoff = min(max(2*backoff, firstRetry), lastRetry)
		retry = time.After(backoff)
	}
}

func (k *Keeper) publish(ctx context.Context, s situation) (wrote bool, err error) {
	if s.node == nil {
		return false, nil
	}
	have, want := healthprobe.Condition(s.node, k.conditionType), s.want
	if have.Status == want.Status && have.Reason == want.Reason && have.Message == want.Message {
		return false, nil
	}
	node := &corev1.Node{ObjectMeta: metav1.ObjectMeta{Name: s.node.Name}}
	if want.Type == "" {
		err = k.client.RemoveCondition(ctx, node, k.conditionType)
	} else {
		want.LastHeartbeatTime, want.LastTransitionTime = metav1.Now(), metav1.Now()
		if have.Status == want.Status {
			want.LastTransitionTime = have.LastTransitionTime
		}
		err = k.client.SetCondition(ctx, node, want)
	}
	if err == nil {
		klog.InfoS("Updated a condition", "type", k.conditionType, "from", have.Reason, "to", want.Reason)
	}
	return err == nil, err
}
