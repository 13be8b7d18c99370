package scenario

import (
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

const (
	spotWarning = 2 * time.Minute
	// handlerPoll is how late a termination handler may see the notice.
	handlerPoll = 2 * time.Second
)

// Spot is a departure that nothing can delay.
var Spot = Scenario{
	Name:    "spot",
	Summary: "serve a spot notice, evict as a termination handler does, and power off 120 s later",
	Play: func(d *Driver) load.Result {
		traffic := d.Deploy().StartLoad()
		node := traffic.BusyNode()

		d.note("cloud", "gives %s notice of %s", node, spotWarning)
		deadline := time.Now().Add(spotWarning)
		d.Must(d.Lab.Notice(d.ctx, node))
		d.Sleep(handlerPoll)
		handler := d.startDrain(node, "--force", "--delete-emptydir-data", "--timeout="+spotWarning.String())

		d.Sleep(time.Until(deadline))
		traffic.powerOff(node)
		d.Must(handler.wait())
		return traffic.Finish()
	},
}
