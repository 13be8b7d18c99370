package gcpsim

import (
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/netip"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim"
)

const (
	metadataPath = "/computeMetadata/v1/"
	// longestPoll bounds a wait_for_change that has no timeout_sec.
	longestPoll = time.Hour
	// numberedProject is how the metadata server names the project in a path.
	numberedProject = "projects/123456789012"
)

// projectMetadata is what a caller that is on no machine can read.
var projectMetadata = map[string]string{
	"project/project-id":                      Project,
	"instance/zone":                           numberedProject + "/zones/" + ZoneA,
	"instance/network-interfaces/0/network":   numberedProject + "/networks/" + Network,
	"universe/universe-domain":                "googleapis.com",
	"instance/service-accounts/default/token": `{"access_token":"` + Token + `","expires_in":3599,"token_type":"Bearer"}`,
}

func serveProjectMetadata(w http.ResponseWriter, r *http.Request) {
	if admitMetadataRequest(w, r) {
		value, found := projectMetadata[strings.TrimPrefix(r.URL.Path, metadataPath)]
		writeMetadata(w, value, found)
	}
}

// Metadata implements sim.Cloud.
func (c *Cloud) Metadata() http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if admitMetadataRequest(w, r) {
			value, found := c.pollMetadata(r)
			writeMetadata(w, value, found)
		}
	})
}

func admitMetadataRequest(w http.ResponseWriter, r *http.Request) bool {
	w.Header().Set("Metadata-Flavor", "Google")
	switch {
	case r.Header.Get("Metadata-Flavor") != "Google" || r.Header.Get("X-Forwarded-For") != "":
		http.Error(w, "The request needs Metadata-Flavor: Google, and no X-Forwarded-For.", http.StatusForbidden)
	case r.Method != http.MethodGet:
		http.Error(w, "Only GET is allowed.", http.StatusMethodNotAllowed)
	default:
		return true
	}
	return false
}

func writeMetadata(w http.ResponseWriter, value string, found bool) {
	if !found {
		http.Error(w, "Not found.", http.StatusNotFound)
		return
	}
	w.Header().Set("Content-Type", "application/text")
	w.Header().Set("ETag", etag(value))
	_, _ = io.WriteString(w, value) // It fails only if the caller has hung up.
}

func etag(value string) string { return fmt.Sprintf("%.8x", sha256.Sum256([]byte(value))) }

func (c *Cloud) pollMetadata(r *http.Request) (value string, found bool) {
	source, _ := netip.ParseAddrPort(r.RemoteAddr) // No machine has the zero address.
	c.lock()
	defer c.mu.Unlock()
	machines := all[*machine](c)
	i := slices.IndexFunc(machines, func(m *machine) bool { return m.address == source.Addr().Unmap() && m.Status == running })
	if i < 0 {
		return "", false
	}
	query := r.URL.Query()
	value, found = c.metadata(machines[i], r)
	if found && query.Get("wait_for_change") == "true" {
		last, timeout := etag(value), longestPoll
		if query.Has("last_etag") {
			last = query.Get("last_etag")
		}
		if n, err := strconv.Atoi(query.Get("timeout_sec")); err == nil {
			timeout = seconds(n)
		}
		c.await(r.Context(), timeout, func() bool {
			value, found = c.metadata(machines[i], r)
			return etag(value) != last
		})
	}
	return value, found
}

func (c *Cloud) metadata(m *machine, r *http.Request) (value string, found bool) {
	if r.URL.Path == sim.ForwardedIPsPath {
		return string(encode(c.forwardedIPs(m))), r.URL.Query().Get("recursive") == "true"
	}
	key, found := strings.CutPrefix(r.URL.Path, metadataPath)
	switch key {
	case "instance/preempted":
		return strings.ToUpper(strconv.FormatBool(m.preempted)), found
	case "instance/maintenance-event", "instance/upcoming-maintenance":
		return "NONE", found
	case "instance/name":
		return m.Name, found
	case "instance/zone":
		return numberedProject + "/zones/" + path.Base(m.Zone), found
	case "instance/attributes/cluster-name":
		return c.options.Cluster, found
	}
	value, found = projectMetadata[key]
	return value, found
}

// forwardedIPs lists the IPv4 addresses that a machine is behind, draining or not.
func (c *Cloud) forwardedIPs(m *machine) []netip.Addr {
	ips := []netip.Addr{}
	for f, targets := range c.targets {
		if f.ip.Is4() && slices.ContainsFunc(targets, func(t *target) bool { return t.machine == m }) {
			ips = append(ips, f.ip)
		}
	}
	slices.SortFunc(ips, netip.Addr.Compare)
	return slices.Compact(ips)
}
