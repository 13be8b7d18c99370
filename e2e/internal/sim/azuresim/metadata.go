package azuresim

import (
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"slices"
	"time"
)

const preemptLead = 30 * time.Second

// event is a preemption.
type event struct {
	id      string
	machine *machine
	// notBefore is on the wall's clock, which the machine reads.
	notBefore    time.Time
	acknowledged bool
}

// Notice implements sim.Cloud. It does not stop the machine when the time is up.
func (c *Cloud) Notice(node string) error {
	return c.changeMachine(node, func(m *machine) {
		if !slices.ContainsFunc(c.events, func(e *event) bool { return e.machine == m }) {
			c.events = append(c.events, &event{id: c.newGUID(), machine: m, notBefore: time.Now().Add(c.clock.Wall(preemptLead))})
		}
	})
}

func (e *event) started() bool { return e.acknowledged || time.Now().After(e.notBefore) }

// reaches says that a scale set's machines see each other's events.
func (e *event) reaches(m *machine) bool {
	return e.machine == m || !e.machine.standalone && !m.standalone
}

// Metadata implements sim.Cloud with the instance document and Scheduled Events.
func (c *Cloud) Metadata() http.Handler {
	mux := http.NewServeMux()
	handle := func(pattern string, serve func(http.ResponseWriter, *http.Request, *machine)) {
		mux.HandleFunc(pattern, func(w http.ResponseWriter, r *http.Request) {
			caller, _ := netip.ParseAddrPort(r.RemoteAddr) // No machine has the zero address.
			c.mu.Lock()
			m := c.machines[caller.Addr().Unmap()]
			c.mu.Unlock()
			switch {
			case m == nil:
				refuseMetadata(w, http.StatusForbidden, "The caller is not a virtual machine.")
			case r.Header.Get("Metadata") != "true" || r.Header.Get("X-Forwarded-For") != "":
				refuseMetadata(w, http.StatusBadRequest, "Bad request. Required metadata header not specified")
			case r.URL.Query().Get("api-version") == "":
				refuseMetadata(w, http.StatusBadRequest, "Bad request. api-version was not specified in the request")
			default:
				serve(w, r, m)
			}
		})
	}
	handle("GET /metadata/instance", func(w http.ResponseWriter, _ *http.Request, m *machine) {
		writeJSON(w, http.StatusOK, map[string]map[string]string{"compute": m.compute()})
	})
	handle("GET /metadata/instance/compute", func(w http.ResponseWriter, _ *http.Request, m *machine) { writeJSON(w, http.StatusOK, m.compute()) })
	handle("GET /metadata/instance/compute/{field}", serveComputeField)
	handle("GET /metadata/scheduledevents", c.serveEvents)
	handle("POST /metadata/scheduledevents", c.acknowledge)
	return mux
}

func refuseMetadata(w http.ResponseWriter, status int, message string) {
	writeJSON(w, status, map[string]string{"error": message})
}

func (m *machine) compute() map[string]string {
	return map[string]string{"name": m.name, "location": Location, "resourceGroupName": ResourceGroup, "subscriptionId": Subscription}
}

func serveComputeField(w http.ResponseWriter, r *http.Request, m *machine) {
	switch text, known := m.compute()[r.PathValue("field")]; {
	case !known:
		refuseMetadata(w, http.StatusNotFound, "Not found")
	case r.URL.Query().Get("format") != "text":
		refuseMetadata(w, http.StatusBadRequest, "Bad request. A leaf needs format=text")
	default:
		w.Header().Set("Content-Type", "text/plain; charset=utf-8")
		_, _ = io.WriteString(w, text) // It fails only if the caller has hung up.
	}
}

type scheduledEvent struct {
	EventID                                                                   string `json:"EventId"`
	EventType, EventStatus, EventSource, ResourceType, NotBefore, Description string
	Resources                                                                 []string
	DurationInSeconds                                                         int
}

type eventDocument struct {
	DocumentIncarnation int
	Events              []scheduledEvent
}

func (c *Cloud) serveEvents(w http.ResponseWriter, _ *http.Request, m *machine) {
	writeJSON(w, http.StatusOK, c.eventsFor(m))
}

// eventsFor counts each event's appearing, starting and going as a new incarnation.
func (c *Cloud) eventsFor(m *machine) eventDocument {
	c.mu.Lock()
	defer c.mu.Unlock()
	document := eventDocument{Events: []scheduledEvent{}}
	for _, e := range c.events {
		if !e.reaches(m) {
			continue
		}
		if !e.machine.running {
			document.DocumentIncarnation += 3
			continue
		}
		shown := scheduledEvent{
			EventID: e.id, EventType: "Preempt", EventStatus: "Scheduled", EventSource: "Platform", ResourceType: "VirtualMachine",
			NotBefore: e.notBefore.UTC().Format(http.TimeFormat), Resources: []string{e.machine.name}, DurationInSeconds: -1,
		}
		document.DocumentIncarnation++
		if e.started() {
			shown.EventStatus, shown.NotBefore = "Started", ""
			document.DocumentIncarnation++
		}
		document.Events = append(document.Events, shown)
	}
	return document
}

// acknowledge starts events, a neighbour's too.
func (c *Cloud) acknowledge(w http.ResponseWriter, r *http.Request, m *machine) {
	var body struct{ StartRequests []scheduledEvent }
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxBody)).Decode(&body); err != nil || len(body.StartRequests) == 0 {
		refuseMetadata(w, http.StatusBadRequest, "Bad request. The body must list StartRequests")
		return
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, e := range c.events {
		if e.reaches(m) && slices.ContainsFunc(body.StartRequests, func(start scheduledEvent) bool { return start.EventID == e.id }) {
			e.acknowledged = true
		}
	}
}
