package azuresim_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
)

func TestMetadata(t *testing.T) {
	const (
		eventsPath = "/metadata/scheduledevents?api-version=2020-07-01"
		namePath   = "/metadata/instance/compute/name?api-version=2021-02-01&format=text"
		compute    = "azure:///subscriptions/" + azuresim.Subscription + "/resourceGroups/mc_cluster/providers/Microsoft.Compute/"
		address3   = "10.0.0.6"
	)
	cloud := azuresim.New(azuresim.Options{Speedup: frozen})
	cloud.Launch("node1", netip.MustParseAddr(address1))
	equal(t, "a scale set's ID", cloud.Launch("node2", netip.MustParseAddr(address2)).ProviderID, compute+"virtualMachineScaleSets/nodes-vmss/virtualMachines/1")
	alone := must(cloud.LaunchIn("node3", netip.MustParseAddr(address3), azuresim.Placement{Standalone: true, Zone: "2"}))
	equal(t, "a standalone machine", []string{alone.ProviderID, alone.Zone}, []string{compute + "virtualMachines/node3", "eastus-2"})

	ask := func(from, method, path, header, body string) *httptest.ResponseRecorder {
		request, response := httptest.NewRequest(method, path, strings.NewReader(body)), httptest.NewRecorder()
		request.RemoteAddr = from + ":1234"
		request.Header.Set("Metadata", header)
		cloud.Metadata().ServeHTTP(response, request)
		return response
	}
	type event struct {
		EventID, EventType, EventStatus string
		Resources                       []string
	}
	events := func(from string) []event {
		var document struct{ Events []event }
		must(0, json.Unmarshal(ask(from, http.MethodGet, eventsPath, "true", "").Body.Bytes(), &document))
		return document.Events
	}
	equal(t, "the name", ask(address2, http.MethodGet, namePath, "true", "").Body.String(), "nodes-vmss_1")
	equal(t, "without the header", ask(address2, http.MethodGet, eventsPath, "", "").Code, http.StatusBadRequest)
	equal(t, "from a stranger", ask("192.0.2.1", http.MethodGet, eventsPath, "true", "").Code, http.StatusForbidden)

	must(0, cloud.Notice("node2"))
	id := events(address2)[0].EventID
	equal(t, "a neighbour's events", events(address1), []event{{id, "Preempt", "Scheduled", []string{"nodes-vmss_1"}}})
	equal(t, "a standalone machine's events", events(address3), []event{})

	equal(t, "a malformed approval", ask(address1, http.MethodPost, eventsPath, "true", "{}").Code, http.StatusBadRequest)
	ask(address1, http.MethodPost, eventsPath, "true", `{"StartRequests":[{"EventId":"`+id+`"}]}`)
	equal(t, "the status after a neighbour's approval", events(address2)[0].EventStatus, "Started")
	must(0, cloud.PowerOff("node2"))
	equal(t, "the events once the machine has gone", events(address1), []event{})
}
