package rollout

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/informers"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"
	"k8s.io/client-go/tools/record"
	"k8s.io/client-go/util/workqueue"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/work"
)

const (
	// adviceDelay gathers a rollout's many changes into few looks.
	adviceDelay = 2 * time.Second
	// maxLookups is how many of a Service's pods are read from the API server.
	// They mostly share one template, and watching every pod would cost far more.
	maxLookups = 3
)

// Advisor keeps each Service's Condition current.
type Advisor struct {
	Client    kubernetes.Interface
	Recorder  record.EventRecorder
	Balancers Balancers
	Pods      *Pods
	// Offered says that the webhook is installed.
	Offered bool

	services corelisters.ServiceLister
	queue    workqueue.TypedRateLimitingInterface[cache.ObjectName]
}

// Register must be called once, before the informers start.
func (a *Advisor) Register(factory informers.SharedInformerFactory) error {
	services := factory.Core().V1().Services()
	a.services, a.queue = services.Lister(), work.NewQueue[cache.ObjectName]("rollout_advice", time.Second, time.Minute)
	serviceChanged := func(service *corev1.Service) { a.queue.AddAfter(cache.MetaObjectToName(service), adviceDelay) }
	sliceChanged := func(slice *discoveryv1.EndpointSlice) {
		a.queue.AddAfter(cache.NewObjectName(slice.Namespace, slice.Labels[discoveryv1.LabelServiceName]), adviceDelay)
	}
	_, servicesErr := services.TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*corev1.Service]{
		AddFunc:    serviceChanged,
		UpdateFunc: func(_, service *corev1.Service) { serviceChanged(service) },
	})
	_, slicesErr := factory.Discovery().V1().EndpointSlices().TypedInformer().AddTypedEventHandler(cache.TypedResourceEventHandlerFuncs[*discoveryv1.EndpointSlice]{
		AddFunc:    sliceChanged,
		UpdateFunc: func(_, slice *discoveryv1.EndpointSlice) { sliceChanged(slice) },
	})
	return errors.Join(servicesErr, slicesErr)
}

// Run advises until ctx ends. One worker leaves the API's rate budget to drains.
func (a *Advisor) Run(ctx context.Context) {
	work.Run(ctx, a.queue, 1, func(ctx context.Context, name cache.ObjectName) {
		if err := a.sync(ctx, name); err != nil && !apierrors.IsNotFound(err) {
			klog.FromContext(ctx).Error(err, "Cannot advise on rollouts", "service", name)
			a.queue.AddRateLimited(name)
			return
		}
		a.queue.Forget(name)
	})
}

func (a *Advisor) sync(ctx context.Context, name cache.ObjectName) error {
	service, err := a.services.Services(name.Namespace).Get(name.Name)
	if err != nil {
		return err
	}
	var condition metav1.Condition
	if a.Balancers.Has(service) {
		known := advice{offered: a.Offered}
		var pods []*corev1.Pod
		if endpoints.IsLocal(service) {
			if pods, err = a.sample(ctx, service); err != nil {
				return err
			}
			known.timing = a.Balancers.Timing(service)
		}
		condition = known.forService(service, pods)
	}
	return a.write(ctx, service, condition)
}

// sample returns the Service's ready pods that were given a sleep, and a few of the others.
func (a *Advisor) sample(ctx context.Context, service *corev1.Service) ([]*corev1.Pod, error) {
	ready := a.Pods.endpoints.Ready(service.Namespace, service.Name)
	slices.SortFunc(ready, func(a, b endpoints.Endpoint) int { return cmp.Compare(a.Pod, b.Pod) })
	var pods []*corev1.Pod
	lookups := 0
	for _, endpoint := range slices.CompactFunc(ready, func(a, b endpoints.Endpoint) bool { return a.Pod == b.Pod }) {
		pod, err := a.Pods.lister.Pods(service.Namespace).Get(endpoint.Pod)
		if err != nil && endpoint.Pod != "" && lookups < maxLookups {
			lookups++
			pod, err = a.Client.CoreV1().Pods(service.Namespace).Get(ctx, endpoint.Pod, metav1.GetOptions{})
		}
		if err == nil {
			pods = append(pods, pod)
		} else if !apierrors.IsNotFound(err) {
			return nil, err
		}
	}
	return pods, nil
}

// conditionPatch is a strategic merge patch, which leaves other conditions alone.
type conditionPatch struct {
	Metadata struct {
		UID types.UID `json:"uid"`
	} `json:"metadata"`
	Status struct {
		Conditions [1]struct {
			metav1.Condition
			Directive string `json:"$patch,omitempty"`
		} `json:"conditions"`
	} `json:"status"`
}

// write removes the condition if the new one has no reason.
func (a *Advisor) write(ctx context.Context, service *corev1.Service, condition metav1.Condition) error {
	var patch conditionPatch
	patch.Metadata.UID = service.UID
	change, conditions := &patch.Status.Conditions[0], slices.Clone(service.Status.Conditions)
	condition.ObservedGeneration = service.Generation
	switch {
	case condition.Reason == "" && meta.RemoveStatusCondition(&conditions, Condition):
		change.Type, change.Directive = Condition, "delete"
	case condition.Reason != "" && meta.SetStatusCondition(&conditions, condition):
		change.Condition = *meta.FindStatusCondition(conditions, Condition)
	default:
		return nil
	}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	if _, err := a.Client.CoreV1().Services(service.Namespace).Patch(ctx, service.Name, types.StrategicMergePatchType, body, metav1.PatchOptions{}, "status"); err != nil {
		return err
	}
	if condition.Status == metav1.ConditionFalse {
		a.Recorder.Event(service, corev1.EventTypeWarning, condition.Reason, condition.Message)
	}
	return nil
}
