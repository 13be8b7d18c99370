package main

import (
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	cloudprovider "k8s.io/cloud-provider"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/aws"
	"github.com/lameduck-lb/lameduck/providers/azure"
	"github.com/lameduck-lb/lameduck/providers/gcp"
)

// connector opens a cloud whose config file has been read.
type connector func(ctx context.Context, clusterName string) (providers.Provider, error)

// drainOnly names the mode that has no provider.
const drainOnly = "none"

var clouds = map[string]func(io.Reader) (connector, error){
	drainOnly: func(io.Reader) (connector, error) { return nil, nil },
	"aws":     configured(aws.ParseConfig, aws.New),
	"azure":   configured(azure.ParseConfig, azure.New),
	"gcp":     configured(gcp.ParseConfig, gcp.New),
}

// configured joins a cloud's two steps, of which the first contacts nothing.
func configured[Config aws.Config | azure.Config | gcp.Config](
	parse func(io.Reader) (Config, error), connect func(context.Context, Config, string) (providers.Provider, error),
) func(io.Reader) (connector, error) {
	return func(file io.Reader) (connector, error) {
		config, err := parse(file)
		return func(ctx context.Context, clusterName string) (providers.Provider, error) {
			return connect(ctx, config, clusterName)
		}, err
	}
}

func init() {
	for name, read := range clouds {
		cloudprovider.RegisterCloudProvider(name, func(file io.Reader) (cloudprovider.Interface, error) {
			connect, err := read(file)
			return &cloud{name: name, connect: connect}, err
		})
	}
}

func cloudNames() string { return strings.Join(slices.Sorted(maps.Keys(clouds)), ", ") }

// readCloud contacts nothing. The library's own InitCloudProvider would end
// the process over a missing file, before the other mistakes were listed.
func readCloud(name, configPath string) (*cloud, error) {
	if !cloudprovider.IsCloudProvider(name) {
		return nil, fmt.Errorf("--cloud-provider is %q: give one of %s", name, cloudNames())
	}
	var config io.Reader = strings.NewReader("")
	if configPath != "" {
		file, err := os.Open(configPath)
		if err != nil {
			return nil, fmt.Errorf("--cloud-config: %w", err)
		}
		defer file.Close()
		config = file
	}
	registered, err := cloudprovider.GetCloudProvider(name, config)
	if err != nil {
		return nil, fmt.Errorf("--cloud-config %s:\n%w", configPath, err)
	}
	return registered.(*cloud), nil
}

// cloud is a provider as the library knows it. It offers none of the library's
// own services: nodes and routes stay with the vendor's manager, and our
// controller speaks to providers.Provider.
type cloud struct {
	name     string
	connect  connector
	provider providers.Provider
}

func (c *cloud) Initialize(cloudprovider.ControllerClientBuilder, <-chan struct{}) {}
func (c *cloud) LoadBalancer() (cloudprovider.LoadBalancer, bool)                  { return nil, false }
func (c *cloud) Instances() (cloudprovider.Instances, bool)                        { return nil, false }
func (c *cloud) InstancesV2() (cloudprovider.InstancesV2, bool)                    { return nil, false }
func (c *cloud) Zones() (cloudprovider.Zones, bool)                                { return nil, false }
func (c *cloud) Clusters() (cloudprovider.Clusters, bool)                          { return nil, false }
func (c *cloud) Routes() (cloudprovider.Routes, bool)                              { return nil, false }
func (c *cloud) ProviderName() string                                              { return c.name }
func (c *cloud) HasClusterID() bool                                                { return true }
