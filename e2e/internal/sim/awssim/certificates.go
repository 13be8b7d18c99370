package awssim

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"crypto/x509/pkix"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"
)

// The ARNs of the account's two certificates, and the names that they are for.
const (
	Certificate           = certificatePrefix + "00000000-0000-4000-8000-000000000001"
	CertificateName       = "web.example.com"
	SecondCertificate     = certificatePrefix + "00000000-0000-4000-8000-000000000002"
	SecondCertificateName = "web.example.org"
)

const certificatePrefix = "arn:aws:acm:" + Region + ":" + accountID + ":certificate/"

type certificate struct {
	arn string
	// keyPair is made on first use, since most accounts never need it.
	keyPair func() (tls.Certificate, error)
}

func initialCertificates() map[string]*certificate {
	all := map[string]*certificate{}
	for arn, name := range map[string]string{Certificate: CertificateName, SecondCertificate: SecondCertificateName} {
		all[arn] = &certificate{arn, sync.OnceValues(func() (tls.Certificate, error) { return selfSigned(name) })}
	}
	return all
}

func selfSigned(name string) (tls.Certificate, error) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	if err != nil {
		return tls.Certificate{}, err
	}
	template := &x509.Certificate{
		Subject: pkix.Name{CommonName: name}, DNSNames: []string{name},
		NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0),
		KeyUsage: x509.KeyUsageDigitalSignature, ExtKeyUsage: []x509.ExtKeyUsage{x509.ExtKeyUsageServerAuth},
	}
	encoded, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	return tls.Certificate{Certificate: [][]byte{encoded}, PrivateKey: key}, err
}

// readCertificate reads the one certificate that a request may name.
func (c *Cloud) readCertificate(p params) (*certificate, error) {
	entries := p.structs("Certificates.member")
	if len(entries) != 1 {
		return nil, invalid("Exactly one certificate must be specified")
	}
	arn := entries[0].get("CertificateArn")
	switch {
	case entries[0].has("IsDefault"):
		return nil, invalid("IsDefault cannot be set on a certificate")
	case !strings.HasPrefix(arn, "arn:aws:acm:"+Region+":") && !strings.HasPrefix(arn, "arn:aws:iam::"):
		return nil, invalid("Certificate ARN '%s' is not valid", arn)
	case c.certificates[arn] == nil:
		return nil, refuse("CertificateNotFound", "Certificate '%s' not found", arn)
	}
	return c.certificates[arn], nil
}

func (c *Cloud) readListenerCertificate(p params) (*listener, *certificate, error) {
	l, err := c.listeners.find(p.get("ListenerArn"))
	if err != nil {
		return nil, nil, err
	}
	if l.protocol != "TLS" {
		return nil, nil, invalid("A certificate cannot be specified for %s listeners", l.protocol)
	}
	named, err := c.readCertificate(p)
	return l, named, err
}

func (c *Cloud) addListenerCertificates(p params) (elements, error) {
	l, added, err := c.readListenerCertificate(p)
	if err != nil {
		return nil, err
	}
	if !slices.Contains(l.certificateList, added) {
		listed := 0
		for _, sibling := range l.balancer.listeners {
			listed += len(sibling.certificateList)
		}
		if quota := c.options.Quotas.CertificatesPerBalancer; listed >= quota {
			return nil, refuse("TooManyCertificates", "The quota of %d certificates per load balancer has been reached", quota)
		}
		l.certificateList = append(l.certificateList, added)
	}
	return elements{members("Certificates", []offer{{added, false}}, offer.render)}, nil
}

func (c *Cloud) removeListenerCertificates(p params) (elements, error) {
	l, removed, err := c.readListenerCertificate(p)
	if err != nil {
		return nil, err
	}
	if removed == l.tls.certificate && !slices.Contains(l.certificateList, removed) {
		return nil, refuse("OperationNotPermitted", "The default certificate cannot be removed")
	}
	l.certificateList = slices.DeleteFunc(l.certificateList, func(listed *certificate) bool { return listed == removed })
	return nil, nil
}

// offer is a certificate on a listener.
type offer struct {
	*certificate
	isDefault bool
}

func (o offer) key() string { return strconv.FormatBool(!o.isDefault) + o.arn }

func (o offer) render() elements {
	return elements{text("CertificateArn", o.arn), text("IsDefault", strconv.FormatBool(o.isDefault))}
}

// offers has the default certificate first, and again if it is also in the list.
func (l *listener) offers() []offer {
	offers := convert(l.certificateList, func(listed *certificate) offer { return offer{listed, false} })
	if l.tls.certificate != nil {
		offers = append(offers, offer{l.tls.certificate, true})
	}
	slices.SortFunc(offers, func(a, b offer) int { return strings.Compare(a.key(), b.key()) })
	return offers
}

func (c *Cloud) describeListenerCertificates(p params) (elements, error) {
	l, err := c.listeners.find(p.get("ListenerArn"))
	if err != nil {
		return nil, err
	}
	return elbPage(c, p, "Certificates", l.offers(), offer.key, offer.render)
}
