package lab

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/lameduck-lb/lameduck/e2e/internal/clouds"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

var validName = regexp.MustCompile(`^[a-z0-9][a-z0-9-]{0,39}$`)

// Options describe a lab. Each is the flag of the same name.
type Options struct {
	Name      string
	Cloud     string
	Nodes     int
	Stock     bool
	Timing    sim.Timing
	Seed      uint64
	ProxyMode string
	// Set holds chart values, as for helm's --set.
	Set []string
}

// DefaultOptions lack only a name and a cloud.
func DefaultOptions() Options {
	return Options{Nodes: 4, Timing: sim.Fast, Seed: 1, ProxyMode: "nftables"}
}

// Validate lists every mistake.
func (o Options) Validate() error {
	mistakes := []error{validateName(o.Name)}
	add := func(format string, args ...any) { mistakes = append(mistakes, fmt.Errorf(format, args...)) }
	if o.Cloud == "" {
		add("--cloud is required: choose from %s", clouds.Names())
	} else if _, err := clouds.Named(o.Cloud); err != nil {
		mistakes = append(mistakes, err)
	}
	if o.Nodes < 1 || o.Nodes > maxNodes {
		add("--nodes %d is out of range: choose from 1 to %d", o.Nodes, maxNodes)
	}
	if o.Timing != sim.Fast && o.Timing != sim.Realistic {
		add("--timing %q is unknown: choose fast or realistic", o.Timing)
	}
	if o.ProxyMode != "nftables" && o.ProxyMode != "iptables" {
		add("--proxy-mode %q is unknown: choose nftables or iptables", o.ProxyMode)
	}
	if o.Stock && len(o.Set) > 0 {
		add("--set is for the chart, which --stock does not install: drop one of them")
	}
	for _, value := range o.Set {
		if key, _, found := strings.Cut(value, "="); !found || key == "" {
			add("--set %q is malformed: write KEY=VALUE", value)
		}
	}
	return errors.Join(mistakes...)
}

// runsStockController is false where the balancers are made by hand.
func (o Options) runsStockController() bool {
	kind, err := clouds.Named(o.Cloud)
	return o.Stock && err == nil && kind.Provide != nil
}

func validateName(name string) error {
	if !validName.MatchString(name) {
		return fmt.Errorf("--name %q is malformed: use up to 40 lower-case letters, digits and dashes", name)
	}
	return nil
}
