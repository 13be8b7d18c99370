// Package notice asks a cloud's metadata service whether the machine is about
// to stop, and reports the answer on the Node.
package notice

import (
	"context"
	"errors"
	"strings"
	"sync"
	"time"

	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// Cloud names a kind of metadata service. Any other value has no documents.
type Cloud string

// The clouds.
const (
	AWS   Cloud = "aws"
	GCP   Cloud = "gcp"
	Azure Cloud = "azure"
)

// CloudOf returns the cloud that a Node's providerID names, or "".
func CloudOf(providerID string) Cloud {
	scheme, _, found := strings.Cut(providerID, "://")
	if !found {
		return ""
	}
	return map[string]Cloud{"aws": AWS, "gce": GCP, "azure": Azure}[scheme]
}

// finding is what one document says. The zero value is a clear "no notice".
type finding struct {
	healthprobe.Notice
	// estimated says that At was worked out from the time of reading.
	estimated bool
}

func stopsAt(reason string, at time.Time) finding {
	return finding{Notice: healthprobe.Notice{Reason: reason, At: at}}
}

func stopsAround(reason string, at time.Time) finding {
	return finding{Notice: healthprobe.Notice{Reason: reason, At: at}, estimated: true}
}

// sooner prefers a notice to none, a time to none, and then the earlier time.
func sooner(a, b finding) finding {
	if a.Reason == "" || (!b.At.IsZero() && (a.At.IsZero() || b.At.Before(a.At))) {
		return b
	}
	return a
}

// soonestOf reads a list of events. A garbled one hides no other's notice, but
// keeps the list from counting as clear.
func soonestOf[E awsEvent | azureEvent](body []byte, events []E, read func(E) (finding, bool)) (finding, error) {
	var soonest finding
	allRead := true
	for _, event := range events {
		found, ok := read(event)
		soonest, allRead = sooner(soonest, found), allRead && ok
	}
	if soonest.Reason == "" && !allRead {
		return finding{}, garbled(body, "events with a kind, a state and a time")
	}
	return soonest, nil
}

// parser reads a document, with no I/O and no clock of its own.
type parser func(body []byte, now time.Time) (finding, error)

// document is one thing to ask for. Each is polled by itself, so that a slow
// or garbled one hides no other.
type document struct {
	name string
	// reasons are those of the notices that it can give.
	reasons  []string
	interval time.Duration
	read     func(context.Context) (finding, error)
}

// Reading is a clear answer about one document. Failures yield none.
type Reading struct {
	document int
	finding  finding
}

// Source is a cloud's metadata service.
type Source struct {
	cloud     Cloud
	service   *service
	documents []document
}

// NewSource contacts nothing. An empty endpoint means the cloud's own.
func NewSource(cloud Cloud, endpoint string) *Source {
	source := &Source{cloud: cloud, service: newService(endpoint)}
	switch cloud {
	case AWS:
		source.documents = awsDocuments(source.service)
	case GCP:
		source.documents = gcpDocuments(source.service)
	case Azure:
		source.documents = azureDocuments(source.service)
	}
	return source
}

// Poll sends readings until the context ends.
func (s *Source) Poll(ctx context.Context, readings chan<- Reading) {
	defer s.service.client.CloseIdleConnections()
	var polls sync.WaitGroup
	for i := range s.documents {
		polls.Go(func() { s.poll(ctx, i, readings) })
	}
	polls.Wait()
}

func (s *Source) poll(ctx context.Context, index int, readings chan<- Reading) {
	document := s.documents[index]
	log := klog.FromContext(ctx).WithValues("cloud", s.cloud, "endpoint", s.service.endpoint, "document", document.name)
	logged := errors.New("not asked yet")
	for {
		next := time.After(document.interval)
		found, err := document.read(ctx)
		if ctx.Err() != nil {
			return
		}
		// An error's text may hold a port number or a body, and differ each time.
		if fault := kindOf(err); !errors.Is(fault, logged) {
			if logged = fault; err != nil {
				log.Error(err, "Cannot read termination notices, and will keep trying")
			} else {
				log.Info("Reading termination notices")
			}
		}
		if err == nil {
			select {
			case readings <- Reading{index, found}:
			case <-ctx.Done():
			}
		}
		select {
		case <-next:
		case <-ctx.Done():
			return
		}
	}
}
