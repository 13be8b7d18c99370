// Package clouds lists the clouds that a lab can run in.
package clouds

import (
	"context"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/aws"
)

// Cloud is a simulator and the provider that talks to it.
type Cloud struct {
	Simulate func(cluster string, timing sim.Timing, seed uint64, network *sim.Network) sim.Cloud
	Provide  func(ctx context.Context, cloudConfig io.Reader, cluster string) (providers.Provider, error)
}

var byName = map[string]Cloud{
	"aws": {
		Simulate: func(cluster string, timing sim.Timing, seed uint64, network *sim.Network) sim.Cloud {
			return awssim.New(awssim.Options{Cluster: cluster, Timing: timing, Seed: seed, Network: network})
		},
		Provide: func(ctx context.Context, cloudConfig io.Reader, cluster string) (providers.Provider, error) {
			config, err := aws.ParseConfig(cloudConfig)
			if err != nil {
				return nil, err
			}
			return aws.New(ctx, config, cluster)
		},
	},
}

// Names lists the clouds, for people to read.
func Names() string { return strings.Join(slices.Sorted(maps.Keys(byName)), ", ") }

// Named returns the cloud that --cloud calls name.
func Named(name string) (Cloud, error) {
	cloud, found := byName[name]
	if !found {
		return Cloud{}, fmt.Errorf("--cloud %q is not supported: choose from %s", name, Names())
	}
	return cloud, nil
}
