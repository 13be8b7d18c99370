package gcpsim_test

import (
	"net/http"
	"net/http/httptest"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

func (p project) metadata(from, key, flavor string) *httptest.ResponseRecorder {
	request := httptest.NewRequest(http.MethodGet, "/computeMetadata/v1/instance/"+key, nil)
	request.RemoteAddr = from + ":40000"
	request.Header.Set("Metadata-Flavor", flavor)
	response := httptest.NewRecorder()
	p.Metadata().ServeHTTP(response, request)
	return response
}

func TestMetadata(t *testing.T) {
	const first, second, forwarded = "10.1.0.11", "10.1.0.12", "network-interfaces/0/forwarded-ips/?recursive=true"
	p := newProject(t, gcpsim.Options{})
	p.build()
	read := func(from, key string) string { return p.metadata(from, key, "Google").Body.String() }
	equal(t, "with no flavor", p.metadata(first, "preempted", "").Code, http.StatusForbidden)
	equal(t, "from no machine", p.metadata("10.1.0.99", "preempted", "Google").Code, http.StatusNotFound)
	equal(t, "maintenance", read(first, "maintenance-event"), "NONE")

	poll := "preempted?wait_for_change=true&last_etag=" + p.metadata(first, "preempted", "Google").Header().Get("ETag")
	polled := make(chan string)
	go func() { polled <- read(first, poll) }()
	equal(t, "a poll that times out", read(second, poll+"&timeout_sec=1"), "FALSE")
	must(t, p.Notice("node1"))
	equal(t, "a poll that sees the notice", <-polled, "TRUE")
	equal(t, "a poll with an old tag", read(first, poll), "TRUE")

	p.post(groups+"/web/detachNetworkEndpoints", node1)
	equal(t, "a detached node's addresses", read(first, forwarded), `[]`)
	equal(t, "an attached node's addresses", read(second, forwarded), `["`+p.get(addresses+"/web").Address+`"]`)
}
