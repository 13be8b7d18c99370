package notice

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/klog/v2"
	"k8s.io/klog/v2/ktesting"

	"github.com/lameduck-lb/lameduck/healthprobe/agent/internal/testmeta"
)

const spotAction = `{"action":"terminate","time":"2026-01-05T12:02:00Z"}`

func mocked(t *testing.T, cloud Cloud) (*Source, *testmeta.Service) {
	t.Parallel()
	mock := testmeta.New(t)
	server := httptest.NewServer(mock)
	t.Cleanup(server.Close)
	return NewSource(cloud, server.URL+"/"), mock
}

func expectRead(t *testing.T, document document, reason string, fault error) {
	t.Helper()
	if found, err := document.read(t.Context()); found.Reason != reason || !errors.Is(err, fault) {
		t.Errorf("%s: got %+v, %v, want %q, %v", document.name, found, err, reason, fault)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for end := time.Now().Add(10 * time.Second); !done(); time.Sleep(time.Millisecond) {
		if time.Now().After(end) {
			t.Fatal("gave up waiting for", what)
		}
	}
}

func hang(_ http.ResponseWriter, r *http.Request) { <-r.Context().Done() }

func TestTheDefaultsAreTheLinkLocalAddressAndNoProxy(t *testing.T) {
	for _, cloud := range []Cloud{AWS, GCP, Azure} {
		// This source is only looked at, never polled.
		service := NewSource(cloud, "").service
		if service.endpoint != "http://169.254.169.254" || service.client.Transport.(*http.Transport).Proxy != nil {
			t.Errorf("%s: the endpoint is %s, or a proxy is set", cloud, service.endpoint)
		}
	}
}

func TestEveryDocumentGivesAndWithdrawsItsNotice(t *testing.T) {
	for _, c := range []struct {
		cloud                       Cloud
		document                    int
		path, notice, clear, reason string
	}{
		{AWS, 0, testmeta.Spot, spotAction, "", reasonSpot},
		{AWS, 1, testmeta.Lifecycle, "Terminated", "", reasonAutoScaling},
		{AWS, 2, testmeta.Maintenance, `[{"Code":"instance-stop","State":"active","NotBefore":"1 Jan 2020 00:00:00 GMT"}]`, "[]", reasonMaintenance},
		{GCP, 0, testmeta.Preempted, "TRUE", "FALSE", reasonPreemption},
		{GCP, 1, testmeta.HostEvent, "TERMINATE_ON_HOST_MAINTENANCE", "NONE", reasonHostMaintenance},
		{Azure, 0, testmeta.Events, azureList("Preempt", "Scheduled", "12:00:30", "pool_3"), testmeta.NoEvents, "Preempt"},
	} {
		t.Run(c.reason, func(t *testing.T) {
			source, mock := mocked(t, c.cloud)
			document := source.documents[c.document]
			expectRead(t, document, "", nil)
			mock.Set(c.path, c.notice)
			expectRead(t, document, c.reason, nil)
			mock.Set(c.path, "<html>")
			expectRead(t, document, "", errGarbled)
			mock.Set(c.path, c.notice+strings.Repeat(" ", maxBody))
			expectRead(t, document, "", errGarbled)
			mock.Break(c.path, http.RedirectHandler("/elsewhere", http.StatusFound).ServeHTTP)
			expectRead(t, document, "", errRefused)
			mock.Break(c.path, hang)
			expectRead(t, document, "", errSilent)
			mock.Break(c.path, nil)
			mock.Set(c.path, c.clear)
			expectRead(t, document, "", nil)
		})
	}
}

func TestOneAWSTokenServesUntilItIsRefused(t *testing.T) {
	source, mock := mocked(t, AWS)
	for want := 1; want <= 2; want++ {
		for _, document := range source.documents {
			expectRead(t, document, "", nil)
		}
		if got := mock.Requests(testmeta.Token); got != want {
			t.Errorf("%d tokens were fetched, want %d", got, want)
		}
		mock.RevokeToken()
	}
	// A service with no tokens is absent. Its 404 must not read as "no notice".
	mock.Break(testmeta.Token, http.NotFound)
	expectRead(t, source.documents[0], "", errRefused)
	mock.Break(testmeta.Token, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "two\nlines") })
	expectRead(t, source.documents[0], "", errGarbled)
}

func TestGCPIsAskedToWaitForAChange(t *testing.T) {
	source, mock := mocked(t, GCP)
	expectRead(t, source.documents[0], "", nil)
	var reader sync.WaitGroup
	defer reader.Wait()
	reader.Go(func() { expectRead(t, source.documents[0], reasonPreemption, nil) })
	eventually(t, "a second request", func() bool { return mock.Requests(testmeta.Preempted) == 2 })
	time.Sleep(requestTimeout + 200*time.Millisecond)
	mock.Set(testmeta.Preempted, "TRUE")
}

func TestAzureMayBeSlowAtFirstAndAGarbledNameIsNotKept(t *testing.T) {
	source, mock := mocked(t, Azure)
	mock.Set(testmeta.VMName, "<html>")
	expectRead(t, source.documents[0], "", errGarbled)
	mock.Set(testmeta.VMName, "pool_3")
	mock.Break(testmeta.Events, func(w http.ResponseWriter, _ *http.Request) {
		time.Sleep(requestTimeout + 200*time.Millisecond)
		fmt.Fprint(w, azureList("Reboot", "Started", "", "pool_3"))
	})
	expectRead(t, source.documents[0], "Reboot", nil)
}

func TestABrokenDocumentIsLoggedOnceAndHidesNoOther(t *testing.T) {
	source, mock := mocked(t, AWS)
	for i := range source.documents {
		source.documents[i].interval = time.Millisecond
	}
	var polls atomic.Int32
	mock.Break(testmeta.Spot, func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "noise ", polls.Add(1)) })
	mock.Break(testmeta.Maintenance, hang)
	mock.Set(testmeta.Lifecycle, "Terminated")

	log := ktesting.NewLogger(ktesting.NopTL{}, ktesting.NewConfig(ktesting.BufferLogs(true)))
	ctx, stop := context.WithCancel(klog.NewContext(t.Context(), log))
	var poller sync.WaitGroup
	defer poller.Wait()
	defer stop()
	readings := make(chan Reading, 1)
	poller.Go(func() { source.Poll(ctx, readings) })
	eventually(t, "many polls", func() bool { return polls.Load() > 20 && len(readings) > 0 })

	if got := <-readings; got.finding.Reason != reasonAutoScaling {
		t.Errorf("got %+v", got)
	}
	if text := log.GetSink().(ktesting.Underlier).GetBuffer().String(); strings.Count(text, "noise") != 1 {
		t.Errorf("the log reads:\n%s", text)
	}
}
