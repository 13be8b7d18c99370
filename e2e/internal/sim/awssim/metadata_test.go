package awssim_test

import (
	"encoding/json"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/feature/ec2/imds"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

func TestTheSDKSeesASpotNoticeWithTwoMinutesLead(t *testing.T) {
	cloud := awssim.New(awssim.Options{})
	machine := cloud.Launch("node1", netip.MustParseAddr("127.0.0.1"))
	cloud.Launch("node2", netip.MustParseAddr("10.0.0.2"))
	server := httptest.NewServer(cloud.Metadata())
	defer server.Close()
	client := imds.New(imds.Options{Endpoint: server.URL, ClientEnableState: imds.ClientEnabled, DisableDefaultTimeout: true, HTTPClient: server.Client()})
	identity := must(client.GetInstanceIdentityDocument(t.Context(), nil))
	equal(t, "identity", "aws:///"+identity.AvailabilityZone+"/"+identity.InstanceID, machine.ProviderID)

	action := &imds.GetMetadataInput{Path: "spot/instance-action"}
	equal(t, "notice for node2", cloud.Notice("node2"), nil)
	if _, err := client.GetMetadata(t.Context(), action); err == nil {
		t.Fatal("node1 was served node2's notice")
	}
	before := time.Now().Truncate(time.Second)
	equal(t, "notice for node1", cloud.Notice("node1"), nil)
	var notice struct {
		Action string
		Time   time.Time
	}
	equal(t, "decoding", json.NewDecoder(must(client.GetMetadata(t.Context(), action)).Content).Decode(&notice), nil)
	if issued := notice.Time.Add(-2 * time.Minute); notice.Action != "terminate" || issued.Before(before) || issued.After(time.Now()) {
		t.Errorf("the notice given at %v is %+v", before, notice)
	}
}

func TestMetadataNeedsTheMachinesOwnToken(t *testing.T) {
	cloud := awssim.New(awssim.Options{})
	cloud.Launch("node1", netip.MustParseAddr("10.0.0.1"))
	cloud.Launch("node2", netip.MustParseAddr("10.0.0.2"))
	ask := func(from, method, path, header, value string) *httptest.ResponseRecorder {
		request, response := httptest.NewRequest(method, "/latest/"+path, nil), httptest.NewRecorder()
		request.RemoteAddr = from + ":1234"
		request.Header.Set("X-aws-ec2-metadata-"+header, value)
		cloud.Metadata().ServeHTTP(response, request)
		return response
	}
	token := ask("10.0.0.1", http.MethodPut, "api/token", "token-ttl-seconds", "600").Body.String()
	const state = "meta-data/autoscaling/target-lifecycle-state"
	equal(t, "with its token", ask("10.0.0.1", http.MethodGet, state, "token", token).Body.String(), "InService")
	equal(t, "without", ask("10.0.0.1", http.MethodGet, state, "token", "").Code, http.StatusUnauthorized)
	equal(t, "with another's", ask("10.0.0.2", http.MethodGet, state, "token", token).Code, http.StatusUnauthorized)
	equal(t, "from no machine", ask("10.0.0.3", http.MethodGet, state, "token", token).Code, http.StatusForbidden)
	equal(t, "too long a life", ask("10.0.0.1", http.MethodPut, "api/token", "token-ttl-seconds", "21601").Code, http.StatusBadRequest)
}
