package notice

import (
	"context"
	"net/url"
	"strconv"
	"strings"
	"time"
)

const (
	reasonPreemption      = "Preemption"
	reasonHostMaintenance = "HostMaintenance"

	// gcpWait is how long the service may hold a request while nothing changes.
	gcpWait = 10 * time.Second
	// gcpInterval paces requests that come back at once.
	gcpInterval = time.Second

	// GCP gives no times, only these usual leads.
	gcpPreemptionLead  = 30 * time.Second
	gcpMaintenanceLead = time.Hour
)

func gcpDocuments(service *service) []document {
	return []document{
		gcpDocument(service, "preempted", reasonPreemption, parsePreempted),
		gcpDocument(service, "maintenance-event", reasonHostMaintenance, parseMaintenanceEvent),
	}
}

func gcpDocument(service *service, key, reason string, parse parser) document {
	// With no ETag, as at first and after a failure, the value is read at once.
	var etag string
	return document{name: key, reasons: []string{reason}, interval: gcpInterval, read: func(ctx context.Context) (finding, error) {
		r := request{path: "/computeMetadata/v1/instance/" + key, header: "Metadata-Flavor", value: "Google"}
		if etag != "" {
			query := url.Values{"wait_for_change": {"true"}, "last_etag": {etag}, "timeout_sec": {strconv.Itoa(int(gcpWait.Seconds()))}}
			r.path, r.timeout = r.path+"?"+query.Encode(), gcpWait+requestTimeout
		}
		answer, err := service.do(ctx, r)
		if etag = answer.etag; err != nil {
			return finding{}, err
		}
		return parse(answer.body, time.Now())
	}}
}

func parsePreempted(body []byte, now time.Time) (finding, error) {
	switch strings.TrimSpace(string(body)) {
	case "TRUE":
		return stopsAround(reasonPreemption, now.Add(gcpPreemptionLead)), nil
	case "FALSE":
		return finding{}, nil
	default:
		return finding{}, garbled(body, "TRUE or FALSE")
	}
}

func parseMaintenanceEvent(body []byte, now time.Time) (finding, error) {
	switch strings.TrimSpace(string(body)) {
	case "TERMINATE_ON_HOST_MAINTENANCE":
		return stopsAround(reasonHostMaintenance, now.Add(gcpMaintenanceLead)), nil
	case "NONE", "MIGRATE_ON_HOST_MAINTENANCE":
		return finding{}, nil
	default:
		return finding{}, garbled(body, "a maintenance event or NONE")
	}
}
