// Package certs keeps the webhooks' serving certificate fresh.
package certs

import (
	"context"
	"crypto/tls"
	"fmt"
	"path/filepath"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/kubernetes"
	"k8s.io/klog/v2"
)

const refreshInterval = 10 * time.Second

// Source returns the certificate to present now.
type Source func(context.Context) (*tls.Certificate, error)

// Follow waits for a first certificate, and returns a function that always has
// the latest, unless ctx ends first.
func Follow(ctx context.Context, source Source) (certificate func() *tls.Certificate, stopped bool) {
	var latest atomic.Pointer[tls.Certificate]
	refresh := func(ctx context.Context) {
		certificate, err := source(ctx)
		if err == nil {
			latest.Store(certificate)
		} else if ctx.Err() == nil {
			klog.FromContext(ctx).Error(err, "Cannot refresh the webhooks' certificate")
		}
	}
	err := wait.PollUntilContextCancel(ctx, time.Second, true, func(ctx context.Context) (bool, error) {
		refresh(ctx)
		return latest.Load() != nil, nil
	})
	go wait.UntilWithContext(ctx, refresh, refreshInterval)
	return latest.Load, err != nil
}

// FromFiles reads a certificate that someone else renews, such as cert-manager.
func FromFiles(dir string) Source {
	return func(context.Context) (*tls.Certificate, error) {
		pair, err := tls.LoadX509KeyPair(filepath.Join(dir, corev1.TLSCertKey), filepath.Join(dir, corev1.TLSPrivateKeyKey))
		return &pair, err
	}
}

// SelfSigned shares a certificate between replicas through a Secret, renews it,
// and has the API server trust it. The Secret, the ValidatingWebhookConfiguration
// and, with mutating, the MutatingWebhookConfiguration have the name of the
// webhooks' Service.
func SelfSigned(client kubernetes.Interface, service types.NamespacedName, mutating bool) Source {
	host := service.Name + "." + service.Namespace + ".svc"
	secrets := client.CoreV1().Secrets(service.Namespace)
	configurations := client.AdmissionregistrationV1().ValidatingWebhookConfigurations()

	return func(ctx context.Context) (*tls.Certificate, error) {
		configuration, err := configurations.Get(ctx, service.Name, metav1.GetOptions{})
		if err != nil {
			return nil, err
		}
		secret, err := secrets.Get(ctx, service.Name, metav1.GetOptions{})
		missing := apierrors.IsNotFound(err)
		if missing {
			secret = &corev1.Secret{Type: corev1.SecretTypeTLS, ObjectMeta: metav1.ObjectMeta{
				Name: service.Name,
				// So that it goes when the chart does.
				OwnerReferences: []metav1.OwnerReference{{
					APIVersion: "admissionregistration.k8s.io/v1", Kind: "ValidatingWebhookConfiguration", Name: configuration.Name, UID: configuration.UID,
				}},
			}}
		} else if err != nil {
			return nil, err
		}

		now := time.Now()
		if ring(secret.Data).due(host, now) {
			if secret.Data, err = ring(secret.Data).rotated(host, now); err != nil {
				return nil, err
			}
			if missing {
				_, err = secrets.Create(ctx, secret, metav1.CreateOptions{})
			} else {
				_, err = secrets.Update(ctx, secret, metav1.UpdateOptions{})
			}
			if err != nil {
				return nil, fmt.Errorf("storing a new certificate, which another replica may just have done: %w", err)
			}
		}

		bundle := ring(secret.Data).bundle()
		if err := trustValidating(ctx, client, configuration, bundle); err != nil {
			return nil, err
		}
		if mutating {
			// Holds must not wait for a webhook that they do not need.
			if err := trustMutating(ctx, client, service.Name, bundle); err != nil && ctx.Err() == nil {
				klog.FromContext(ctx).Error(err, "Cannot have the API server trust the pod webhook")
			}
		}
		return ring(secret.Data).serving(host, now), nil
	}
}
