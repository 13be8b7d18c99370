package model

import (
	"context"
	"encoding/json"
	"errors"
	"strconv"

	corev1 "k8s.io/api/core/v1"
	discoveryv1 "k8s.io/api/discovery/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/util/strategicpatch"
	"k8s.io/apimachinery/pkg/watch"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/fake"
	k8stesting "k8s.io/client-go/testing"
)

const namespace = "shop"

var (
	serviceResource = corev1.SchemeGroupVersion.WithResource("services")
	nodeResource    = corev1.SchemeGroupVersion.WithResource("nodes")
	sliceResource   = discoveryv1.SchemeGroupVersion.WithResource("endpointslices")
)

type object interface {
	runtime.Object
	metav1.Object
}

// store adds to the fake's tracker what the controller relies on: versions and finalizers.
func (w *world) store(resource schema.GroupVersionResource, o object) {
	w.version++
	o.SetResourceVersion(strconv.Itoa(w.version))
	if o.GetDeletionTimestamp() != nil && len(o.GetFinalizers()) == 0 {
		w.erase(resource, o)
	} else if apierrors.IsNotFound(w.objects.Update(resource, o, o.GetNamespace())) {
		must(w.objects.Create(resource, o, o.GetNamespace()))
	}
}

func (w *world) erase(resource schema.GroupVersionResource, o object) {
	must(w.objects.Delete(resource, o.GetNamespace(), o.GetName()))
}

// lookUp returns a copy, or nil.
func lookUp[T object](w *world, resource schema.GroupVersionResource, namespace, name string) T {
	found, _ := w.objects.Get(resource, namespace, name)
	typed, _ := found.(T)
	return typed
}

func (w *world) service(name string) *corev1.Service {
	return lookUp[*corev1.Service](w, serviceResource, namespace, name)
}

func (w *world) node(name string) *corev1.Node {
	return lookUp[*corev1.Node](w, nodeResource, "", name)
}

// client is the API server as one process sees it, until that dies.
func (w *world) client(life context.Context) kubernetes.Interface {
	client, read := &fake.Clientset{}, k8stesting.ObjectReaction(w.objects)
	client.AddReactor("*", "*", func(action k8stesting.Action) (bool, runtime.Object, error) {
		w.mu.Lock()
		defer w.mu.Unlock()
		if life.Err() != nil {
			return true, nil, life.Err()
		}
		if patch, ok := action.(k8stesting.PatchAction); ok {
			patched, err := w.patch(patch)
			return true, patched, err
		}
		return read(action)
	})
	client.AddWatchReactor("*", func(action k8stesting.Action) (bool, watch.Interface, error) {
		watcher, err := w.objects.Watch(action.GetResource(), action.GetNamespace(), action.(k8stesting.WatchActionImpl).ListOptions)
		return true, watcher, err
	})
	return client
}

func (w *world) patch(action k8stesting.PatchAction) (runtime.Object, error) {
	resource := action.GetResource()
	found, err := w.objects.Get(resource, action.GetNamespace(), action.GetName())
	if err != nil {
		return nil, err
	}
	old, patched := found.(object), map[schema.GroupVersionResource]object{serviceResource: &corev1.Service{}, nodeResource: &corev1.Node{}}[resource]
	text, err := json.Marshal(old)
	must(err)
	text, err = strategicpatch.StrategicMergePatch(text, action.GetPatch(), patched)
	must(err)
	must(json.Unmarshal(text, patched))
	if patched.GetResourceVersion() != old.GetResourceVersion() || patched.GetUID() != old.GetUID() {
		return nil, apierrors.NewConflict(resource.GroupResource(), old.GetName(), errors.New("it has changed"))
	}
	w.store(resource, patched)
	switch patched := patched.(type) {
	case *corev1.Service:
		w.checkStatus(patched)
	case *corev1.Node:
		w.playAgent(patched)
	}
	return patched, nil
}

// must is for what only a mistake in this test can make fail.
func must(err error) {
	if err != nil {
		panic(err)
	}
}
