package gcp

import (
	"encoding/json"
	"fmt"
	"net/http"
)

// resource has the fields that the tests read, of any kind of resource.
type resource struct {
	Name, Description, Fingerprint string

	Address, IPAddress string
	AllowGlobalAccess  bool

	CheckIntervalSec, TimeoutSec, HealthyThreshold, UnhealthyThreshold int64
	HTTPHealthCheck                                                    json.RawMessage

	SessionAffinity, LocalityLbPolicy string
	ConnectionDraining                struct{ DrainingTimeoutSec int64 }
	ConnectionTrackingPolicy          json.RawMessage
	Backends                          []struct{ Group string }

	Allowed, Denied                             json.RawMessage
	SourceRanges, DestinationRanges, TargetTags []string
	Priority                                    int
	Disabled                                    bool
}

// asUser makes a request by hand.
func (f *fixture) asUser(method, path, body string, args ...any) {
	f.t.Helper()
	_, err := f.AsUser(method, path, fmt.Sprintf(body, args...))
	must(f.t, err)
}

func (f *fixture) all(collection string) []resource {
	f.t.Helper()
	text, err := f.AsUser(http.MethodGet, collection, "")
	must(f.t, err)
	var page struct{ Items []resource }
	must(f.t, json.Unmarshal([]byte(text), &page))
	return page.Items
}

// backend returns the project's only backend service, whose name starts all the others.
func (f *fixture) backend() resource {
	f.t.Helper()
	found := f.all(services)
	if len(found) != 1 {
		f.t.Fatalf("the project has %d backend services", len(found))
	}
	return found[0]
}

// reserve makes the user's own address, named mine, with some more JSON fields.
func (f *fixture) reserve(fields string) (ip string) {
	f.t.Helper()
	f.asUser(http.MethodPost, addresses, `{"name":"mine"%s}`, fields)
	for _, address := range f.all(addresses) {
		if address.Name == "mine" {
			ip = address.Address
		}
	}
	return ip
}

func inSubnet(subnet string) string {
	return fmt.Sprintf(`,"addressType":"INTERNAL","subnetwork":"projects/%s/subnetworks/%s"`, region, subnet)
}
