package gcp

import (
	"cmp"
	"context"
	"net/http"
	"slices"
	"time"

	compute "cloud.google.com/go/compute/apiv1"
	"cloud.google.com/go/compute/apiv1/computepb"
	"google.golang.org/protobuf/proto"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/providers"
)

const (
	evenPolicy     = "MAGLEV"
	weightedPolicy = "WEIGHTED_MAGLEV"
)

func probeOf(check *computepb.HealthCheck) healthprobe.Probe {
	return healthprobe.Probe{
		Port:               check.GetHttpHealthCheck().GetPort(),
		Path:               check.GetHttpHealthCheck().GetRequestPath(),
		Interval:           time.Duration(check.GetCheckIntervalSec()) * time.Second,
		HealthyThreshold:   check.GetHealthyThreshold(),
		UnhealthyThreshold: check.GetUnhealthyThreshold(),
	}
}

func (b *balancer) ensureCheck(ctx context.Context, d *design, have *computepb.HealthCheck) (err error) {
	c, want := b.cloud, &computepb.HealthCheck{
		Name: &b.name, Description: b.description(), Type: new("HTTP"), LogConfig: have.GetLogConfig(),
		CheckIntervalSec: new(seconds(d.Probe.Interval)), TimeoutSec: new(seconds(probeTimeout(d.Probe))),
		HealthyThreshold: &d.Probe.HealthyThreshold, UnhealthyThreshold: &d.Probe.UnhealthyThreshold,
		HttpHealthCheck: &computepb.HTTPHealthCheck{PortSpecification: new("USE_FIXED_PORT"), Port: &d.Probe.Port, RequestPath: &d.Probe.Path},
	}
	switch request := have.GetHttpHealthCheck(); {
	case have == nil:
		err = c.write(ctx, "create health check "+b.name, func(id *string) (*compute.Operation, error) {
			return c.checks.Insert(ctx, &computepb.InsertRegionHealthCheckRequest{Project: c.project, Region: c.region, RequestId: id, HealthCheckResource: want})
		})
	case probeOf(have) != d.Probe || have.GetTimeoutSec() != want.GetTimeoutSec() || request.GetResponse() != "" || cmp.Or(request.GetProxyHeader(), "NONE") != "NONE":
		err = c.write(ctx, "update health check "+b.name, func(id *string) (*compute.Operation, error) {
			return c.checks.Update(ctx, &computepb.UpdateRegionHealthCheckRequest{Project: c.project, Region: c.region, RequestId: id, HealthCheck: b.name, HealthCheckResource: want})
		})
	}
	if err == nil {
		b.memory.setProbe(d.Probe)
	}
	return err
}

// serviceSettings are the fields of the backend service that Ensure keeps. The
// backends are not among them.
func (b *balancer) serviceSettings(d *design, have *computepb.BackendService) *computepb.BackendService {
	settings := &computepb.BackendService{
		// It takes rules of both protocols, so an edit of the ports never replaces it.
		Protocol:           new("UNSPECIFIED"),
		HealthChecks:       []string{b.cloud.regional("healthChecks", b.name)},
		ConnectionDraining: &computepb.ConnectionDraining{DrainingTimeoutSec: new(seconds(d.draining))},
		// It spreads flows as NONE does, but UDP flows are tracked too.
		SessionAffinity: new("CLIENT_IP_PORT_PROTO"),
		ConnectionTrackingPolicy: &computepb.BackendServiceConnectionTrackingPolicy{
			TrackingMode: new("PER_CONNECTION"), ConnectionPersistenceOnUnhealthyBackends: new("DEFAULT_FOR_PROTOCOL"),
		},
	}
	if d.ClientIPAffinity {
		settings.SessionAffinity = new("CLIENT_IP")
	}
	if d.weighted {
		settings.LocalityLbPolicy = new(weightedPolicy)
	} else if have.GetLocalityLbPolicy() == weightedPolicy {
		settings.LocalityLbPolicy = new(evenPolicy)
	}
	return settings
}

func hasSettings(have, want *computepb.BackendService) bool {
	summary := func(s *computepb.BackendService) [5]string {
		tracking := s.GetConnectionTrackingPolicy()
		return [...]string{
			s.GetProtocol(), s.GetSessionAffinity(), cmp.Or(s.GetLocalityLbPolicy(), have.GetLocalityLbPolicy()),
			cmp.Or(tracking.GetTrackingMode(), "PER_CONNECTION"), cmp.Or(tracking.GetConnectionPersistenceOnUnhealthyBackends(), "DEFAULT_FOR_PROTOCOL"),
		}
	}
	return summary(have) == summary(want) && proto.Equal(have.GetConnectionDraining(), want.GetConnectionDraining()) &&
		slices.EqualFunc(have.GetHealthChecks(), want.GetHealthChecks(), func(a, b string) bool { return nameIn(a) == nameIn(b) })
}

func (b *balancer) ensureService(ctx context.Context, d *design, have *computepb.BackendService) error {
	c, want := b.cloud, b.serviceSettings(d, have)
	if have != nil && hasSettings(have, want) {
		return nil
	}
	defer b.memory.expire()
	return b.building.With(ctx, func() error {
		if have != nil {
			return b.patchService(ctx, have, func(have *computepb.BackendService) *computepb.BackendService { return b.serviceSettings(d, have) })
		}
		want.Name, want.Description, want.LoadBalancingScheme = &b.name, b.description(), new(d.scheme())
		if d.internal {
			want.Network = c.networkLink()
		}
		return c.write(ctx, "create backend service "+b.name, func(id *string) (*compute.Operation, error) {
			return c.services.Insert(ctx, &computepb.InsertRegionBackendServiceRequest{Project: c.project, Region: c.region, RequestId: id, BackendServiceResource: want})
		})
	})
}

// getService returns ErrNotFound if there is none, and a refusal if it is another's.
func (b *balancer) getService(ctx context.Context) (*computepb.BackendService, error) {
	c := b.cloud
	service, err := get(ctx, c, "read backend service "+b.name, c.services.Get,
		&computepb.GetRegionBackendServiceRequest{Project: c.project, Region: c.region, BackendService: b.name})
	switch {
	case isNotFound(err):
		err = providers.ErrNotFound
	case err != nil || b.owns(service):
		return service, err
	default:
		err = b.claim(kindService, service)
	}
	b.memory.forget()
	return nil, err
}

// patchService writes what change makes of the service, and reads it again if another writer came first.
func (b *balancer) patchService(ctx context.Context, have *computepb.BackendService, change func(have *computepb.BackendService) *computepb.BackendService) error {
	c := b.cloud
	for tries := 1; ; tries++ {
		patch := change(have)
		patch.Fingerprint = have.Fingerprint
		err := c.write(ctx, "update backend service "+b.name, func(id *string) (*compute.Operation, error) {
			return c.services.Patch(ctx, &computepb.PatchRegionBackendServiceRequest{
				Project: c.project, Region: c.region, RequestId: id, BackendService: b.name, BackendServiceResource: patch,
			})
		})
		if tries == maxTries || !hasStatus(err, http.StatusPreconditionFailed) {
			return err
		}
		if have, err = b.getService(ctx); err != nil {
			return err
		}
	}
}
