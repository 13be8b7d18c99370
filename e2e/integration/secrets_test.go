package integration

import (
	"encoding/base64"
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/clientcmd"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/awssim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/azuresim"
	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim"
)

const plantedSecret = "planted-8c1f7e52"

func TestNoSecretReachesLogsEventsOrConditions(t *testing.T) {
	for _, name := range everyCloud {
		t.Run(name, func(t *testing.T) {
			f := newFixture(t, 0)
			cloud := f.useCloud(name)
			secrets := f.plantSecrets(name, cloud)
			cloud.deny()
			w := f.startVerbose(name)
			f.createService("web")
			f.awaitEvent(f.service("web"), "PermissionDenied")
			w.awaitSum(1, cloudRequests, `outcome="denied"`)
			cloud.dropping.Store(true)
			f.awaitService("web", "Unknown/CloudError")
			if w.sum(cloudRequests, `outcome="no_reply"`) < 1 {
				t.Error("no dropped request was counted")
			}
			f.expectNoSecret(w, secrets...)
		})
	}
}

func TestARefusedClientSecretIsCountedAndNotShown(t *testing.T) {
	f := newFixture(t, 0)
	f.useClientSecret(f.useCloud("azure"), plantedSecret)
	w := f.startVerbose("azure")
	f.createService("web")
	f.awaitService("web", "False/PermissionDenied")
	if w.sum(cloudRequests, `operation="token"`, `outcome="denied"`) < 1 {
		t.Error("no refused token was counted")
	}
	f.expectNoSecret(w, plantedSecret)
}

// startVerbose returns once the controller has handled the webhooks' key, which it does beside its other work.
func (f *fixture) startVerbose(cloud string) watched {
	w := f.startWatched("--cloud-provider="+cloud, "-v=10", "--logging-format=json", "--webhook-service="+systemNamespace+"/"+webhookName,
		fmt.Sprint("--webhook-address=127.0.0.1:", webhookPort), "--webhook-linger=0s")
	f.awaitWebhookPort()
	return w
}

// plantSecrets returns them, with those that the cloud hands out.
func (f *fixture) plantSecrets(name string, cloud *frontedCloud) []string {
	if name == "azure" {
		f.useClientSecret(cloud, azuresim.ClientSecret)
		return []string{azuresim.ClientSecret, azuresim.Token}
	}
	f.access.CloudConfig = strings.ReplaceAll(f.access.CloudConfig, "http://", "http://user:"+plantedSecret+"@")
	if name == "gcp" {
		return []string{plantedSecret, gcpsim.Token}
	}
	f.access.Env["AWS_SESSION_TOKEN"] = plantedSecret
	return []string{plantedSecret, awssim.SecretAccessKey}
}

// useClientSecret has the simulator play Entra too, which the SDK speaks to only over TLS.
func (f *fixture) useClientSecret(cloud *frontedCloud, secret string) {
	entra := httptest.NewTLSServer(cloud.Cloud)
	f.Cleanup(entra.Close)
	authority := filepath.Join(f.TempDir(), "ca.pem")
	check(os.WriteFile(authority, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: entra.Certificate().Raw}), 0o600))
	f.access.Env["AZURE_AUTHORITY_HOST"], f.access.Env["SSL_CERT_FILE"] = entra.URL, authority
	f.access.CloudConfig = strings.Replace(f.access.CloudConfig, `"useManagedIdentityExtension": true`,
		fmt.Sprintf(`"aadClientId": %q, "aadClientSecret": %q`, azuresim.ClientID, secret), 1)
}

// dumpRow is a row of the hex dump in which client-go shows a body of protobuf.
var dumpRow = regexp.MustCompile(`(?m)^[0-9a-f]{8}  [0-9a-f ]+\|(.*)\|\n`)

// expectNoSecret stops the controller. It looks for the cluster's own secrets too.
func (f *fixture) expectNoSecret(w watched, secrets ...string) {
	f.Helper()
	texts := map[string]string{"the metrics": w.page(), "the Service": string(must(json.Marshal(f.service("web"))))}
	w.stop(syscall.SIGTERM)
	texts["the events"] = string(must(json.Marshal(must(admin.CoreV1().Events("").List(f.Context(), metav1.ListOptions{})))))
	texts["the Nodes"] = string(must(json.Marshal(must(admin.CoreV1().Nodes().List(f.Context(), metav1.ListOptions{})))))
	texts["the log"] = w.log()
	f.expectIn(w.log(), "/secrets/"+webhookName, "/tokenreviews", "PermissionDenied")
	var bodies strings.Builder
	for line := range strings.Lines(w.log()) {
		var entry struct{ Msg, Body string }
		if err := json.Unmarshal([]byte(line), &entry); err != nil || entry.Msg == "" {
			f.Errorf("a line of the log is no JSON entry: %s", line)
		}
		bodies.WriteString(dumpRow.ReplaceAllString(entry.Body, "$1"))
	}
	texts["the logged bodies"] = bodies.String()

	secrets = append(secrets, "PRIVATE KEY", plane.Config.BearerToken, must(clientcmd.BuildConfigFromFlags("", controllerKubeconfig)).BearerToken)
	for place, text := range texts {
		for _, secret := range secrets {
			if strings.Contains(text, secret) || strings.Contains(text, base64.RawStdEncoding.EncodeToString([]byte(secret))) {
				f.Errorf("%.20s… is in %s", secret, place)
			}
		}
	}
}
