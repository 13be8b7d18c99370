package awssim

import (
	"cmp"
	"crypto/tls"
	"slices"
)

const defaultPolicy = "ELBSecurityPolicy-2016-08"

type versionRange struct{ lowest, highest uint16 }

// securityPolicies holds the versions of TLS that each policy allows.
var securityPolicies = map[string]versionRange{
	"ELBSecurityPolicy-TLS13-1-3-2021-06":          {tls.VersionTLS13, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-3-FIPS-2023-04":     {tls.VersionTLS13, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-2-2021-06":          {tls.VersionTLS12, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-2-Res-2021-06":      {tls.VersionTLS12, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-2-Ext1-2021-06":     {tls.VersionTLS12, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-2-Ext2-2021-06":     {tls.VersionTLS12, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-2-FIPS-2023-04":     {tls.VersionTLS12, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-2-Res-FIPS-2023-04": {tls.VersionTLS12, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-1-2021-06":          {tls.VersionTLS11, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS13-1-0-2021-06":          {tls.VersionTLS10, tls.VersionTLS13},
	"ELBSecurityPolicy-TLS-1-2-Ext-2018-06":        {tls.VersionTLS12, tls.VersionTLS12},
	"ELBSecurityPolicy-TLS-1-2-2017-01":            {tls.VersionTLS12, tls.VersionTLS12},
	"ELBSecurityPolicy-TLS-1-1-2017-01":            {tls.VersionTLS11, tls.VersionTLS12},
	"ELBSecurityPolicy-FS-1-2-Res-2020-10":         {tls.VersionTLS12, tls.VersionTLS12},
	"ELBSecurityPolicy-FS-1-2-Res-2019-08":         {tls.VersionTLS12, tls.VersionTLS12},
	"ELBSecurityPolicy-FS-1-2-2019-08":             {tls.VersionTLS12, tls.VersionTLS12},
	"ELBSecurityPolicy-FS-2018-06":                 {tls.VersionTLS10, tls.VersionTLS12},
	defaultPolicy:                                  {tls.VersionTLS10, tls.VersionTLS12},
}

// alpnPolicies holds the protocols that each policy negotiates, the preferred one first.
var alpnPolicies = map[string][]string{
	"None": nil, "HTTP1Only": {"http/1.1", "http/1.0"}, "HTTP2Only": {"h2"},
	"HTTP2Optional": {"http/1.1", "http/1.0", "h2"}, "HTTP2Preferred": {"h2", "http/1.1", "http/1.0"},
}

var errStickyTLS = misconfigured("Sticky sessions are not supported with TLS listeners and TLS target groups")

// tlsSettings is the zero value on a listener of another protocol.
type tlsSettings struct {
	certificate  *certificate
	policy, alpn string
}

// modifiedTLS returns l's settings with the request's changes. l already has its new protocol.
func (c *Cloud) modifiedTLS(l listener, p params) (s tlsSettings, err error) {
	if l.protocol != "TLS" {
		if p.has("Certificates.member") || p.has("SslPolicy") || p.has("AlpnPolicy.member") {
			return s, invalid("A certificate, a security policy or an ALPN policy cannot be specified for %s listeners", l.protocol)
		}
		return s, nil
	}
	s = l.tls
	if s.certificate == nil || p.has("Certificates") {
		if s.certificate, err = c.readCertificate(p); err != nil {
			return s, err
		}
	}
	s.policy, s.alpn = p.getOr("SslPolicy", cmp.Or(s.policy, defaultPolicy)), p.getOr("AlpnPolicy.member.1", s.alpn)
	if _, known := securityPolicies[s.policy]; !known {
		return s, refuse("SSLPolicyNotFound", "SSL policy '%s' not found", s.policy)
	}
	if _, known := alpnPolicies[cmp.Or(s.alpn, "None")]; !known || p.has("AlpnPolicy.member.2") {
		return s, refuse("ALPNPolicyNotFound", "The ALPN policy must be one of %v", sortedKeys(alpnPolicies))
	}
	return s, nil
}

func (s tlsSettings) render() elements {
	if s.certificate == nil {
		return nil
	}
	rendered := elements{parent("Certificates", parent("member", text("CertificateArn", s.certificate.arn))), text("SslPolicy", s.policy)}
	if s.alpn != "" {
		rendered = append(rendered, textMembers("AlpnPolicy", []string{s.alpn}))
	}
	return rendered
}

func (g *targetGroup) meetsTLS() bool {
	return g.protocol == "TLS" ||
		g.balancer != nil && slices.ContainsFunc(g.balancer.listeners, func(l *listener) bool { return l.protocol == "TLS" && l.forwardsTo(g) })
}

// serverConfig is how a listener shakes hands at present. A client that names
// none of its certificates gets the default one.
func (c *Cloud) serverConfig(l *listener) (*tls.Config, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	versions := securityPolicies[l.tls.policy]
	config := &tls.Config{MinVersion: versions.lowest, MaxVersion: versions.highest, NextProtos: alpnPolicies[l.tls.alpn]}
	for _, o := range l.offers() {
		pair, err := o.keyPair()
		if err != nil {
			return nil, err
		}
		config.Certificates = append(config.Certificates, pair)
	}
	return config, nil
}
