package certs

import (
	"bytes"
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"encoding/pem"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/client-go/util/keyutil"
)

const (
	lifetime = 365 * 24 * time.Hour
	// backdate allows for an API server whose clock is behind ours.
	backdate = time.Hour
	// settle is how long API servers get to learn of a certificate before it is used.
	settle = time.Minute

	previousCertKey = "previous.crt"
	previousKeyKey  = "previous.key"
)

// ring is a Secret's data: a self-signed certificate and the one before it.
// Both are trusted, so that no replica is ever caught with the wrong one.
type ring map[string][]byte

// usable returns the pair under those keys, or nil if it cannot serve host now.
func (r ring) usable(certKey, keyKey, host string, now time.Time) *tls.Certificate {
	pair, err := tls.X509KeyPair(r[certKey], r[keyKey])
	if err != nil || pair.Leaf.VerifyHostname(host) != nil || !now.Before(pair.Leaf.NotAfter) {
		return nil
	}
	return &pair
}

func (r ring) current(host string, now time.Time) *tls.Certificate {
	return r.usable(corev1.TLSCertKey, corev1.TLSPrivateKeyKey, host, now)
}

// due is true once a third of the current certificate's life is left.
func (r ring) due(host string, now time.Time) bool {
	current := r.current(host, now)
	return current == nil || current.Leaf.NotAfter.Sub(now) < lifetime/3
}

// rotated returns the ring with a new current certificate.
func (r ring) rotated(host string, now time.Time) (ring, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return nil, err
	}
	template := &x509.Certificate{
		Subject:   pkix.Name{CommonName: "lameduck webhooks"},
		DNSNames:  []string{host},
		NotBefore: now.Add(-backdate), NotAfter: now.Add(lifetime),
		KeyUsage:    x509.KeyUsageDigitalSignature,
		ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	der, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	if err != nil {
		return nil, err
	}
	keyPEM, err := keyutil.MarshalPrivateKeyToPEM(key)
	if err != nil {
		return nil, err
	}
	next := ring{corev1.TLSCertKey: pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der}), corev1.TLSPrivateKeyKey: keyPEM}
	if r.current(host, now) != nil {
		next[previousCertKey], next[previousKeyKey] = r[corev1.TLSCertKey], r[corev1.TLSPrivateKeyKey]
	}
	return next, nil
}

// bundle is what the API server must trust.
func (r ring) bundle() []byte {
	return bytes.Join([][]byte{r[corev1.TLSCertKey], r[previousCertKey]}, nil)
}

// serving returns the certificate to present, from a ring that is not due.
func (r ring) serving(host string, now time.Time) *tls.Certificate {
	current, previous := r.current(host, now), r.usable(previousCertKey, previousKeyKey, host, now)
	if previous != nil && now.Before(current.Leaf.NotBefore.Add(backdate+settle)) {
		return previous
	}
	return current
}
