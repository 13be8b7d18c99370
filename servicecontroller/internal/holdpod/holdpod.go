// Package holdpod keeps a pod on each leaving node until it is drained. Tools
// that drain a node wait for its pods, so they then wait for its balancers too.
package holdpod

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/fields"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/validation"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"

	"github.com/lameduck-lb/lameduck/servicecontroller/internal/work"
)

const (
	label = "lameduck.dev/hold"
	// signalGrace is how long a pod may be ahead of its node's signal. The
	// webhook makes it before the cordon is stored.
	signalGrace = 5 * time.Second
)

// Pods makes hold pods on any replica, and keeps them in step on the leader.
type Pods struct {
	client    kubernetes.Interface
	recorder  record.EventRecorder
	template  types.NamespacedName
	informers []cache.SharedIndexInformer
	templates corelisters.PodTemplateNamespaceLister
	pods      corelisters.PodNamespaceLister
	// queue holds node names.
	queue workqueue.TypedRateLimitingInterface[string]

	mu sync.Mutex
	// leaving says, for each node with a signal, whether to hold it. It is nil
	// until the first plan.
	leaving map[string]bool
	// early is when each pod whose node had no signal yet was first seen.
	early map[string]time.Time
}

// New prepares to make pods from the PodTemplate, in its namespace.
func New(client kubernetes.Interface, recorder record.EventRecorder, template types.NamespacedName) (*Pods, error) {
	templates := coreinformers.NewFilteredPodTemplateInformer(client, template.Namespace, 0, nil, func(options *metav1.ListOptions) {
		options.FieldSelector = fields.OneTermEqualSelector("metadata.name", template.Name).String()
	})
	pods := coreinformers.NewFilteredPodInformer(client, template.Namespace, 0, nil, func(options *metav1.ListOptions) {
		options.LabelSelector = label
	})
	p := &Pods{
		client: client, recorder: recorder, template: template,
		informers: []cache.SharedIndexInformer{templates, pods},
		templates: corelisters.NewPodTemplateLister(templates.GetIndexer()).PodTemplates(template.Namespace),
		pods:      corelisters.NewPodLister(pods.GetIndexer()).Pods(template.Namespace),
		queue:     work.NewQueue[string]("hold_pods", 100*time.Millisecond, time.Minute),
		early:     map[string]time.Time{},
	}
	changed := func(pod *corev1.Pod) {
		if pod != nil {
			p.queue.Add(pod.Spec.NodeName)
		}
	}
	_, err := cache.NewTypedSharedIndexInformer[*corev1.Pod](pods).AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Pod]{
		AddFunc:    changed,
		DeleteFunc: func(deleted cache.DeletedObject[*corev1.Pod]) { changed(deleted.OptionalObj) },
	})
	return p, err
}

// Watch fills the caches until ctx ends.
func (p *Pods) Watch(ctx context.Context) {
	for _, informer := range p.informers {
		go informer.RunWithContext(ctx)
	}
}

// HasSynced reports whether the caches are full.
func (p *Pods) HasSynced() bool { return p.informers[0].HasSynced() && p.informers[1].HasSynced() }

// Is reports whether the pod is a hold pod.
func (p *Pods) Is(pod *corev1.Pod) bool {
	return pod.Namespace == p.template.Namespace && pod.Name == p.nameFor(pod.Spec.NodeName)
}

func (p *Pods) nameFor(node string) string {
	name := p.template.Name + "-" + node
	if len(name) > validation.DNS1123SubdomainMaxLength {
		name = fmt.Sprintf("%s-%.16x", p.template.Name, sha256.Sum256([]byte(node)))
	}
	return name
}

// Create puts a hold pod on the node, unless one is there.
func (p *Pods) Create(ctx context.Context, node string) error {
	template, err := p.templates.Get(p.template.Name)
	if err != nil {
		return err
	}
	spec := template.Template.DeepCopy()
	pod := &corev1.Pod{ObjectMeta: spec.ObjectMeta, Spec: spec.Spec}
	pod.Name, pod.Spec.NodeName = p.nameFor(node), node
	metav1.SetMetaDataLabel(&pod.ObjectMeta, label, "true")
	// kubectl drain refuses a pod with no controller. The Node will not do as
	// one, because Karpenter takes its pods for static pods and ignores them.
	pod.OwnerReferences = []metav1.OwnerReference{{
		APIVersion: "v1", Kind: "PodTemplate", Name: template.Name, UID: template.UID, Controller: new(true),
	}}
	if _, err = p.client.CoreV1().Pods(p.template.Namespace).Create(ctx, pod, metav1.CreateOptions{}); !apierrors.IsAlreadyExists(err) {
		return err
	}
	return nil
}

// Set takes the nodes that have a signal, and whether to hold each.
func (p *Pods) Set(leaving map[string]bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for node, hold := range leaving {
		if held, was := p.leaving[node]; !was || held != hold {
			p.queue.Add(node)
		}
	}
	for node := range p.leaving {
		if _, still := leaving[node]; !still {
			// Its signal has been and gone, so its pod is not early.
			p.early[node] = time.Time{}
			p.queue.Add(node)
		}
	}
	p.leaving = leaving
}

// Run makes and deletes pods until ctx ends.
func (p *Pods) Run(ctx context.Context, workers int) {
	work.Run(ctx, p.queue, workers, func(ctx context.Context, node string) {
		if err := p.sync(ctx, node); err != nil && !errors.Is(err, context.Canceled) {
			p.recorder.Eventf(&corev1.ObjectReference{Kind: "Node", Name: node, UID: types.UID(node)},
				corev1.EventTypeWarning, "HoldPodFailed", "Cannot make or delete the hold pod: %v", err)
			p.queue.AddRateLimited(node)
			return
		}
		p.queue.Forget(node)
	})
}

func (p *Pods) sync(ctx context.Context, node string) error {
	pod, err := p.pods.Get(p.nameFor(node))
	exists := err == nil
	switch hold, wait := p.decide(node, exists); {
	case wait > 0:
		p.queue.AddAfter(node, wait)
	case hold && !exists:
		return p.Create(ctx, node)
	case !hold && exists:
		options := metav1.DeleteOptions{GracePeriodSeconds: new(int64(0)), Preconditions: metav1.NewUIDPreconditions(string(pod.UID))}
		if err := p.client.CoreV1().Pods(pod.Namespace).Delete(ctx, pod.Name, options); !apierrors.IsNotFound(err) && !apierrors.IsConflict(err) {
			return err
		}
	}
	return nil
}

// decide says whether the node should have a pod, or how long to wait for the answer.
func (p *Pods) decide(node string, exists bool) (hold bool, wait time.Duration) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.leaving == nil {
		return false, time.Second
	}
	hold, signalled := p.leaving[node]
	if signalled || !exists {
		delete(p.early, node)
		return hold, 0
	}
	if _, seen := p.early[node]; !seen {
		p.early[node] = time.Now()
	}
	return false, time.Until(p.early[node].Add(signalGrace))
}
