package checks

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"net/http"
	"os"
	"path/filepath"

	corev1 "k8s.io/api/core/v1"

	"github.com/lameduck-lb/lameduck/healthprobe"
)

// errCannotTell leaves a check as it stands.
var errCannotTell = errors.New("cannot tell")

var client = http.Client{
	Transport:     &http.Transport{DisableKeepAlives: true},
	CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
}

// try returns why the check fails now, or nil. Files are sought under hostRoot.
func (s *Spec) try(ctx context.Context, node *corev1.Node, hostRoot string) error {
	ctx, cancel := context.WithTimeout(ctx, s.Timeout.Duration)
	defer cancel()
	switch {
	case s.HTTP != nil:
		return get(ctx, s.HTTP.URL)
	case s.TCP != nil:
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", s.TCP.Address)
		if err == nil {
			_ = conn.Close()
		}
		return err
	case s.File != nil:
		return look(hostRoot, s.File.Path, s.File.Absent)
	case s.Condition != nil:
		return compare(healthprobe.Condition(node, s.Condition.Type).Status, s.Condition.Type, corev1.ConditionStatus(s.Condition.Status))
	}
	if fault := healthprobe.PodNetworkFault(node); fault != "" {
		return errors.New(fault)
	}
	if healthprobe.Condition(node, corev1.NodeReady).Status != corev1.ConditionTrue {
		return errCannotTell
	}
	return nil
}

func get(ctx context.Context, url string) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return err
	}
	response, err := client.Do(request)
	if err != nil {
		// The URL stays out of the Node's condition, since it may hold a token.
		return errors.Unwrap(err)
	}
	defer response.Body.Close()
	if response.StatusCode < http.StatusOK || response.StatusCode >= http.StatusBadRequest {
		return fmt.Errorf("status %d", response.StatusCode)
	}
	return nil
}

// look follows no link, whose target would not be among the agent's mounts.
func look(hostRoot, path string, absent bool) error {
	_, err := os.Lstat(filepath.Join(hostRoot, filepath.Clean(path)))
	missing := errors.Is(err, fs.ErrNotExist)
	switch {
	case err != nil && !missing:
		return err
	case missing && !absent:
		return errors.New(path + " is missing")
	case !missing && absent:
		return errors.New(path + " exists")
	default:
		return nil
	}
}

// compare takes a missing condition for False. Unknown is what the control plane
// writes when it loses touch with a node, which must fail nothing.
func compare(have corev1.ConditionStatus, conditionType corev1.NodeConditionType, want corev1.ConditionStatus) error {
	switch {
	case have == corev1.ConditionUnknown:
		return errCannotTell
	case (have == corev1.ConditionTrue) != (want == corev1.ConditionTrue):
		return fmt.Errorf("%s is not %s", conditionType, want)
	default:
		return nil
	}
}
