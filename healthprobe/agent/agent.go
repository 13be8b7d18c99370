//go:build linux

// Package agent is the node health agent. While the controller's verdict says
// that its node is leaving, it fails the balancers' probes in kube-proxy's
// place and reports the flows that remain. It also answers for pods that hand
// over to their replacements, and reports the cloud's termination notices.
package agent

import (
	"context"
	"fmt"
	"net"

	"golang.org/x/sync/errgroup"
	"k8s.io/client-go/rest"

	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/answer"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/autoscaler"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/cluster"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/conntrack"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/flows"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/kubeproxy"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/notice"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/redirect"
)

// Run runs the agent until the context ends, and then hands the probes back to
// kube-proxy. It outlasts faults of the API server and of nftables.
func Run(ctx context.Context, api *rest.Config, config Config) error {
	client, err := cluster.New(api)
	if err != nil {
		return err
	}
	listener, err := net.ListenTCP("tcp", &net.TCPAddr{Port: int(config.Port)})
	if err != nil {
		return fmt.Errorf("the agent's port must be free on every node: %w", err)
	}
	kubeProxy := kubeproxy.New()
	loop := &loop{
		config:    config,
		client:    client,
		kubeProxy: kubeProxy,
		answers:   answer.NewHandler(kubeProxy, int32(config.KubeProxyPort)),
		vip:       vipRelay{ports: config.VIPProbePorts},
		table:     redirect.New(config.Port),
		notices:   notices{config: config, publisher: notice.NewPublisher(client), readings: make(chan notice.Reading)},
		scaleDown: autoscaler.Deadline{Lift: func(ctx context.Context) error { return client.LiftAutoscalerDelay(ctx, config.NodeName) }},
		reporter: flows.NewReporter(client, flows.Host{
			Conntrack:        conntrack.Dump,
			Addresses:        net.InterfaceAddrs,
			KubeProxyAnswers: func() bool { return kubeProxy.RunsOn(int32(config.KubeProxyPort)) },
		}),
	}

	group, ctx := errgroup.WithContext(ctx)
	// The port closes last, so that no probe is redirected to a closed one.
	serving, stopServing := context.WithCancel(context.WithoutCancel(ctx))
	events := make(chan cluster.NodeEvent)
	group.Go(func() error { return answer.Serve(serving, listener, loop.answers) })
	group.Go(func() error { client.WatchNode(ctx, config.NodeName, events); return nil })
	group.Go(func() error { loop.reporter.Run(ctx); return nil })
	group.Go(func() error { loop.notices.publisher.Run(ctx); return nil })
	group.Go(func() error {
		defer loop.notices.polling.Wait()
		defer loop.vip.running.Wait()
		defer stopServing()
		return loop.run(ctx, events)
	})
	return group.Wait()
}
