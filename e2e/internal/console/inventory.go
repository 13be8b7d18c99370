package console

import (
	"encoding/json"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"
)

// Inventory is an account's resources by kind and name.
type Inventory map[string]Resource

// Resource is what the API says of one.
type Resource struct {
	Text string
	// Settings is Text without the IDs, times and versions that the cloud chooses.
	Settings string
}

// note adds to what is known of a resource. chosen matches what the cloud chooses.
func note[T any](i Inventory, chosen *regexp.Regexp, name string, value T) {
	text, _ := json.Marshal(value) // It came out of an API's answer, so it has a JSON form.
	known := i[name]
	i[name] = Resource{Text: known.Text + string(text), Settings: known.Settings + chosen.ReplaceAllString(string(text), "")}
}

// TouchedIn describes each of these resources that is changed or missing later.
func (i Inventory) TouchedIn(later Inventory) (findings []string) {
	for _, name := range slices.Sorted(maps.Keys(i)) {
		if now, found := later[name]; !found {
			findings = append(findings, name+" is gone")
		} else if now != i[name] {
			findings = append(findings, fmt.Sprintf("%s was %s and is %s", name, i[name].Text, now.Text))
		}
	}
	return findings
}

// Differences is TouchedIn, and the resources that are new.
func (i Inventory) Differences(later Inventory) []string {
	findings := i.TouchedIn(later)
	for _, name := range slices.Sorted(maps.Keys(later.Without(i))) {
		findings = append(findings, name+" is new")
	}
	return findings
}

// Without returns the resources that the other lacks.
func (i Inventory) Without(other Inventory) Inventory {
	rest := maps.Clone(i)
	for name := range other {
		delete(rest, name)
	}
	return rest
}

// Mentioning names the resources that hold the text.
func (i Inventory) Mentioning(text string) []string {
	return slices.DeleteFunc(slices.Sorted(maps.Keys(i)), func(name string) bool { return !strings.Contains(i[name].Text, text) })
}

// Design keeps what must be the same once the balancer at the address has been built again.
func (i Inventory) Design(address string) Inventory {
	pattern := regexp.MustCompile(`\b` + regexp.QuoteMeta(address) + `\b`)
	design := Inventory{}
	for name, r := range i {
		settings := pattern.ReplaceAllString(r.Settings, "ADDRESS")
		design[name] = Resource{Text: settings, Settings: settings}
	}
	return design
}
