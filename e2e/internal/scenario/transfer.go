package scenario

import (
	"net/http"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

// relayThrough starts a transfer that enters at the node and is served by a pod
// on another. Finish waits for it, and counts it with the rest of the load.
func (t *Traffic) relayThrough(node string, length time.Duration) {
	d := t.service.driver
	profile := load.Standard
	profile.StreamLength = length
	transport := &http.Transport{DialContext: d.Lab.Dialer(lab.Client), DisableKeepAlives: true}
	url := "http://" + t.service.Balancer().Address

	// The balancer picks the node and kube-proxy the pod, so it takes a few tries.
	d.WaitUntil("a transfer is relayed through "+node, func() bool {
		chosen, ended := make(chan struct{}), make(chan struct{})
		t.transfers.Go(func() {
			defer close(ended)
			relayed := false
			outcome := profile.Transfer(transport, url, func(begun load.Outcome) bool {
				if relayed = entryNode(begun) == node && begun.Answer.Node != node; relayed {
					d.note("client", "starts a %s transfer through %s from %s on %s", length, node, begun.Answer.Pod, begun.Answer.Node)
					close(chosen)
				}
				return relayed
			})
			if relayed {
				t.recordTransfer(outcome)
			}
		})
		select {
		case <-chosen:
			return true
		case <-ended:
			return false
		}
	})
}

func (t *Traffic) recordTransfer(outcome load.Outcome) {
	if d := t.service.driver; outcome.Cut() {
		d.note("client", "LOST the transfer (%s)", outcome.Error)
	} else {
		d.note("client", "has received the whole transfer")
	}
	t.record(outcome)
}
