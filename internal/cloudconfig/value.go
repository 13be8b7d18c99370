package cloudconfig

import (
	"fmt"
	"net/url"
	"regexp"
	"strconv"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/lameduck-lb/lameduck/internal/annotation"
)

// Value is what the file says for one key. Its methods record at most one
// mistake, and then give what they would for an absent key.
type Value struct {
	entry
	section *Section
	failed  bool
}

// Complain records a mistake that does not show the value. complaint follows the key.
func (v *Value) Complain(complaint string) {
	if !v.failed {
		v.section.file.mistakes.add(v.line, "%s%s %s", v.section.prefix, v.key, complaint)
	}
	v.failed, v.text = true, ""
}

// Reject records a mistake in a value that is no secret.
func (v *Value) Reject(cure string) { v.Complain(fmt.Sprintf("is %q: %s", showValue(v.text), cure)) }

// Skip warns that a value that is no secret will not be used.
func (v *Value) Skip(cure string) {
	v.section.file.warnings.add(v.line, "%s%s is %q, and is ignored: %s", v.section.prefix, v.key, showValue(v.text), cure)
}

// Required records a mistake if there is no value.
func (v *Value) Required(cure string) *Value {
	if v.Text() == "" {
		v.Complain("is missing: " + cure)
	}
	return v
}

// Lower is for a value that the cloud has only in lower case.
func (v *Value) Lower() *Value {
	v.text = strings.ToLower(v.text)
	return v
}

// Text returns the value, with no space around it.
func (v *Value) Text() string {
	switch {
	case v.alone:
		v.Complain("has no value: write " + v.key + " = value")
	case v.node != nil && v.node.Kind != yaml.ScalarNode:
		v.Complain("is a list or an object: give one value")
	}
	return v.text
}

// Match returns the value if it has the pattern.
func (v *Value) Match(pattern *regexp.Regexp, cure string) string { return v.Groups(pattern, cure)[0] }

// Groups returns the pattern's match and then its groups.
func (v *Value) Groups(pattern *regexp.Regexp, cure string) []string {
	if text := v.Text(); text != "" {
		if groups := pattern.FindStringSubmatch(text); groups != nil {
			return groups
		}
		v.Reject(cure)
	}
	return make([]string, 1+pattern.NumSubexp())
}

// Bool returns a yes or no, which is no by default.
func (v *Value) Bool() bool {
	if v.alone || v.Text() == "" {
		return v.alone
	}
	yes, err := annotation.ParseBool(v.text)
	if err != nil {
		v.Reject("write true or false")
	}
	return yes
}

// Count returns a whole number from 1 to most.
func (v *Value) Count(fallback, most int) int {
	if v.Text() == "" {
		return fallback
	}
	n, err := strconv.Atoi(strings.TrimSuffix(v.text, ".0"))
	if err != nil || n < 1 || n > most {
		v.Reject(fmt.Sprintf("write a whole number from 1 to %d", most))
		return fallback
	}
	return n
}

// Duration returns a time from zero to most.
func (v *Value) Duration(fallback, most time.Duration) time.Duration {
	if v.Text() == "" {
		return fallback
	}
	d, err := time.ParseDuration(strings.ToLower(strings.ReplaceAll(v.text, " ", "")))
	if err != nil || d < 0 || d > most {
		v.Reject(fmt.Sprintf("write a duration with its unit, from 0s to %.0fm, such as 40s", most.Minutes()))
		return fallback
	}
	return d
}

// URL returns an http or https URL. A bad one is not shown, since it may hold a password.
func (v *Value) URL(example string) string {
	if v.Text() == "" {
		return ""
	}
	u, err := url.Parse(v.text)
	if err != nil || u.Hostname() == "" || u.Scheme != "http" && u.Scheme != "https" {
		v.Complain("is not an http or https URL: write one such as " + example)
		return ""
	}
	return u.Scheme + v.text[len(u.Scheme):]
}
