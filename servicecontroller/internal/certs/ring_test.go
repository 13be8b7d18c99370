package certs

import (
	"crypto/tls"
	"crypto/x509"
	"testing"
	"time"
)

const host = "lameduck-webhook.lameduck-system.svc"

func trusts(bundle []byte, certificate *tls.Certificate, now time.Time) error {
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(bundle)
	_, err := certificate.Leaf.Verify(x509.VerifyOptions{Roots: roots, DNSName: host, CurrentTime: now})
	return err
}

func TestRotationNeverServesAnUntrustedCertificate(t *testing.T) {
	now := time.Date(2026, 1, 1, 0, 0, 0, 0, time.UTC)
	r, err := ring(nil).rotated(host, now)
	if err != nil {
		t.Fatal(err)
	}
	rotations := 0
	for range 3 * 365 {
		now = now.Add(24 * time.Hour)
		if r.due(host, now) {
			before := r
			if r, err = r.rotated(host, now); err != nil {
				t.Fatal(err)
			}
			rotations++
			if err := trusts(before.bundle(), r.serving(host, now), now); err != nil {
				t.Fatalf("an API server that has the old bundle: %v", err)
			}
			if err := trusts(r.bundle(), before.serving(host, now), now); err != nil {
				t.Fatalf("a replica that has the old Secret: %v", err)
			}
		} else if !r.serving(host, now).Leaf.Equal(r.current(host, now).Leaf) {
			t.Fatal("the previous certificate is still served a day later")
		}
		if err := trusts(r.bundle(), r.serving(host, now), now); err != nil {
			t.Fatal(err)
		}
	}
	if rotations != 4 {
		t.Fatalf("%d rotations in three years", rotations)
	}
}

func TestUnusableSecretIsReplaced(t *testing.T) {
	now := time.Now()
	foreign, _ := ring(nil).rotated("other.svc", now)
	expired, _ := ring(nil).rotated(host, now.Add(-2*lifetime))
	for name, r := range map[string]ring{"garbled": {"tls.crt": []byte("x")}, "foreign": foreign, "expired": expired} {
		next, err := r.rotated(host, now)
		if !r.due(host, now) || err != nil || trusts(next.bundle(), next.serving(host, now), now) != nil {
			t.Errorf("a %s certificate was not replaced at once", name)
		}
	}
}
