package reconcile

import (
	"context"
	"slices"
	"testing"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/tools/record"

	"github.com/lameduck-lb/lameduck/internal/annotation"
	"github.com/lameduck-lb/lameduck/providers"
)

// immovable refuses every plan until its balancer has been deleted.
type immovable struct {
	providers.Provider
	exists    bool
	published []bool
}

func (p *immovable) Ensure(_ context.Context, plan providers.Plan) (providers.Status, error) {
	if p.published = append(p.published, plan.Published); p.exists {
		return providers.Status{}, &providers.Error{Reason: providers.ReasonAddressChangeRefused}
	}
	return providers.Status{}, nil
}

func (p *immovable) Delete(context.Context, providers.Owner) error {
	p.exists = false
	return nil
}

func TestAPlanIsPublishedOnlyWhileTheServiceHasItsAddress(t *testing.T) {
	const address = "198.51.100.1"
	serving := &corev1.Service{}
	serving.Annotations = map[string]string{annotation.ReplaceAddress.Name: address}
	serving.Status.LoadBalancer.Ingress = []corev1.LoadBalancerIngress{{IP: address}}
	for name, c := range map[string]struct {
		service *corev1.Service
		exists  bool
		want    []bool
	}{
		"new":      {&corev1.Service{}, false, []bool{false}},
		"replaced": {serving, true, []bool{true, false}},
	} {
		provider := &immovable{exists: c.exists}
		r := &Reconciler{config: Config{Provider: provider, Recorder: record.NewFakeRecorder(1)}}
		if _, err := r.build(t.Context(), c.service, providers.Plan{}, &history{}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
		if !slices.Equal(provider.published, c.want) {
			t.Errorf("%s: the plans had Published %v, want %v", name, provider.published, c.want)
		}
	}
}
