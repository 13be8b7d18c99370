//go:build linux

package agent

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"syscall"
	"time"

	"golang.org/x/sync/errgroup"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/answer"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/kubeproxy"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/listen"
)

// portRetry is the wait for a predecessor that does not share its port.
const portRetry = 50 * time.Millisecond

// bindRetry is the wait for a kube-proxy that is being removed.
const bindRetry = 500 * time.Millisecond

// ports are the agent's listeners.
type ports struct {
	config    Config
	answers   *answer.Handler
	kubeProxy *kubeproxy.Client
	group     *errgroup.Group
	// serving outlasts the loop, so that no probe is redirected to a closed port.
	serving context.Context
	// inherited says that another agent was running when this one started.
	inherited bool

	open bool
	// standingIn says that the agent holds kube-proxy's port too, and refused that it once could not.
	standingIn, refused bool
	beacon              io.Closer
}

// Started returns nil if the agent with that Config.Instance has taken over on this host.
func Started(instance string) error { return listen.Announced(instance) }

// claim opens the ports, if it can. A successor must not call it until it knows
// as much as its predecessor, since it gets every probe from then on.
func (p *ports) claim() error {
	if !p.open {
		if err := p.claimOwn(); err != nil {
			return err
		}
	}
	if p.awaitsKubeProxysPort() {
		p.bind()
	}
	return nil
}

func (p *ports) awaitsKubeProxysPort() bool { return p.open && p.config.Bind && !p.standingIn }

func (p *ports) claimOwn() error {
	own, err := listen.Shared(p.serving, p.config.Port)
	if p.inherited && errors.Is(err, syscall.EADDRINUSE) {
		// An agent of the first release shares nothing, and must go first.
		return nil
	} else if err != nil {
		return fmt.Errorf("the agent's port must be free on every node: %w", err)
	}
	p.open = true
	p.serve(answer.Redirected(own))
	return nil
}

func (p *ports) bind() {
	bound, err := listen.Shared(p.serving, p.config.KubeProxyPort)
	if err != nil {
		if !p.refused {
			klog.ErrorS(err, "Leaving kube-proxy's port to whatever holds it, until that lets go")
		}
		p.refused = true
		return
	}
	p.standingIn = true
	p.kubeProxy.StandIn(int32(p.config.KubeProxyPort), p.config.UpstreamURL)
	p.serve(answer.Bound(bound))
}

func (p *ports) serve(listener net.Listener) {
	p.group.Go(func() error { return answer.Serve(p.serving, listener, p.answers) })
}

// announce lets the predecessor be stopped.
func (p *ports) announce() (err error) {
	if p.beacon == nil && p.config.Instance != "" {
		p.beacon, err = listen.Announce(p.config.Instance)
	}
	return err
}

func (p *ports) close() {
	if p.beacon != nil {
		_ = p.beacon.Close()
	}
}
