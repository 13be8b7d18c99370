package healthprobe

import (
	"fmt"
	"slices"
	"strconv"
	"strings"

	corev1 "k8s.io/api/core/v1"
)

// RelayKey holds, in the relay ConfigMap, the ports whose probes start with a
// PROXY header. kube-proxy cannot read those, so every agent relays them.
const RelayKey = "ports"

// FormatRelayed returns the value of RelayKey: the ports in order, with commas.
func FormatRelayed(ports []int32) string {
	var words []string
	for _, port := range slices.Compact(slices.Sorted(slices.Values(ports))) {
		words = append(words, strconv.Itoa(int(port)))
	}
	return strings.Join(words, ",")
}

// RelayedIn returns the ports that the ConfigMap lists. With an error it still
// returns those that it could read.
func RelayedIn(list *corev1.ConfigMap) (ports []int32, err error) {
	for word := range strings.SplitSeq(list.Data[RelayKey], ",") {
		word = strings.TrimSpace(word)
		if port, parseErr := strconv.ParseUint(word, 10, 16); parseErr == nil && port > 0 {
			ports = append(ports, int32(port))
		} else if word != "" {
			err = fmt.Errorf("ConfigMap %s/%s: data.%s has %.20q, which is not a port, remove it", list.Namespace, list.Name, RelayKey, word)
		}
	}
	return ports, err
}
