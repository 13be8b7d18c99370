// Package witness answers the controllers' inquiries into nodes that they cannot reach.
package witness

import (
	"context"
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"sync"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/cluster"
)

const (
	// mostInquiries bounds those that are under way or answered. Each is looked into once.
	mostInquiries = 16
	// knocks is how often a suspect must stay silent while the control answers.
	knocks = 2
)

// keeper is a cluster.Keeper.
type keeper interface {
	Tell(*corev1.Node, corev1.NodeCondition)
	Run(context.Context)
}

// Witness looks into the inquiries on its own Node.
type Witness struct {
	keeper   keeper
	readNode func(context.Context, string) (*corev1.Node, error)
	knock    func(context.Context, netip.AddrPort) bool
	nodes    chan *corev1.Node
}

// New returns a witness that does nothing until it runs and is asked.
func New(client *cluster.Client) *Witness {
	return &Witness{
		keeper: cluster.NewKeeper(client, healthprobe.ConditionWitness), readNode: client.Node, knock: healthprobe.Knock,
		nodes: make(chan *corev1.Node, 1),
	}
}

// Observe gives the agent's Node, which may be nil. It never blocks. Only one goroutine may call it.
func (w *Witness) Observe(node *corev1.Node) {
	select {
	case <-w.nodes:
	default:
	}
	w.nodes <- node
}

// Run answers until the context ends.
func (w *Witness) Run(ctx context.Context) {
	type answer struct {
		id      string
		finding healthprobe.Finding
	}
	var (
		running  sync.WaitGroup
		node     *corev1.Node
		answers  = make(chan answer, mostInquiries)
		underWay = map[string]bool{}
		findings = healthprobe.Findings{}
	)
	defer running.Wait()
	running.Go(func() { w.keeper.Run(ctx) })
	for {
		select {
		case <-ctx.Done():
			return
		case node = <-w.nodes:
		case a := <-answers:
			delete(underWay, a.id)
			findings[a.id] = a.finding
		}
		var inquiries map[string]healthprobe.Inquiry
		if node != nil {
			inquiries = healthprobe.InquiriesOn(node)
		}
		maps.DeleteFunc(findings, func(id string, _ healthprobe.Finding) bool {
			_, asked := inquiries[id]
			return !asked
		})
		for _, id := range slices.Sorted(maps.Keys(inquiries)) {
			if findings[id] == "" && !underWay[id] && len(findings)+len(underWay) < mostInquiries {
				underWay[id] = true
				running.Go(func() { answers <- answer{id, w.lookInto(ctx, inquiries[id])} })
			}
		}
		w.keeper.Tell(node, findings.Condition())
	}
}

func (w *Witness) lookInto(ctx context.Context, inquiry healthprobe.Inquiry) healthprobe.Finding {
	suspect, control, err := w.locate(ctx, inquiry)
	if err != nil {
		klog.ErrorS(err, "Cannot look into an inquiry", "suspect", inquiry.Suspect)
		return healthprobe.FindingCannotTell
	}
	knock := func(node *corev1.Node, port uint16) <-chan bool {
		answered := make(chan bool, 1)
		go func() { answered <- port != 0 && w.knock(ctx, healthprobe.KnockAddress(node, port)) }()
		return answered
	}
	// A firewall may swallow the probe port while the suspect's agent redirects it.
	kubeletPort := uint16(suspect.Status.DaemonEndpoints.KubeletEndpoint.Port)
	finding := healthprobe.FindingUnreachable
	for range knocks {
		hasPath, kubelet := knock(control, inquiry.Port), knock(suspect, kubeletPort)
		if <-knock(suspect, inquiry.Port) || <-kubelet {
			return healthprobe.FindingReached
		}
		if !<-hasPath {
			finding = healthprobe.FindingCannotTell
		}
	}
	return finding
}

// locate reads the Nodes, so that an inquiry can name no address but theirs.
func (w *Witness) locate(ctx context.Context, inquiry healthprobe.Inquiry) (suspect, control *corev1.Node, err error) {
	if inquiry.Suspect == "" || inquiry.Control == "" || inquiry.Port == 0 {
		return nil, nil, fmt.Errorf("an annotation under %s must name a suspect, a control and a port: remove it", healthprobe.InquiryPrefix)
	}
	if suspect, err = w.readAddressed(ctx, inquiry.Suspect); err == nil {
		control, err = w.readAddressed(ctx, inquiry.Control)
	}
	return suspect, control, err
}

func (w *Witness) readAddressed(ctx context.Context, name string) (*corev1.Node, error) {
	node, err := w.readNode(ctx, name)
	if err == nil && !healthprobe.KnockAddress(node, 0).IsValid() {
		return nil, fmt.Errorf("node %s has no InternalIP", name)
	}
	return node, err
}
