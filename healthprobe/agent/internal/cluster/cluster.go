// Package cluster holds the agent's calls to the API server. It uses a bare
// REST client, because a clientset would link every API group.
package cluster

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"time"

	coordinationv1 "k8s.io/api/coordination/v1"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/client-go/rest"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

const requestTimeout = 5 * time.Second

// Client talks to the API server. A write for a Node with no resourceVersion never conflicts.
type Client struct {
	rest *rest.RESTClient
}

// New makes a client without contacting the server.
func New(config *rest.Config) (*Client, error) {
	scheme := runtime.NewScheme()
	if err := errors.Join(corev1.AddToScheme(scheme), coordinationv1.AddToScheme(scheme)); err != nil {
		return nil, err
	}
	config = rest.CopyConfig(config)
	config.APIPath = "/api"
	config.GroupVersion = &corev1.SchemeGroupVersion
	config.NegotiatedSerializer = serializer.NewCodecFactory(scheme).WithoutConversion()
	client, err := rest.RESTClientFor(config)
	if err != nil {
		return nil, fmt.Errorf("configure the API client: %w", err)
	}
	return &Client{rest: client}, nil
}

// LeaseRenewTime returns when the Lease was last renewed, by its holder's clock.
func (c *Client) LeaseRenewTime(ctx context.Context, namespace, name string) (time.Time, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	var lease coordinationv1.Lease
	err := c.rest.Get().AbsPath("/apis", coordinationv1.GroupName, "v1").
		Namespace(namespace).Resource("leases").Name(name).Do(ctx).Into(&lease)
	if err != nil {
		return time.Time{}, fmt.Errorf("read Lease %s/%s: %w", namespace, name, err)
	}
	if lease.Spec.RenewTime == nil {
		return time.Time{}, fmt.Errorf("no controller has held Lease %s/%s", namespace, name)
	}
	return lease.Spec.RenewTime.Time, nil
}

// Node reads any Node.
func (c *Client) Node(ctx context.Context, name string) (*corev1.Node, error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	node := new(corev1.Node)
	return node, c.rest.Get().Resource("nodes").Name(name).Do(ctx).Into(node)
}

// SetCondition writes one condition. It fails with a conflict if the Node has
// changed, so that a report never lands on a verdict that it was not made for.
func (c *Client) SetCondition(ctx context.Context, node *corev1.Node, condition corev1.NodeCondition) error {
	return patchCondition(ctx, c, node, condition)
}

// RemoveCondition removes one condition. It fails with a conflict if the Node has changed.
func (c *Client) RemoveCondition(ctx context.Context, node *corev1.Node, conditionType corev1.NodeConditionType) error {
	return patchCondition(ctx, c, node, removal{Type: conditionType, Directive: "delete"})
}

type removal struct {
	Type      corev1.NodeConditionType `json:"type"`
	Directive string                   `json:"$patch"`
}

func patchCondition[T corev1.NodeCondition | removal](ctx context.Context, c *Client, node *corev1.Node, change T) error {
	var patch struct {
		Metadata struct {
			ResourceVersion string `json:"resourceVersion,omitempty"`
		} `json:"metadata"`
		Status struct {
			Conditions []T `json:"conditions"`
		} `json:"status"`
	}
	patch.Metadata.ResourceVersion = node.ResourceVersion
	patch.Status.Conditions = []T{change}
	body, err := json.Marshal(patch)
	if err != nil {
		return err
	}
	return c.patchStatus(ctx, node.Name, body)
}

// LiftAutoscalerDelay removes the annotation that cluster-autoscaler waits on.
func (c *Client) LiftAutoscalerDelay(ctx context.Context, node string) error {
	return c.patchStatus(ctx, node, []byte(`{"metadata":{"annotations":{"`+healthprobe.AutoscalerDelayAnnotation+`":null}}}`))
}

func (c *Client) patchStatus(ctx context.Context, node string, body []byte) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return c.rest.Patch(types.StrategicMergePatchType).
		Resource("nodes").Name(node).SubResource("status").Body(body).Do(ctx).Error()
}
