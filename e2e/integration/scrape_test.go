package integration

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/client-go/dynamic"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-lb/lameduck/e2e/internal/loopback"
)

func TestTheServiceMonitorsAccountCanScrapeAndNoOtherCan(t *testing.T) {
	f := newFixture(t, 0)
	rendered := must(helm("template", "lameduck", chart, "--set=cloudProvider=none,metrics.serviceMonitor.enabled=true", "--show-only=templates/metrics.yaml"))
	var account string
	for document := range strings.SplitSeq(strings.TrimPrefix(rendered, "---\n"), "\n---\n") {
		var object unstructured.Unstructured
		check(yaml.Unmarshal([]byte(document), &object))
		if object.GetKind() == "ServiceMonitor" {
			continue
		} else if object.GetKind() == "Secret" {
			account = object.GetAnnotations()["kubernetes.io/service-account.name"]
		}
		resource, _ := meta.UnsafeGuessKindToResource(object.GroupVersionKind())
		client := dynamic.NewForConfigOrDie(plane.Config).Resource(resource).Namespace(object.GetNamespace())
		must(client.Create(t.Context(), &object, metav1.CreateOptions{}))
		t.Cleanup(func() { check(client.Delete(context.Background(), object.GetName(), metav1.DeleteOptions{})) })
	}

	port := must(loopback.ReservePort())
	f.start(append([]string{
		"--bind-address=127.0.0.1", fmt.Sprint("--secure-port=", port), "--authentication-skip-lookup",
		"--authentication-kubeconfig=" + controllerKubeconfig, "--authorization-kubeconfig=" + controllerKubeconfig,
	}, drainOnly...)...)
	client := http.Client{Transport: &http.Transport{TLSClientConfig: &tls.Config{InsecureSkipVerify: true}, DisableKeepAlives: true}}
	var body string
	scrapeAs := func(account string) func() int {
		token := must(admin.CoreV1().ServiceAccounts(systemNamespace).CreateToken(t.Context(), account, &authenticationv1.TokenRequest{}, metav1.CreateOptions{}))
		return func() int {
			request := must(http.NewRequestWithContext(t.Context(), http.MethodGet, fmt.Sprintf("https://127.0.0.1:%d/metrics", port), nil))
			request.Header.Set("Authorization", "Bearer "+token.Status.Token)
			response, err := client.Do(request)
			if err != nil {
				return 0
			}
			defer response.Body.Close()
			body = string(must(io.ReadAll(response.Body)))
			return response.StatusCode
		}
	}
	await(f, "the scrape's status", http.StatusOK, scrapeAs(account))
	f.expectIn(body, "process_start_time_seconds")
	await(f, "a stranger's status", http.StatusForbidden, scrapeAs("default"))
}
