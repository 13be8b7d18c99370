package integration

import (
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"path/filepath"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/aws/aws-sdk-go-v2/credentials"
	"github.com/aws/aws-sdk-go-v2/service/ec2"
	ec2types "github.com/aws/aws-sdk-go-v2/service/ec2/types"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
)

// badLink is a way to the API server on which requests for all Services can go wrong.
type badLink struct {
	kubeconfig string
	// stale drops what watches bring. lost answers lists as a proxy with no route does.
	stale, lost      atomic.Bool
	watches, refused atomic.Int32
}

func (f *fixture) newBadLink() *badLink {
	config := must(clientcmd.BuildConfigFromFlags("", controllerKubeconfig))
	proxy := httputil.NewSingleHostReverseProxy(must(url.Parse(config.Host)))
	proxy.Transport, proxy.FlushInterval = must(rest.TransportFor(config)), -1
	link := &badLink{kubeconfig: filepath.Join(f.TempDir(), "kubeconfig")}
	const services = "/api/v1/services"
	proxy.ModifyResponse = func(response *http.Response) error {
		if u := response.Request.URL; u.Path == services && u.Query().Has("watch") && response.StatusCode == http.StatusOK {
			link.watches.Add(1)
			response.Body = lossyBody{response.Body, &link.stale}
		}
		return nil
	}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == services && link.lost.Load() {
			link.refused.Add(1)
			http.NotFound(w, r)
			return
		}
		// With no streamed lists, a watch shows that the cache has been filled.
		if r.URL.Query().Has("sendInitialEvents") {
			w.WriteHeader(http.StatusBadRequest)
			return
		}
		proxy.ServeHTTP(w, r)
	}))
	f.Cleanup(server.Close)
	check(clientcmd.WriteToFile(clientcmdapi.Config{
		Clusters: map[string]*clientcmdapi.Cluster{"link": {Server: server.URL}},
		Contexts: map[string]*clientcmdapi.Context{"link": {Cluster: "link"}}, CurrentContext: "link",
	}, link.kubeconfig))
	return link
}

type lossyBody struct {
	io.ReadCloser
	dropping *atomic.Bool
}

func (b lossyBody) Read(p []byte) (int, error) {
	for {
		n, err := b.ReadCloser.Read(p)
		if !b.dropping.Load() {
			return n, err
		} else if err != nil {
			return 0, err
		}
	}
}

// rename edits the name by which the account lists the Service's resources.
func (f *fixture) rename(service, name string) {
	client := ec2.New(ec2.Options{
		Region: awssim.Region, BaseEndpoint: new(f.access.Env["AWS_ENDPOINT_URL"]),
		Credentials: credentials.NewStaticCredentialsProvider(awssim.AccessKeyID, awssim.SecretAccessKey, ""),
	})
	const key = "lameduck.dev/service"
	filter := ec2types.Filter{Name: new("tag:" + key), Values: []string{f.namespace + "/" + service}}
	group := must(client.DescribeSecurityGroups(f.Context(), &ec2.DescribeSecurityGroupsInput{Filters: []ec2types.Filter{filter}})).SecurityGroups[0]
	must(client.CreateTags(f.Context(), &ec2.CreateTagsInput{
		Resources: []string{*group.GroupId}, Tags: []ec2types.Tag{{Key: new(key), Value: new(f.namespace + "/" + name)}},
	}))
}

func TestSweepWaitsOutItsGraceAndBelievesOnlyTheAPIServer(t *testing.T) {
	f := newFixture(t, 1)
	leader, link := f.start(), f.newBadLink()
	await(f, "a leader", true, func() bool {
		_, err := admin.CoordinationV1().Leases(systemNamespace).Get(f.Context(), "lameduck", metav1.GetOptions{})
		return err == nil
	})
	f.start("--kubeconfig="+link.kubeconfig, "--repair-period=1s")
	await(f, "the standby's watch", true, func() bool { return link.watches.Load() > 0 })

	// The standby's cache will have none of these.
	link.stale.Store(true)
	link.lost.Store(true)
	hostnames := map[string]string{"orphan": "", "unseen": "", "renamed": ""}
	for name := range hostnames {
		f.createService(name)
	}
	for name := range hostnames {
		f.awaitService(name, "True/Ready")
		hostnames[name] = f.balancer(name).Hostname
	}
	stopped := time.Now()
	leader.stop(syscall.SIGTERM)
	f.rename("renamed", "missing")
	f.patchService("orphan", `{"metadata":{"finalizers":null}}`)
	f.deleteService("orphan")
	resources := f.cloud.Report().Resources

	await(f, "a first look past the cache", true, func() bool { return link.refused.Load() > 0 })
	if waited := time.Since(stopped); waited < 15*time.Second {
		t.Errorf("the sweep was ready to act after %s", waited)
	}
	await(f, "a second look", true, func() bool { return link.refused.Load() > 1 })
	if now := f.cloud.Report().Resources; now != resources {
		t.Fatalf("%d resources were swept with no word from the API server", resources-now)
	}

	link.lost.Store(false)
	await(f, "the orphan's address", "", func() string { return f.balancer("orphan").Address })
	sweeps := f.cloud.Calls()["DescribeTargetGroups"]
	await(f, "further calls", true, func() bool { return f.cloud.Calls()["DescribeTargetGroups"] >= sweeps+4 })
	for _, name := range []string{"unseen", "renamed"} {
		if got := f.balancer(name).Hostname; got != hostnames[name] {
			t.Errorf("the address of %s went from %s to %q", name, hostnames[name], got)
		}
	}
}
