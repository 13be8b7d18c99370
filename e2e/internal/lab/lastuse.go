package lab

import (
	"context"
	"fmt"
	"os/exec"
	"regexp"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

// The element's time to live starts afresh with each connection, so what is
// left of it dates the last. Only a flow's first packet is unconfirmed: a
// retransmitted SYN may follow a choice that the balancer made long before.
const (
	useMemory = time.Hour
	useScript = `add table ip use
add set ip use clients { type ipv4_addr; flags dynamic, timeout; }
add chain ip use leaving { type filter hook postrouting priority 0; }
add rule ip use leaving ct original ip saddr %s ct status ! confirmed tcp flags syn / syn,ack rt ip nexthop %s update @clients { ct original ip saddr timeout %dms }`
)

var expiry = regexp.MustCompile(`expires (\w+)`)

// WatchUse notes when the balancers' data plane sends the node one of the
// client's new connections. A cloud's Report cannot tell: it calls a target
// unhealthy before the data plane follows. A lab can watch one node.
func (l *Lab) WatchUse(ctx context.Context, node string) error {
	_, err := l.nftOnRouter(ctx, fmt.Sprintf(useScript, ClientAddress, AddressOf(node), useMemory.Milliseconds()))
	return err
}

// LastUse returns when that last happened. It errs early, by the time that nft takes to start.
func (l *Lab) LastUse(ctx context.Context) (time.Time, error) {
	asked := time.Now()
	listing, err := l.nftOnRouter(ctx, "list set ip use clients")
	if err != nil {
		return time.Time{}, err
	}
	match := expiry.FindStringSubmatch(listing)
	if match == nil {
		return time.Time{}, fmt.Errorf("no balancer was seen to send the watched node a connection:\n%s", listing)
	}
	left, err := time.ParseDuration(match[1])
	return asked.Add(left - useMemory), err
}

func (l *Lab) nftOnRouter(ctx context.Context, script string) (string, error) {
	namespace, err := l.namespace(Inside)
	if err != nil {
		return "", err
	}
	defer namespace.Close()
	var output []byte
	if err := inNamespace(namespace, func() (err error) {
		output, err = exec.CommandContext(ctx, l.Tools.Path(tools.NFT), script).CombinedOutput()
		return err
	}); err != nil {
		return "", fmt.Errorf("nft on the router: %w\n%s", err, output)
	}
	return string(output), nil
}
