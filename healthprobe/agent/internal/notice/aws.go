package notice

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

const (
	reasonSpot        = "SpotInterruption"
	reasonAutoScaling = "AutoScalingTermination"
	reasonMaintenance = "ScheduledMaintenance"

	awsInterval = 5 * time.Second
	// awsHorizon is how near maintenance must be. It is announced days ahead.
	awsHorizon    = 5 * time.Minute
	awsTimeLayout = "2 Jan 2006 15:04:05 GMT"
	awsTokenLife  = 6 * time.Hour
)

func awsDocuments(service *service) []document {
	session := &awsSession{service: service}
	at := func(path, reason string, parse parser) document {
		return document{name: path, reasons: []string{reason}, interval: awsInterval, read: func(ctx context.Context) (finding, error) {
			answer, err := session.get(ctx, "/latest/meta-data/"+path)
			if answer.status == http.StatusNotFound {
				return finding{}, nil
			} else if err != nil {
				return finding{}, err
			}
			return parse(answer.body, time.Now())
		}}
	}
	return []document{
		at("spot/instance-action", reasonSpot, parseSpotAction),
		at("autoscaling/target-lifecycle-state", reasonAutoScaling, parseLifecycleState),
		at("events/maintenance/scheduled", reasonMaintenance, parseScheduledMaintenance),
	}
}

// awsSession holds the IMDSv2 token that the documents share.
type awsSession struct {
	service *service
	mu      sync.Mutex
	token   string
	renewAt time.Time
}

// get returns the document's own status, and never that of a request for a token.
func (s *awsSession) get(ctx context.Context, path string) (answer response, err error) {
	var token string
	for range 2 {
		if token, err = s.tokenOtherThan(ctx, token); err != nil {
			return response{}, err
		}
		answer, err = s.service.do(ctx, request{path: path, header: "X-aws-ec2-metadata-token", value: token})
		if answer.status != http.StatusUnauthorized {
			break
		}
	}
	return answer, err
}

func (s *awsSession) tokenOtherThan(ctx context.Context, refused string) (string, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.token != refused && time.Now().Before(s.renewAt) {
		return s.token, nil
	}
	answer, err := s.service.do(ctx, request{
		method: http.MethodPut, path: "/latest/api/token",
		header: "X-aws-ec2-metadata-token-ttl-seconds", value: strconv.Itoa(int(awsTokenLife.Seconds())),
	})
	if err != nil {
		return "", err
	}
	token, ok := parseWord(answer.body)
	if !ok {
		return "", fmt.Errorf("%w: the token is not one word", errGarbled)
	}
	s.token, s.renewAt = token, time.Now().Add(awsTokenLife/2)
	return token, nil
}

func parseSpotAction(body []byte, _ time.Time) (finding, error) {
	var spot struct {
		Action string
		Time   time.Time
	}
	if json.Unmarshal(body, &spot) != nil || spot.Time.IsZero() || !slices.Contains([]string{"terminate", "stop", "hibernate"}, spot.Action) {
		return finding{}, garbled(body, "an action and a time")
	}
	return stopsAt(reasonSpot, spot.Time), nil
}

func parseLifecycleState(body []byte, _ time.Time) (finding, error) {
	switch strings.TrimSpace(string(body)) {
	case "Terminated", "Warmed:Terminated", "Warmed:Stopped", "Warmed:Hibernated":
		// Only the group's lifecycle hook knows when.
		return stopsAt(reasonAutoScaling, time.Time{}), nil
	case "InService", "Standby", "Detached", "Warmed:Running":
		return finding{}, nil
	default:
		return finding{}, garbled(body, "a lifecycle state")
	}
}

type awsEvent struct {
	Code, State, Description, NotBefore, NotAfter string
}

func parseScheduledMaintenance(body []byte, now time.Time) (finding, error) {
	var events []awsEvent
	if json.Unmarshal(body, &events) != nil || events == nil {
		return finding{}, garbled(body, "a list of events")
	}
	return soonestOf(body, events, func(event awsEvent) (finding, bool) { return event.finding(now) })
}

func (e awsEvent) finding(now time.Time) (found finding, ok bool) {
	switch {
	case !slices.Contains([]string{"instance-stop", "instance-retirement", "instance-reboot", "system-reboot"}, e.Code):
		return finding{}, e.Code != ""
	case e.State == "completed", e.State == "canceled",
		strings.HasPrefix(e.Description, "[Completed]"), strings.HasPrefix(e.Description, "[Canceled]"):
		return finding{}, true
	}
	start, err := time.Parse(awsTimeLayout, e.NotBefore)
	if err != nil || e.State != "active" {
		return finding{}, false
	}
	// Some events have no end.
	end, err := time.Parse(awsTimeLayout, e.NotAfter)
	if start.Sub(now) > awsHorizon || (err == nil && now.After(end)) {
		return finding{}, true
	}
	return stopsAt(reasonMaintenance, start), true
}
