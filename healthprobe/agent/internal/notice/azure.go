package notice

import (
	"context"
	"encoding/json"
	"slices"
	"strings"
	"time"
)

const (
	azureInterval = time.Second
	// azureFirstTimeout allows for the first call, which turns the feature on.
	azureFirstTimeout = 150 * time.Second
	// azureHorizon is the usual lead of a reboot. Some are announced days ahead.
	azureHorizon    = 15 * time.Minute
	azureTimeLayout = "Mon, 2 Jan 2006 15:04:05 GMT"

	azureNamePath   = "/metadata/instance/compute/name?api-version=2021-02-01&format=text"
	azureEventsPath = "/metadata/scheduledevents?api-version=2020-07-01"
)

// azureReasons are the event types that stop a machine, and serve as reasons.
var azureReasons = []string{"Preempt", "Terminate", "Reboot", "Redeploy"}

// azureDocuments only ever reads. Approving an event would start it on every VM that it lists.
func azureDocuments(service *service) []document {
	// Events name a scale set's VM as "set_3", which is not its host name.
	var vm string
	timeout := azureFirstTimeout
	read := func(ctx context.Context) (finding, error) {
		if vm == "" {
			answer, err := service.do(ctx, request{path: azureNamePath, header: "Metadata", value: "true"})
			if err != nil {
				return finding{}, err
			}
			if vm, err = parseVMName(answer.body); err != nil {
				return finding{}, err
			}
		}
		answer, err := service.do(ctx, request{path: azureEventsPath, header: "Metadata", value: "true", timeout: timeout})
		if err != nil {
			return finding{}, err
		}
		timeout = requestTimeout
		return parseScheduledEvents(answer.body, vm, time.Now())
	}
	return []document{{name: "scheduledevents", reasons: azureReasons, interval: azureInterval, read: read}}
}

// parseVMName is strict, since a wrong name would be kept and match no event.
func parseVMName(body []byte) (string, error) {
	name, ok := parseWord(body)
	if !ok || strings.ContainsAny(name, `<>{}[]"/:`) {
		return "", garbled(body, "the VM's name")
	}
	return name, nil
}

type azureEvent struct {
	EventType, EventStatus, NotBefore string
	Resources                         []string
}

func parseScheduledEvents(body []byte, vm string, now time.Time) (finding, error) {
	var list struct{ Events []azureEvent }
	if json.Unmarshal(body, &list) != nil || list.Events == nil {
		return finding{}, garbled(body, "a list of events")
	}
	return soonestOf(body, list.Events, func(event azureEvent) (finding, bool) { return event.finding(vm, now) })
}

func (e azureEvent) finding(vm string, now time.Time) (found finding, ok bool) {
	ours := slices.ContainsFunc(e.Resources, func(name string) bool { return strings.EqualFold(name, vm) })
	switch {
	case !ours || !slices.Contains(azureReasons, e.EventType):
		return finding{}, e.EventType != "" && e.Resources != nil
	case e.EventStatus == "Started":
		return stopsAround(e.EventType, now), true
	}
	start, err := time.Parse(azureTimeLayout, e.NotBefore)
	if err != nil || e.EventStatus != "Scheduled" {
		return finding{}, false
	}
	if (e.EventType == "Reboot" || e.EventType == "Redeploy") && start.Sub(now) > azureHorizon {
		return finding{}, true
	}
	return stopsAt(e.EventType, start), true
}
