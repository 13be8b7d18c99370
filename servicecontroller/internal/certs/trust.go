package certs

import (
	"bytes"
	"context"

	admissionregistrationv1 "k8s.io/api/admissionregistration/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	registrationv1 "k8s.io/client-go/applyconfigurations/admissionregistration/v1"
	"k8s.io/client-go/kubernetes"
)

// Applying only the bundles leaves every field that the chart renders to the chart.
var applyOptions = metav1.ApplyOptions{FieldManager: "lameduck", Force: true}

func trustValidating(ctx context.Context, client kubernetes.Interface, configuration *admissionregistrationv1.ValidatingWebhookConfiguration, bundle []byte) (err error) {
	bundles, trusted := registrationv1.ValidatingWebhookConfiguration(configuration.Name).WithResourceVersion(configuration.ResourceVersion), true
	for _, webhook := range configuration.Webhooks {
		trusted = trusted && bytes.Equal(webhook.ClientConfig.CABundle, bundle)
		bundles.WithWebhooks(registrationv1.ValidatingWebhook().WithName(webhook.Name).
			WithClientConfig(registrationv1.WebhookClientConfig().WithCABundle(bundle...)))
	}
	if !trusted {
		_, err = client.AdmissionregistrationV1().ValidatingWebhookConfigurations().Apply(ctx, bundles, applyOptions)
	}
	return err
}

func trustMutating(ctx context.Context, client kubernetes.Interface, name string, bundle []byte) error {
	configurations := client.AdmissionregistrationV1().MutatingWebhookConfigurations()
	configuration, err := configurations.Get(ctx, name, metav1.GetOptions{})
	if err != nil {
		return err
	}
	bundles, trusted := registrationv1.MutatingWebhookConfiguration(name).WithResourceVersion(configuration.ResourceVersion), true
	for _, webhook := range configuration.Webhooks {
		trusted = trusted && bytes.Equal(webhook.ClientConfig.CABundle, bundle)
		bundles.WithWebhooks(registrationv1.MutatingWebhook().WithName(webhook.Name).
			WithClientConfig(registrationv1.WebhookClientConfig().WithCABundle(bundle...)))
	}
	if !trusted {
		_, err = configurations.Apply(ctx, bundles, applyOptions)
	}
	return err
}
