package scenario

import (
	"strings"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/lameduck-lb/lameduck/e2e/internal/clouds"
	"github.com/lameduck-lb/lameduck/e2e/internal/console"
	"github.com/lameduck-lb/lameduck/e2e/internal/load"
)

const (
	// repairPeriod has repairs and sweeps happen several times in every scenario that is audited.
	repairPeriod = 5 * time.Second
	// sweepGrace is the least time for which the manual promises to spare an orphan.
	sweepGrace = 15 * time.Second
	// inventoryPause leaves most of the account's rate limit to the controller.
	inventoryPause = 3 * time.Second
)

var repairOften = "--repair-period=" + repairPeriod.String()

func hasAPI(cloud clouds.Cloud) bool { return cloud.Console != nil }

// audited has the scenario start among foreign resources, and end by deleting
// the Services. The account must then be as it was. Where the cloud has no API
// there is nothing to audit.
func audited(s Scenario) Scenario {
	play := s.Play
	s.NeedsChart = true
	s.Set = append([]string{"controller.extraArgs[0]=" + repairOften}, s.Set...)
	s.Play = func(d *Driver) load.Result {
		cloud, err := clouds.Named(d.Lab.Options.Cloud)
		if d.Must(err); !hasAPI(cloud) {
			return play(d)
		}
		d.plantLookAlikes()
		resources := d.Cloud().Resources
		result := play(d)
		d.mustNotHaveTouched("Lameduck", d.foreign)
		d.deleteApp()
		d.waitForInventory("nothing has leaked", d.foreign.Differences)
		if now := d.Cloud().Resources; now != resources {
			d.Failf("the account had %d resources at the start, and has %d", resources, now)
		}
		d.note("cloud", "is as it was: nothing leaked, and none of %d foreign resources changed", len(d.foreign))
		return result
	}
	return s
}

// plantLookAlikes acts once in a lab's life.
func (d *Driver) plantLookAlikes() {
	if d.account != nil {
		return
	}
	var err error
	d.account, err = d.Lab.Console()
	d.Must(err)
	d.Say("makes foreign resources with names and tags like Lameduck's")
	d.Must(d.account.PlantLookAlikes(d.ctx))
	d.foreign = d.inventory()
}

func (d *Driver) inventory() console.Inventory {
	inventory, err := d.account.Inventory(d.ctx)
	d.Must(err)
	return inventory
}

// waitForInventory waits until there is nothing to object to.
func (d *Driver) waitForInventory(what string, objections func(console.Inventory) []string) {
	for deadline := time.Now().Add(d.Patience); ; d.Sleep(inventoryPause) {
		found := objections(d.inventory())
		if len(found) == 0 {
			return
		}
		if time.Now().After(deadline) {
			d.Failf("waited %s in vain until %s:\n%s\n%s", d.Patience, what, strings.Join(found, "\n"), d.Lab.Diagnosis(d.ctx))
		}
	}
}

// settledInventory waits for two readings that agree.
func (d *Driver) settledInventory() (last console.Inventory) {
	d.waitForInventory("the account is at rest", func(now console.Inventory) []string {
		before := last
		last = now
		return before.Differences(now)
	})
	return last
}

func (d *Driver) mustNotHaveTouched(who string, others console.Inventory) {
	if touched := others.TouchedIn(d.inventory()); len(touched) > 0 {
		d.Failf("%s touched what is not its own:\n%s", who, strings.Join(touched, "\n"))
	}
}

// deleteApp deletes the test application and all its Services, and waits for their finalizers.
func (d *Driver) deleteApp() {
	d.Kubectl("delete", "deployments,daemonsets,services", "--namespace="+metav1.NamespaceDefault, "--field-selector=metadata.name!=kubernetes")
}
