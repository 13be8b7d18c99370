package cluster

import (
	"context"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/tools/cache"
)

// NodeEvent is news of the watched Node.
type NodeEvent struct {
	// Node is nil if the Node does not exist. It must not be changed.
	Node *corev1.Node
	// Listed says that the news comes from a list, and so may be of any age.
	Listed bool
}

// WatchNode sends news of one Node, in order, until the context ends.
func (c *Client) WatchNode(ctx context.Context, name string, events chan<- NodeEvent) {
	source := cache.NewListWatchFromClient(c.rest, "nodes", metav1.NamespaceAll, fields.OneTermEqualSelector(metav1.ObjectNameField, name))
	store := forwarder(func(event NodeEvent) {
		select {
		case events <- event:
		case <-ctx.Done():
		}
	})
	cache.NewReflectorWithOptions(source, &corev1.Node{}, store, cache.ReflectorOptions{
		Name: "node " + name,
		// The default backs off for up to a minute, which is most of a drain.
		Backoff: &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 5 * time.Second},
	}).RunWithContext(ctx)
}

// forwarder is a reflector's store that keeps nothing.
type forwarder func(NodeEvent)

func (f forwarder) Add(object any) error { return f.Update(object) }

func (f forwarder) Update(object any) error {
	f(NodeEvent{Node: object.(*corev1.Node)})
	return nil
}

func (f forwarder) Delete(any) error {
	f(NodeEvent{})
	return nil
}

func (f forwarder) Replace(objects []any, _ string) error {
	event := NodeEvent{Listed: true}
	if len(objects) > 0 {
		event.Node = objects[0].(*corev1.Node)
	}
	f(event)
	return nil
}

func (f forwarder) Resync() error { return nil }
