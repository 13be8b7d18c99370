package notice

import (
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"
)

var noon = time.Date(2026, 1, 5, 12, 0, 0, 0, time.UTC)

func azure(body []byte, now time.Time) (finding, error) {
	return parseScheduledEvents(body, "pool_3", now)
}

func awsList(code, state, start, more string) string {
	return fmt.Sprintf(`[{"Code":%q,"State":%q,"EventId":"instance-event-1","NotBefore":"5 Jan 2026 %s GMT"%s}]`, code, state, start, more)
}

func azureList(kind, status, start, vm string) string {
	if start != "" {
		start = "Mon, 05 Jan 2026 " + start + " GMT"
	}
	return fmt.Sprintf(`{"DocumentIncarnation":2,"Events":[{"EventType":%q,"EventStatus":%q,"NotBefore":%q,"Resources":["pool_1",%q],"DurationInSeconds":-1}]}`,
		kind, status, start, vm)
}

var samples = []struct {
	parse      parser
	body, want string
}{
	{parseSpotAction, `{"action":"terminate","time":"2026-01-05T12:02:00Z"}`, "SpotInterruption 12:02:00"},
	{parseSpotAction, `{"action":"stop","time":"2026-01-05T12:02:00Z"}`, "SpotInterruption 12:02:00"},
	{parseSpotAction, `{"action":"hibernate","time":"2026-01-05T12:00:00Z"}`, "SpotInterruption 12:00:00"},
	{parseSpotAction, `{"action":"terminate"}`, "garbled"},
	{parseSpotAction, `{"action":"dance","time":"2026-01-05T12:02:00Z"}`, "garbled"},
	{parseSpotAction, `{"noticeTime":"2026-01-05T12:00:00Z"}`, "garbled"},

	{parseLifecycleState, "Terminated\n", "AutoScalingTermination"},
	{parseLifecycleState, "Warmed:Terminated", "AutoScalingTermination"},
	{parseLifecycleState, "Warmed:Stopped", "AutoScalingTermination"},
	{parseLifecycleState, "Warmed:Hibernated", "AutoScalingTermination"},
	{parseLifecycleState, "Warmed:Running", ""},
	{parseLifecycleState, "InService", ""},
	{parseLifecycleState, "Standby", ""},
	{parseLifecycleState, "Detached", ""},
	{parseLifecycleState, "<p>Terminated</p>", "garbled"},

	{parseScheduledMaintenance, "[]", ""},
	{parseScheduledMaintenance, awsList("instance-stop", "active", "12:05:00", ""), "ScheduledMaintenance 12:05:00"},
	{parseScheduledMaintenance, awsList("instance-stop", "active", "12:05:01", ""), ""},
	{parseScheduledMaintenance, awsList("instance-retirement", "active", "09:00:00", ""), "ScheduledMaintenance 09:00:00"},
	{parseScheduledMaintenance, awsList("system-reboot", "active", "11:00:00", `,"NotAfter":"05 Jan 2026 13:00:00 GMT"`), "ScheduledMaintenance 11:00:00"},
	{parseScheduledMaintenance, awsList("system-reboot", "active", "09:00:00", `,"NotAfter":"5 Jan 2026 11:00:00 GMT"`), ""},
	{parseScheduledMaintenance, awsList("instance-reboot", "completed", "12:00:00", ""), ""},
	{parseScheduledMaintenance, awsList("instance-reboot", "canceled", "12:00:00", ""), ""},
	{parseScheduledMaintenance, awsList("instance-reboot", "active", "12:00:00", `,"Description":"[Completed] reboot"`), ""},
	{parseScheduledMaintenance, awsList("system-maintenance", "active", "12:00:00", ""), ""},
	{parseScheduledMaintenance, awsList("instance-stop", "active", "soon", ""), "garbled"},
	{parseScheduledMaintenance, awsList("instance-stop", "active", "12:01:00", "},{"), "ScheduledMaintenance 12:01:00"},
	{parseScheduledMaintenance, "[{}]", "garbled"},
	{parseScheduledMaintenance, "null", "garbled"},

	{parsePreempted, "TRUE", "Preemption 12:00:30"},
	{parsePreempted, "FALSE", ""},
	{parsePreempted, "", "garbled"},
	{parseMaintenanceEvent, "TERMINATE_ON_HOST_MAINTENANCE", "HostMaintenance 13:00:00"},
	{parseMaintenanceEvent, "MIGRATE_ON_HOST_MAINTENANCE", ""},
	{parseMaintenanceEvent, "NONE", ""},

	{azure, `{"DocumentIncarnation":0,"Events":[]}`, ""},
	{azure, azureList("Preempt", "Scheduled", "12:00:30", "pool_3"), "Preempt 12:00:30"},
	{azure, azureList("Terminate", "Scheduled", "12:15:05", "POOL_3"), "Terminate 12:15:05"},
	{azure, azureList("Redeploy", "Scheduled", "12:10:00", "pool_3"), "Redeploy 12:10:00"},
	{azure, azureList("Reboot", "Scheduled", "12:15:00", "pool_3"), "Reboot 12:15:00"},
	{azure, azureList("Reboot", "Scheduled", "12:15:01", "pool_3"), ""},
	{azure, azureList("Reboot", "Started", "", "pool_3"), "Reboot 12:00:00"},
	{azure, azureList("Freeze", "Started", "", "pool_3"), ""},
	{azure, azureList("Preempt", "Scheduled", "12:00:30", "pool_30"), ""},
	{azure, azureList("Preempt", "Scheduled", "soon", "pool_3"), "garbled"},
	{azure, `{"error":"Bad request"}`, "garbled"},
}

func TestWhatEachDocumentMeans(t *testing.T) {
	for _, sample := range samples {
		found, err := sample.parse([]byte(sample.body), noon)
		got := found.Reason
		if !found.At.IsZero() {
			got += found.At.Format(" 15:04:05")
		}
		if errors.Is(err, errGarbled) {
			got += "garbled"
		}
		if got != sample.want {
			t.Errorf("%s: got %q (%v), want %q", sample.body, got, err, sample.want)
		}
	}
}

func TestACutOffDocumentIsNeitherANoticeNorAWithdrawal(t *testing.T) {
	for _, sample := range samples {
		for length := range len(strings.TrimSpace(sample.body)) {
			if found, err := sample.parse([]byte(sample.body[:length]), noon); err == nil {
				t.Errorf("%q was read as %+v", sample.body[:length], found)
			}
		}
	}
}

func FuzzParsers(f *testing.F) {
	for _, sample := range samples {
		f.Add([]byte(sample.body))
	}
	f.Fuzz(func(t *testing.T, body []byte) { checkEveryParser(t, body) })
}

func TestDamagedDocumentsGiveAKnownReasonOrATidyError(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		body := []byte(samples[rapid.IntRange(0, len(samples)-1).Draw(t, "sample")].body)
		from := rapid.IntRange(0, len(body)).Draw(t, "from")
		to := rapid.IntRange(from, len(body)).Draw(t, "to")
		checkEveryParser(t, slices.Replace(body, from, to, rapid.SliceOf(rapid.Byte()).Draw(t, "noise")...))
	})
}

func checkEveryParser(t rapid.TB, body []byte) {
	for cloud, parsers := range map[Cloud][]parser{
		AWS: {parseSpotAction, parseLifecycleState, parseScheduledMaintenance}, GCP: {parsePreempted, parseMaintenanceEvent}, Azure: {azure},
	} {
		for i, document := range NewSource(cloud, "http://127.0.0.1:0").documents {
			found, err := parsers[i](body, noon)
			if found != (finding{}) && (err != nil || !slices.Contains(document.reasons, found.Reason)) {
				t.Errorf("%s gave %+v and %v", document.name, found, err)
			}
			if err != nil && (!errors.Is(err, errGarbled) || len(err.Error()) > 4096 || strings.Contains(err.Error(), "\n")) {
				t.Errorf("%s gave an error unfit for a log: %v", document.name, err)
			}
		}
	}
}

func TestAzureGivesTheSoonestEventThatStopsThisVM(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		events := []azureEvent{}
		var want finding
		for _, seconds := range rapid.SliceOfNDistinct(rapid.IntRange(-60, 900), 0, 8, rapid.ID).Draw(t, "starts") {
			start := noon.Add(time.Duration(seconds) * time.Second)
			event := azureEvent{
				EventType:   rapid.SampledFrom([]string{"Freeze", "Preempt", "Terminate", "Reboot", "Redeploy"}).Draw(t, "type"),
				Resources:   rapid.SliceOfN(rapid.SampledFrom([]string{"pool_3", "pool_33", "pool", "apool_3"}), 1, 3).Draw(t, "VMs"),
				EventStatus: "Scheduled", NotBefore: start.Format("Mon, 02 Jan 2006 15:04:05 GMT"),
			}
			events = append(events, event)
			if event.EventType != "Freeze" && slices.Contains(event.Resources, "pool_3") && (want.Reason == "" || start.Before(want.At)) {
				want = stopsAt(event.EventType, start)
			}
		}
		body, _ := json.Marshal(map[string][]azureEvent{"Events": events})
		if got, err := azure(body, noon); got != want || err != nil {
			t.Fatalf("got %+v, %v, want %+v", got, err, want)
		}
	})
}

func TestAWSMaintenanceCountsOnlyFromFiveMinutesBeforeItsWindowToTheEnd(t *testing.T) {
	body := []byte(awsList("system-reboot", "active", "12:00:00", `,"NotAfter":"5 Jan 2026 12:10:00 GMT"`))
	rapid.Check(t, func(t *rapid.T) {
		seconds := rapid.IntRange(-2000, 2000).Draw(t, "seconds")
		got, err := parseScheduledMaintenance(body, noon.Add(time.Duration(seconds)*time.Second))
		if err != nil || (got.Reason != "") != (seconds >= -300 && seconds <= 600) {
			t.Fatalf("got %+v, %v", got, err)
		}
	})
}

func TestOnlyThreeSchemesNameACloud(t *testing.T) {
	for id, want := range map[string]Cloud{
		"aws:///us-east-1a/i-1": AWS, "gce://project/zone/vm": GCP, "azure:///subscriptions/s": Azure,
		"": "", "aws": "", "i-1": "", "openstack:///1": "", "kind://aws://x": "",
	} {
		if got := CloudOf(id); got != want {
			t.Errorf("%q: got %q, want %q", id, got, want)
		}
	}
}
