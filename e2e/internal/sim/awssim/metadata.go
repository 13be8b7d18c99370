package awssim

import (
	"fmt"
	"io"
	"maps"
	"net/http"
	"net/netip"
	"strconv"
	"strings"
	"time"
)

const (
	tokenHeader    = "X-Aws-Ec2-Metadata-Token"
	tokenTTLHeader = tokenHeader + "-Ttl-Seconds"
)

type metadataToken struct {
	machine *machine
	// expires is on the wall's clock, by which clients renew.
	expires time.Time
}

// Metadata implements sim.Cloud with IMDSv2, which requires a token.
func (c *Cloud) Metadata() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		w.Header().Set("Content-Type", "text/plain")
		status, body := c.answerMetadata(r, w.Header())
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body) // It fails only if the caller has hung up.
	})
}

func (c *Cloud) answerMetadata(r *http.Request, header http.Header) (status int, body string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	m := c.machineAt(r.RemoteAddr)
	if m == nil {
		return http.StatusForbidden, ""
	}
	maps.DeleteFunc(c.tokens, func(_ string, token metadataToken) bool { return time.Now().After(token.expires) })
	if r.URL.Path == "/latest/api/token" {
		ttl, err := strconv.Atoi(r.Header.Get(tokenTTLHeader))
		switch {
		case r.Method != http.MethodPut:
			return http.StatusMethodNotAllowed, ""
		case r.Header.Get("X-Forwarded-For") != "":
			return http.StatusForbidden, ""
		case err != nil || ttl < 1 || ttl > 21600:
			return http.StatusBadRequest, ""
		}
		token := c.newID(32)
		c.tokens[token] = metadataToken{m, time.Now().Add(seconds(ttl))}
		header.Set(tokenTTLHeader, strconv.Itoa(ttl))
		return http.StatusOK, token
	}
	if c.tokens[r.Header.Get(tokenHeader)].machine != m {
		return http.StatusUnauthorized, ""
	}
	if r.Method != http.MethodGet {
		return http.StatusMethodNotAllowed, ""
	}
	if body, found := m.metadata()[strings.TrimSuffix(r.URL.Path, "/")]; found {
		return http.StatusOK, body
	}
	return http.StatusNotFound, ""
}

func (c *Cloud) machineAt(remote string) *machine {
	source, err := netip.ParseAddrPort(remote)
	if err != nil {
		return nil
	}
	for _, m := range c.nodes {
		if m.running && m.address == source.Addr().Unmap() {
			return m
		}
	}
	return nil
}

func (m *machine) metadata() map[string]string {
	const root = "/latest/meta-data/"
	device := root + "network/interfaces/macs/" + m.mac
	documents := map[string]string{
		root + "instance-id":                        m.id,
		root + "local-ipv4":                         m.address.String(),
		root + "mac":                                m.mac,
		root + "placement/region":                   Region,
		root + "placement/availability-zone":        m.subnet.zone,
		root + "autoscaling/target-lifecycle-state": "InService",
		root + "events/maintenance/scheduled":       "[]",
		device + "/vpc-id":                          VPC,
		device + "/subnet-id":                       m.subnet.id,
		"/latest/dynamic/instance-identity/document": fmt.Sprintf(
			`{"accountId": %q, "instanceId": %q, "region": %q, "availabilityZone": %q, "privateIp": %q}`,
			accountID, m.id, Region, m.subnet.zone, m.address),
	}
	if !m.reclaimAt.IsZero() {
		documents[root+"spot/instance-action"] = fmt.Sprintf(`{"action": "terminate", "time": %q}`, m.reclaimAt.UTC().Format(time.RFC3339))
	}
	return documents
}
