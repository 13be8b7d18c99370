// Package checks runs the operator's local checks, and damps their results.
package checks

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"net/url"
	"path"
	"slices"
	"strings"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/util/validation"
)

const (
	podNetworkName = "pod-network"
	maxChecks      = 32
	minPeriod      = 100 * time.Millisecond
)

// Spec is one check, as the operator writes it. It has exactly one kind.
type Spec struct {
	Name string `json:"name"`
	HTTP *struct {
		URL string `json:"url"`
	} `json:"http"`
	TCP *struct {
		Address string `json:"address"`
	} `json:"tcp"`
	File *struct {
		Path string `json:"path"`
		// Absent passes while there is no such file.
		Absent bool `json:"absent"`
	} `json:"file"`
	Condition *struct {
		Type   corev1.NodeConditionType `json:"type"`
		Status status                   `json:"status"`
	} `json:"condition"`

	Period           metav1.Duration `json:"period"`
	Timeout          metav1.Duration `json:"timeout"`
	FailureThreshold int             `json:"failureThreshold"`
	SuccessThreshold int             `json:"successThreshold"`

	podNetwork bool
}

// PodNetwork fails until the pod network has once been ready. A later fault is
// mostly a plugin that restarts, while the pods that exist go on working.
var PodNetwork = Spec{Name: podNetworkName, Period: metav1.Duration{Duration: 250 * time.Millisecond}, FailureThreshold: 1, SuccessThreshold: 1, podNetwork: true}

// status also takes YAML's bare True and False.
type status corev1.ConditionStatus

func (s *status) UnmarshalJSON(text []byte) error {
	switch strings.ToLower(strings.Trim(string(text), `"`)) {
	case "true":
		*s = status(corev1.ConditionTrue)
	case "false":
		*s = status(corev1.ConditionFalse)
	default:
		return fmt.Errorf("condition.status is %.20s: write True or False", text)
	}
	return nil
}

// Parse reads a JSON list of checks, fills in the defaults and lists every mistake.
func Parse(text string) ([]Spec, error) {
	var entries []json.RawMessage
	if err := json.Unmarshal([]byte(cmp.Or(text, "[]")), &entries); err != nil {
		return nil, fmt.Errorf("must be a JSON list of checks: %w", err)
	}
	if len(entries) > maxChecks {
		return nil, fmt.Errorf("there are %d checks: keep to %d", len(entries), maxChecks)
	}
	specs, names := make([]Spec, len(entries)), []string{podNetworkName}
	var mistakes []error
	for i, entry := range entries {
		spec := &specs[i]
		*spec = Spec{Period: metav1.Duration{Duration: 2 * time.Second}, Timeout: metav1.Duration{Duration: time.Second}, FailureThreshold: 3, SuccessThreshold: 2}
		decoder := json.NewDecoder(strings.NewReader(string(entry)))
		decoder.DisallowUnknownFields()
		var problems []string
		if err := decoder.Decode(spec); err != nil {
			problems = []string{strings.TrimPrefix(err.Error(), "json: ") + ": correct or remove it"}
		} else if problems = spec.problems(); slices.Contains(names, spec.Name) {
			problems = append(problems, "the name is taken: choose another")
		}
		for _, problem := range problems {
			mistakes = append(mistakes, fmt.Errorf("check %d (%.63q): %s", i+1, spec.Name, problem))
		}
		names = append(names, spec.Name)
	}
	if len(mistakes) > 0 {
		return nil, errors.Join(mistakes...)
	}
	return specs, nil
}

func (s *Spec) problems() (problems []string) {
	need := func(ok bool, cure string) {
		if !ok {
			problems = append(problems, cure)
		}
	}
	need(len(validation.IsDNS1123Label(s.Name)) == 0, "name must be up to 63 lower-case letters, digits and hyphens")
	kinds := slices.DeleteFunc([]bool{s.HTTP != nil, s.TCP != nil, s.File != nil, s.Condition != nil}, func(set bool) bool { return !set })
	need(len(kinds) == 1, "give exactly one of http, tcp, file and condition")
	if s.HTTP != nil {
		u, err := url.Parse(s.HTTP.URL)
		need(err == nil && u.Scheme == "http" && u.Hostname() != "" && u.User == nil, "http.url must be such as http://127.0.0.1:9879/healthz, with no user")
	}
	if s.TCP != nil {
		host, port, err := net.SplitHostPort(s.TCP.Address)
		need(err == nil && host != "" && port != "", "tcp.address must be such as 127.0.0.1:53")
	}
	if s.File != nil {
		need(path.IsAbs(s.File.Path) && path.Dir(path.Clean(s.File.Path)) != "/", "file.path must be absolute and inside a folder, such as /run/app/ready")
	}
	if s.Condition != nil {
		need(s.Condition.Type != "" && s.Condition.Status != "", "condition needs a type, and the status that passes")
	}
	need(s.Period.Duration >= minPeriod, "period must be at least "+minPeriod.String())
	need(s.Timeout.Duration > 0, "timeout must be over 0s")
	need(s.FailureThreshold >= 1 && s.SuccessThreshold >= 1, "each threshold must be at least 1")
	return problems
}
