// Package clouds lists the clouds that a lab can run in.
package clouds

import (
	"context"
	"fmt"
	"io"
	"maps"
	"net/http"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/console"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/haproxy"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/aws"
	"github.com/lameduck-lb/lameduck/providers/azure"
	"github.com/lameduck-lb/lameduck/providers/gcp"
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
	// Schema is what FindSchema returned.
	Schema string
}

// Cloud is a simulator and the provider that talks to it.
type Cloud struct {
	// FindSchema, if set, returns the path of the API's description. It needs the
	// caller's Go toolchain, which the lab's own processes lack.
	FindSchema func(checkout string) (string, error)
	Simulate   func(Setting) sim.Cloud
	// Provide is nil where no controller makes the balancers.
	Provide Provide
	// Console and ServeExpired, the API's answer to expired credentials, are nil where there is no API.
	Console      func(console.Account) (console.Console, error)
	ServeExpired http.HandlerFunc
	// SpotWarning is how long a machine lives after its spot notice, or zero if there is none.
	SpotWarning time.Duration
	// PreemptsUnwarned says that a machine gets that warning only if it was asked for.
	PreemptsUnwarned bool
	// ProxyProtocol holds the annotations that ask for a PROXY header, where the balancer can send one.
	ProxyProtocol map[string]string
}

// Provide makes a provider from the text of its cloud config.
type Provide func(ctx context.Context, cloudConfig io.Reader, cluster string) (providers.Provider, error)

func provide[Config any](parse func(io.Reader) (Config, error), connect func(context.Context, Config, string) (providers.Provider, error)) Provide {
	return func(ctx context.Context, cloudConfig io.Reader, cluster string) (providers.Provider, error) {
		config, err := parse(cloudConfig)
		if err != nil {
			return nil, err
		}
		return connect(ctx, config, cluster)
	}
}

var byName = map[string]Cloud{
	"aws": {
		SpotWarning: 2 * time.Minute,
		Simulate: func(s Setting) sim.Cloud {
			return awssim.New(awssim.Options{Cluster: s.Cluster, Timing: s.Timing, Seed: s.Seed, Network: &s.Network})
		},
		Provide: provide(aws.ParseConfig, aws.New),
		Console: console.AWS, ServeExpired: awssim.ServeExpired,
		ProxyProtocol: map[string]string{"service.beta.kubernetes.io/aws-load-balancer-proxy-protocol": "*"},
	},
	"azure": {
		SpotWarning: 30 * time.Second,
		Simulate: func(s Setting) sim.Cloud {
			return azuresim.New(azuresim.Options{
				Cluster: s.Cluster, Timing: s.Timing, Seed: s.Seed, Network: &s.Network,
				Quirks: azuresim.Quirks{DropUnechoedMembers: true, DropInlineAddresses: true},
			})
		},
		Provide: provide(azure.ParseConfig, azure.New),
		Console: console.Azure, ServeExpired: azuresim.ServeExpired,
	},
	"gcp": {
		SpotWarning: 2 * time.Minute, PreemptsUnwarned: true,
		FindSchema: gcpsim.FindDiscovery,
		Simulate: func(s Setting) sim.Cloud {
			return gcpsim.New(gcpsim.Options{Cluster: s.Cluster, Timing: s.Timing, Seed: s.Seed, Network: &s.Network, Discovery: s.Schema})
		},
		Provide: provide(gcp.ParseConfig, gcp.New),
		Console: console.GCP, ServeExpired: gcpsim.ServeExpired,
	},
	"none": {
		ProxyProtocol: map[string]string{haproxy.ProxyAnnotation: "true"},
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
