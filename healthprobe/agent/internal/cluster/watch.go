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

// watched are the kinds that the agent watches, one object of each.
type watched interface{ corev1.Node | corev1.ConfigMap }

// Event is news of a watched object.
type Event[T watched] struct {
	// Object is nil if it does not exist. It must not be changed.
	Object *T
	// Listed says that the news comes from a list, and so may be of any age.
	Listed bool
}

// WatchNode sends news of one Node, in order, until the context ends.
func (c *Client) WatchNode(ctx context.Context, name string, events chan<- Event[corev1.Node]) {
	watch(ctx, c, "nodes", metav1.NamespaceAll, name, events)
}

// WatchConfigMap does the same for one ConfigMap.
func (c *Client) WatchConfigMap(ctx context.Context, namespace, name string, events chan<- Event[corev1.ConfigMap]) {
	watch(ctx, c, "configmaps", namespace, name, events)
}

func watch[T watched](ctx context.Context, c *Client, resource, namespace, name string, events chan<- Event[T]) {
	source := cache.NewListWatchFromClient(c.rest, resource, namespace, fields.OneTermEqualSelector(metav1.ObjectNameField, name))
	store := forwarder[T](func(event Event[T]) {
		select {
		case events <- event:
		case <-ctx.Done():
		}
	})
	cache.NewReflectorWithOptions(source, new(T), store, cache.ReflectorOptions{
		Name: resource + " " + name,
		// The default backs off for up to a minute, which is most of a drain.
		Backoff: &wait.Backoff{Duration: 500 * time.Millisecond, Factor: 2, Jitter: 1, Steps: 5, Cap: 5 * time.Second},
	}).RunWithContext(ctx)
}

// forwarder is a reflector's store that keeps nothing.
type forwarder[T watched] func(Event[T])

func (f forwarder[T]) Add(object any) error { return f.Update(object) }

func (f forwarder[T]) Update(object any) error {
	f(Event[T]{Object: object.(*T)})
	return nil
}

func (f forwarder[T]) Delete(any) error {
	f(Event[T]{})
	return nil
}

func (f forwarder[T]) Replace(objects []any, _ string) error {
	event := Event[T]{Listed: true}
	if len(objects) > 0 {
		event.Object = objects[0].(*T)
	}
	f(event)
	return nil
}

func (f forwarder[T]) Resync() error { return nil }
