package rollout

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	utilruntime "k8s.io/apimachinery/pkg/util/runtime"
	coreinformers "k8s.io/client-go/informers/core/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/utils/ptr"

	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/plan"
)

// Pods watches the pods that were given a sleep, and no others.
type Pods struct {
	informer  cache.SharedIndexInformer
	indexer   cache.TypedIndexer[*corev1.Pod]
	lister    corelisters.PodLister
	endpoints endpoints.Index
}

// NewPods returns Pods that know of no sleep until Watch is called.
func NewPods(client kubernetes.Interface, index endpoints.Index) (*Pods, error) {
	informer := coreinformers.NewFilteredPodInformer(client, metav1.NamespaceAll, 0,
		cache.Indexers{},
		func(options *metav1.ListOptions) { options.LabelSelector = SleepLabel })
	typed := cache.NewTypedSharedIndexInformer[*corev1.Pod](informer)
	err := typed.AddTypedIndexers(cache.TypedIndexers[*corev1.Pod]{byLabel: func(pod *corev1.Pod) (keys []string, _ error) {
		for key, value := range pod.Labels {
			keys = append(keys, labelKey(pod.Namespace, key, value))
		}
		return keys, nil
	}})
	pods := &Pods{informer: informer, indexer: typed.GetTypedIndexer(), lister: corelisters.NewPodLister(informer.GetIndexer()), endpoints: index}
	return pods, errors.Join(err, informer.SetTransform(slim))
}

const byLabel = "label"

func labelKey(namespace, key, value string) string { return namespace + "/" + key + "=" + value }

// candidates returns the pods that have the rarest of the Service's labels.
func (p *Pods) candidates(service *corev1.Service) (pods []*corev1.Pod) {
	for key, value := range service.Spec.Selector {
		found, err := p.indexer.ByTypedIndex(byLabel, labelKey(service.Namespace, key, value))
		utilruntime.Must(err) // Only a missing index fails.
		if len(found) == 0 {
			return nil
		} else if pods == nil || len(found) < len(pods) {
			pods = found
		}
	}
	return pods
}

// slim keeps only what this package reads.
func slim(object any) (any, error) {
	pod, ok := object.(*corev1.Pod)
	if !ok {
		return nil, errors.New("the pod informer was given no pod")
	}
	pod.Annotations, pod.ManagedFields = nil, nil
	for _, containers := range [][]corev1.Container{pod.Spec.Containers, pod.Spec.InitContainers} {
		for i, container := range containers {
			containers[i] = corev1.Container{Lifecycle: container.Lifecycle}
		}
	}
	pod.Spec = corev1.PodSpec{
		NodeName: pod.Spec.NodeName, TerminationGracePeriodSeconds: pod.Spec.TerminationGracePeriodSeconds,
		Containers: pod.Spec.Containers, InitContainers: pod.Spec.InitContainers,
	}
	pod.Status = corev1.PodStatus{Phase: pod.Status.Phase, Conditions: pod.Status.Conditions}
	return pod, nil
}

// Watch fills the cache until ctx ends.
func (p *Pods) Watch(ctx context.Context) { go p.informer.RunWithContext(ctx) }

// HasSynced reports whether the cache is full.
func (p *Pods) HasSynced() bool { return p.informer.HasSynced() }

// OnChange has changed called with each pod that comes or changes.
func (p *Pods) OnChange(changed func(*corev1.Pod)) error {
	_, err := cache.NewTypedSharedIndexInformer[*corev1.Pod](p.informer).AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Pod]{
		AddFunc:    changed,
		UpdateFunc: func(_, pod *corev1.Pod) { changed(pod) },
		DeleteFunc: func(deleted cache.DeletedObject[*corev1.Pod]) {
			if deleted.OptionalObj != nil {
				changed(deleted.OptionalObj)
			}
		},
	})
	return err
}

// Of returns the Service's pods as the planner needs them, other than the one
// with the UID except. It returns none for a Service that has no handovers.
func (p *Pods) Of(service *corev1.Service, except types.UID) []plan.Pod {
	if !endpoints.IsLocal(service) || keepsTerminating(service) {
		return nil
	}
	sleepers := map[types.UID]*corev1.Pod{}
	for _, pod := range p.candidates(service) {
		if selects(service, pod) && shortestSleep(pod) > 0 {
			sleepers[pod.UID] = pod
		}
	}
	if len(sleepers) == 0 && !service.Spec.PublishNotReadyAddresses {
		return nil
	}

	var pods []plan.Pod
	listed := map[types.UID]bool{except: true}
	for _, endpoint := range p.endpoints.All(service.Namespace, service.Name) {
		if endpoint.PodUID != "" && listed[endpoint.PodUID] {
			continue
		}
		listed[endpoint.PodUID] = true
		planned := plan.Pod{Node: endpoint.Node, Terminating: endpoint.Terminating}
		if sleeper := sleepers[endpoint.PodUID]; sleeper != nil {
			// The pod's word on its deletion counts, since only it says when the sleep ends.
			planned = describe(sleeper)
		}
		planned.Serving = endpoint.Serving
		pods = append(pods, planned)
	}
	for uid, pod := range sleepers {
		finished := pod.Status.Phase == corev1.PodSucceeded || pod.Status.Phase == corev1.PodFailed
		if !listed[uid] && pod.DeletionTimestamp == nil && !finished {
			pods = append(pods, describe(pod))
		}
	}
	return pods
}

func describe(pod *corev1.Pod) plan.Pod {
	described := plan.Pod{
		Node: pod.Spec.NodeName, Terminating: pod.DeletionTimestamp != nil, Sleeps: true,
		Revision: cmp.Or(pod.Labels[appsv1.DefaultDeploymentUniqueLabelKey], pod.Labels[appsv1.ControllerRevisionHashLabelKey]),
	}
	if i := slices.IndexFunc(pod.Status.Conditions, func(c corev1.PodCondition) bool { return c.Type == corev1.PodReady }); i >= 0 {
		described.ReadySince = pod.Status.Conditions[i].LastTransitionTime.UTC()
	}
	if described.Terminating {
		// The timestamp is the end of the grace period, which a deletion can shorten.
		grace := ptr.Deref(pod.DeletionGracePeriodSeconds, 0)
		described.StopsAt = pod.DeletionTimestamp.UTC().Add(time.Duration(min(shortestSleep(pod), grace)-grace) * time.Second)
	}
	return described
}
