package kubeproxy

import (
	"encoding/json"
	"net/http"
	"slices"
	"time"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// standIn is what the agent needs to answer on a port that no kube-proxy holds.
type standIn struct {
	port int32
	// upstream is the data plane's own health URL, if it has one.
	upstream string
}

// StandIn makes Ask answer for the port as kube-proxy would, by the health of upstream.
func (c *Client) StandIn(port int32, upstream string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.standIn = standIn{port, upstream}
	clear(c.cache)
}

// eligible is kube-proxy's own rule for a node that is being removed.
func eligible(node *corev1.Node) bool {
	return node.DeletionTimestamp == nil &&
		!slices.ContainsFunc(node.Spec.Taints, func(taint corev1.Taint) bool { return taint.Key == healthprobe.AutoscalerTaint })
}

func (c *Client) imitate(upstream, path string, nodeEligible bool) (Answer, error) {
	body := struct {
		LastUpdated  time.Time `json:"lastUpdated"`
		CurrentTime  time.Time `json:"currentTime"`
		NodeEligible *bool     `json:"nodeEligible,omitempty"`
		Healthy      bool      `json:"healthy"`
		Reason       string    `json:"reason,omitempty"`
	}{LastUpdated: time.Now(), CurrentTime: time.Now(), Healthy: true}
	if path == Healthz {
		body.NodeEligible = &nodeEligible
	}
	if upstream != "" {
		if own, err := c.fetch(upstream); err != nil || own.Status != http.StatusOK {
			body.Healthy, body.Reason = false, "the upstream health URL does not answer 200"
		}
	}
	answer := Answer{Status: http.StatusOK, Header: http.Header{"Content-Type": {"application/json"}, "X-Content-Type-Options": {"nosniff"}}}
	if !body.Healthy || path == Healthz && !nodeEligible {
		answer.Status = http.StatusServiceUnavailable
	}
	var err error
	answer.Body, err = json.Marshal(body)
	return answer, err
}
