// Package clouds lists the clouds that a lab can run in.
package clouds

import (
	"context"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/haproxy"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/aws"
)

// Setting is what a lab gives its cloud.
type Setting struct {
	Cluster string
	Timing  sim.Timing
	Seed    uint64
	Network sim.Network
	Tools   tools.Tools
	// Dir and LogDir are for the cloud's own files.
	Dir, LogDir string
	// Kubeconfig exists by the time that the cloud runs.
	Kubeconfig string
}

// Cloud is a simulator and the provider that talks to it.
type Cloud struct {
	Simulate func(Setting) sim.Cloud
	// Provide is nil where no controller makes the balancers.
	Provide func(ctx context.Context, cloudConfig io.Reader, cluster string) (providers.Provider, error)
	// SpotWarning is how long a machine lives after its spot notice, or zero if there is none.
	SpotWarning time.Duration
	// PreemptsUnwarned says that a machine gets that warning only if it was asked for.
	PreemptsUnwarned bool
}

var byName = map[string]Cloud{
	"aws": {
		SpotWarning: 2 * time.Minute,
		Simulate: func(s Setting) sim.Cloud {
			return awssim.New(awssim.Options{Cluster: s.Cluster, Timing: s.Timing, Seed: s.Seed, Network: &s.Network})
		},
		Provide: func(ctx context.Context, cloudConfig io.Reader, cluster string) (providers.Provider, error) {
			config, err := aws.ParseConfig(cloudConfig)
			if err != nil {
				return nil, err
			}
			return aws.New(ctx, config, cluster)
		},
	},
	"none": {
		Simulate: func(s Setting) sim.Cloud {
			return haproxy.New(haproxy.Options{
				Program: s.Tools.Path(tools.HAProxy), Log: filepath.Join(s.LogDir, "haproxy.log"),
				Dir: s.Dir, Kubeconfig: s.Kubeconfig, Addresses: s.Network.Public,
			})
		},
	},
}

// Names lists the clouds, for people to read.
func Names() string { return NamesWhere(func(Cloud) bool { return true }) }

// NamesWhere lists some of the clouds, for people to read.
func NamesWhere(wanted func(Cloud) bool) string {
	names := slices.DeleteFunc(slices.Sorted(maps.Keys(byName)), func(name string) bool { return !wanted(byName[name]) })
	return strings.Join(names, ", ")
}

// Named returns the cloud that --cloud calls name.
func Named(name string) (Cloud, error) {
	cloud, found := byName[name]
	if !found {
		return Cloud{}, fmt.Errorf("--cloud %q is not supported: choose from %s", name, Names())
	}
	return cloud, nil
}
