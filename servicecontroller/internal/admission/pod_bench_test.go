package admission

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/client-go/tools/cache"

	"github.com/lameduck-lb/lameduck/providers"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/rollout"
)

// BenchmarkPodWebhook times the handler from request body to response body, with
// 1,000 Local Services in the pod's own namespace.
func BenchmarkPodWebhook(b *testing.B) {
	const limit = 5 * time.Millisecond
	services := cache.NewIndexer(cache.MetaNamespaceKeyFunc, cache.Indexers{cache.NamespaceIndex: cache.MetaNamespaceIndexFunc})
	for i := range 1000 {
		name := fmt.Sprint("app", i)
		if err := services.Add(&corev1.Service{
			ObjectMeta: metav1.ObjectMeta{Namespace: "shop", Name: name},
			Spec:       corev1.ServiceSpec{Selector: map[string]string{"team": "shop", "app": name}, HealthCheckNodePort: int32(30000 + i)},
		}); err != nil {
			b.Fatal(err)
		}
	}
	handler := (&Webhooks{Services: corelisters.NewServiceLister(services), Rollouts: rollout.Balancers{
		Has: func(*corev1.Service) bool { return true },
		Timing: func(*corev1.Service) providers.Timing {
			return providers.Timing{Notice: time.Second, Admit: time.Second}
		},
	}}).handler()

	container := corev1.Container{Name: "main", Image: "example.com/shop/app:1", Env: slices.Repeat([]corev1.EnvVar{{Name: "SETTING", Value: "value"}}, 30)}
	body, err := json.Marshal(admissionv1.AdmissionReview{Request: &admissionv1.AdmissionRequest{Namespace: "shop", Object: runtime.RawExtension{Object: &corev1.Pod{
		ObjectMeta: metav1.ObjectMeta{Labels: map[string]string{"team": "shop", "app": "app500"}},
		Spec:       corev1.PodSpec{Containers: slices.Repeat([]corev1.Container{container}, 3)},
	}}}})
	if err != nil {
		b.Fatal(err)
	}

	var times []time.Duration
	for b.Loop() {
		recorder, request := httptest.NewRecorder(), httptest.NewRequest(http.MethodPost, "/pods", bytes.NewReader(body))
		began := time.Now()
		handler.ServeHTTP(recorder, request)
		times = append(times, time.Since(began))
		if !bytes.Contains(recorder.Body.Bytes(), []byte(`"patch":`)) {
			b.Fatalf("no patch in %s", recorder.Body)
		}
	}
	slices.Sort(times)
	p99 := times[len(times)*99/100]
	b.ReportMetric(p99.Seconds()*1000, "p99-ms")
	if p99 > limit {
		b.Errorf("p99 is %v, over %v", p99, limit)
	}
}
