package servicecontroller

import (
	"errors"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/informers"
)

// slimCaches drops what makes up most of a Node, and is never read.
func slimCaches(factory informers.SharedInformerFactory) error {
	slim := func(object any) (any, error) {
		if meta, ok := object.(metav1.Object); ok {
			meta.SetManagedFields(nil)
		}
		if node, ok := object.(*corev1.Node); ok {
			node.Status = corev1.NodeStatus{Conditions: node.Status.Conditions, Addresses: node.Status.Addresses}
		}
		return object, nil
	}
	return errors.Join(
		factory.Core().V1().Nodes().Informer().SetTransform(slim),
		factory.Core().V1().Services().Informer().SetTransform(slim),
		factory.Discovery().V1().EndpointSlices().Informer().SetTransform(slim))
}
