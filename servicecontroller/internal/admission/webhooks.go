// Package admission holds a leaving node's machine by way of the API server's
// webhooks. Every replica serves them, and none depends on a leader.
package admission

import (
	"context"
	"crypto/tls"
	"encoding/json"
	"errors"
	"net"
	"net/http"
	"time"

	admissionv1 "k8s.io/api/admission/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	corelisters "k8s.io/client-go/listers/core/v1"
	"k8s.io/klog/v2"

	"github.com/lameduck-lb/lameduck/healthprobe"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/endpoints"
	"github.com/lameduck-lb/lameduck/servicecontroller/internal/holdpod"
)

const (
	// maxReview fits two of the largest objects that the API server stores.
	maxReview      = 7 << 20
	requestTimeout = 10 * time.Second
)

// Webhooks is what the reviews work with.
type Webhooks struct {
	Client    kubernetes.Interface
	Services  corelisters.ServiceLister
	Endpoints endpoints.Index
	// Balances reports whether nodes are drained from the Service's balancer.
	Balances func(*corev1.Service) bool
	// HoldPods is nil if there are to be none.
	HoldPods     *holdpod.Pods
	Signals      []healthprobe.Signal
	DrainTimeout time.Duration
}

// Serve answers on the listener until ctx has ended and linger has passed. The
// API server goes on calling a stopping replica for a moment, and would take a
// refused connection as leave to evict.
func (w *Webhooks) Serve(ctx context.Context, listener net.Listener, certificate func() *tls.Certificate, linger time.Duration) error {
	mux := http.NewServeMux()
	mux.Handle("POST /evictions", review(w.reviewEviction))
	mux.Handle("POST /nodes", review(w.reviewNode))
	mux.HandleFunc("GET /readyz", func(http.ResponseWriter, *http.Request) {})
	server := &http.Server{
		Handler: mux, ReadTimeout: requestTimeout, WriteTimeout: requestTimeout, IdleTimeout: 2 * time.Minute,
		ErrorLog: klog.NewStandardLogger("INFO"),
		TLSConfig: &tls.Config{GetCertificate: func(*tls.ClientHelloInfo) (*tls.Certificate, error) {
			return certificate(), nil
		}},
	}
	ended := make(chan error, 1)
	go func() { ended <- server.ServeTLS(listener, "", "") }()
	select {
	case err := <-ended:
		return err
	case <-ctx.Done():
	}
	time.Sleep(linger)
	closing, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	return server.Shutdown(closing)
}

// review returns a refusal, or nil to admit. An error admits too, with a
// warning: no fault of ours may block a drain.
type review func(context.Context, *admissionv1.AdmissionRequest) (*metav1.Status, error)

func (decide review) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	var asked admissionv1.AdmissionReview
	if err := json.NewDecoder(http.MaxBytesReader(w, r.Body, maxReview)).Decode(&asked); err != nil || asked.Request == nil {
		http.Error(w, "the body must be an AdmissionReview with a request", http.StatusBadRequest)
		return
	}
	refusal, err := decide(r.Context(), asked.Request)
	response := &admissionv1.AdmissionResponse{UID: asked.Request.UID, Allowed: refusal == nil, Result: refusal}
	if err != nil && !errors.Is(err, context.Canceled) {
		klog.ErrorS(err, "Admitting without a hold", "path", r.URL.Path, "object", klog.KRef(asked.Request.Namespace, asked.Request.Name))
		response.Warnings = []string{"Lameduck cannot hold this node for its load balancers: " + err.Error()}
	}
	w.Header().Set("Content-Type", "application/json")
	// A write fails only when the API server has stopped waiting.
	_ = json.NewEncoder(w).Encode(admissionv1.AdmissionReview{TypeMeta: asked.TypeMeta, Response: response})
}
