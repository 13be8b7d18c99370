package main

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"slices"
	"strings"

	cloudprovider "k8s.io/cloud-provider"

	"github.com/lameduck-lb/lameduck/internal/cloudconfig"
	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/providers/aws"
	"github.com/lameduck-lb/lameduck/providers/azure"
	"github.com/lameduck-lb/lameduck/providers/gcp"
)

// connector opens a cloud whose config file has been read.
type connector func(ctx context.Context, clusterName string) (providers.Provider, error)

// drainOnly names the mode that has no provider.
const drainOnly = "none"

// reader reads one cloud's config file, and contacts nothing.
type reader func(io.Reader) (*cloud, error)

var clouds = map[string]reader{
	drainOnly: func(io.Reader) (*cloud, error) { return &cloud{}, nil },
	"aws":     configured(aws.ParseConfig, aws.New),
	"azure":   configured(azure.ParseConfig, azure.New),
	"gcp":     configured(gcp.ParseConfig, gcp.New),
}

type cloudConfig interface {
	Preview(clusterName string) cloudconfig.Preview
}

func configured[Config cloudConfig](parse func(io.Reader) (Config, error), connect func(context.Context, Config, string) (providers.Provider, error)) reader {
	return func(file io.Reader) (*cloud, error) {
		config, err := parse(file)
		return &cloud{config: config, connect: func(ctx context.Context, clusterName string) (providers.Provider, error) {
			return connect(ctx, config, clusterName)
		}}, err
	}
}

func init() {
	for name, read := range clouds {
		cloudprovider.RegisterCloudProvider(name, func(file io.Reader) (cloudprovider.Interface, error) {
			c, err := read(file)
			c.name = name
			return c, err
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
		return nil, fmt.Errorf("--cloud-config %s:\n%w", cmp.Or(configPath, "is not given"), err)
	}
	return registered.(*cloud), nil
}

// cloud is a provider as the library knows it. It offers none of the library's
// own services: nodes and routes stay with the vendor's manager, and our
// controller speaks to providers.Provider.
type cloud struct {
	name     string
	config   cloudConfig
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
