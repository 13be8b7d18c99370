// Package kubeproxy asks the node's own kube-proxy for its health answers.
package kubeproxy

import (
	"encoding/json"
	"io"
	"net/http"
	"net/netip"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/klog/v2"
)

// The paths that kube-proxy serves on its own port. A healthCheckNodePort takes any.
const (
	Healthz = "/healthz"
	Livez   = "/livez"
)

const (
	timeout  = 500 * time.Millisecond
	cacheFor = time.Second
	maxBytes = 16 << 10
)

// Answer is what kube-proxy said. The zero value means that it did not answer.
// Answers are shared and must not be changed.
type Answer struct {
	Status int
	Header http.Header
	Body   []byte
}

// Fields returns the fields of a JSON body, or nil.
func (a Answer) Fields() map[string]json.RawMessage {
	var fields map[string]json.RawMessage
	if (a.Status != http.StatusOK && a.Status != http.StatusServiceUnavailable) || json.Unmarshal(a.Body, &fields) != nil {
		return nil
	}
	return fields
}

// Client asks kube-proxy at most once a second for each port and path.
type Client struct {
	transport http.RoundTripper

	mu       sync.Mutex
	address  netip.Addr
	eligible bool
	standIn  standIn
	cache    map[string]cached
}

type cached struct {
	expires time.Time
	answer  func() Answer
}

// New returns a client that asks on loopback until it has seen the Node.
func New() *Client {
	return &Client{
		transport: &http.Transport{DisableKeepAlives: true, DisableCompression: true, MaxResponseHeaderBytes: maxBytes},
		address:   nodeIP(&corev1.Node{}),
		eligible:  true,
		cache:     map[string]cached{},
	}
}

// SetNode makes the client ask on the node's primary address, because in
// nftables mode a healthCheckNodePort is not on loopback.
func (c *Client) SetNode(node *corev1.Node) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.address, c.eligible = nodeIP(node), eligible(node)
}

// Ask returns kube-proxy's answer on the port and path.
func (c *Client) Ask(port int32, path string) Answer {
	now := time.Now()
	c.mu.Lock()
	url := "http://" + netip.AddrPortFrom(c.address, uint16(port)).String() + path
	entry := c.cache[url]
	if !now.Before(entry.expires) {
		get := func() (Answer, error) { return c.fetch(url) }
		if upstream, eligible := c.standIn.upstream, c.eligible; port == c.standIn.port {
			get = func() (Answer, error) { return c.imitate(upstream, path, eligible) }
		}
		entry = cached{expires: now.Add(cacheFor), answer: sync.OnceValue(func() Answer {
			answer, err := get()
			if err != nil {
				klog.V(2).InfoS("No answer from kube-proxy", "err", err)
			}
			return answer
		})}
		c.cache[url] = entry
	}
	c.mu.Unlock()
	return entry.answer()
}

// RunsOn reports whether what holds the port is kube-proxy. Cilium's stand-in has no /livez.
func (c *Client) RunsOn(port int32) bool {
	c.mu.Lock()
	imitated := port == c.standIn.port
	c.mu.Unlock()
	fields := c.Ask(port, Livez).Fields()
	return !imitated && fields["lastUpdated"] != nil && fields["currentTime"] != nil
}

func (c *Client) fetch(url string) (Answer, error) {
	client := http.Client{
		Transport:     c.transport,
		Timeout:       timeout,
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
	response, err := client.Get(url)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	body, err := io.ReadAll(http.MaxBytesReader(nil, response.Body, maxBytes))
	if err != nil {
		return Answer{}, err
	}
	return Answer{Status: response.StatusCode, Header: response.Header, Body: body}, nil
}

// nodeIP picks the address that kube-proxy takes for the node's primary one.
func nodeIP(node *corev1.Node) netip.Addr {
	for _, kind := range []corev1.NodeAddressType{corev1.NodeInternalIP, corev1.NodeExternalIP} {
		for _, address := range node.Status.Addresses {
			if ip, err := netip.ParseAddr(address.Address); err == nil && address.Type == kind {
				return ip
			}
		}
	}
	return netip.AddrFrom4([4]byte{127, 0, 0, 1})
}
