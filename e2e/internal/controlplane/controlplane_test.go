package controlplane_test

import (
	"testing"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/rest"

	"github.com/lameduck-lb/lameduck/e2e/internal/controlplane"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

func TestServiceAccountsAreKnownButHaveNoRights(t *testing.T) {
	ctx := t.Context()
	cache, err := tools.Ensure(ctx, t.Output(), tools.Etcd, tools.KubeAPIServer)
	if err != nil {
		t.Fatal(err)
	}
	plane, err := controlplane.Start(ctx, controlplane.Options{Tools: cache, Dir: t.TempDir()})
	if err != nil {
		t.Fatal(err)
	}
	defer plane.Stop()

	accounts := kubernetes.NewForConfigOrDie(plane.Config).CoreV1().ServiceAccounts("default")
	account := &corev1.ServiceAccount{ObjectMeta: metav1.ObjectMeta{Name: "nobody"}}
	if _, err := accounts.Create(ctx, account, metav1.CreateOptions{}); err != nil {
		t.Fatal(err)
	}
	token, err := accounts.CreateToken(ctx, account.Name, &authenticationv1.TokenRequest{}, metav1.CreateOptions{})
	if err != nil {
		t.Fatal(err)
	}
	config := rest.AnonymousClientConfig(plane.Config)
	config.BearerToken = token.Status.Token
	_, err = kubernetes.NewForConfigOrDie(config).CoreV1().Nodes().List(ctx, metav1.ListOptions{})
	if !apierrors.IsForbidden(err) {
		t.Errorf("listing nodes with no role: got %v, want Forbidden", err)
	}
}
