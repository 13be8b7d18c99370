package azure

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"regexp"
	"slices"
	"strings"
	"time"

	"sigs.k8s.io/yaml"

	"github.com/lameduck-lb/lameduck/providers"
)

const maxConfigSize = 256 << 10

// section is one object of the file. Its keys are in lower case, and each is
// removed once it has been read.
type section struct {
	prefix   string
	values   map[string]json.RawMessage
	mistakes *[]error
}

var errorLine = regexp.MustCompile(`^yaml: (line [0-9]+):`)

// readConfigFile returns the file as JSON. The parsers' own messages may quote a
// secret, so only the line number is passed on.
func readConfigFile(reader io.Reader) (json.RawMessage, error) {
	text, err := io.ReadAll(io.LimitReader(reader, maxConfigSize+1))
	if err != nil {
		return nil, fmt.Errorf("reading the cloud config: %w", err)
	}
	if len(text) > maxConfigSize {
		return nil, fmt.Errorf("the cloud config is larger than %d KiB: give the cluster's azure.json", maxConfigSize>>10)
	}
	if text = bytes.TrimPrefix(text, []byte("\ufeff")); json.Valid(text) {
		return text, nil
	}
	if bare := withoutComments(text); json.Valid(bare) {
		return bare, nil
	}
	converted, err := yaml.YAMLToJSON(text)
	if err == nil {
		return converted, nil
	}
	where := "the whole file"
	if match := errorLine.FindStringSubmatch(err.Error()); match != nil {
		where = "the text around " + match[1]
	}
	return nil, errors.New("the cloud config is neither JSON nor YAML: check " + where)
}

var stringOrComment = regexp.MustCompile(`"(?:[^"\\]|\\.)*"|//.*|/\*(?s:.*?)\*/`)

func withoutComments(text []byte) []byte {
	return stringOrComment.ReplaceAllFunc(text, func(match []byte) []byte {
		if match[0] == '"' {
			return match
		}
		return []byte(" ")
	})
}

func newSection(prefix string, text json.RawMessage, mistakes *[]error) (s section, isObject bool) {
	s = section{prefix: prefix, values: map[string]json.RawMessage{}, mistakes: mistakes}
	var spelled map[string]json.RawMessage
	if text != nil && json.Unmarshal(text, &spelled) != nil {
		return s, false
	}
	for _, key := range slices.Sorted(maps.Keys(spelled)) {
		lower := strings.ToLower(strings.TrimSpace(key))
		if earlier, found := s.values[lower]; found && !bytes.Equal(earlier, spelled[key]) {
			s.complain(fmt.Sprintf("%.60s", key), "is set twice, in different letter case: remove one")
		}
		s.values[lower] = spelled[key]
	}
	return s, true
}

func (s section) complain(key, complaint string) {
	*s.mistakes = append(*s.mistakes, fmt.Errorf("%s%s %s", s.prefix, key, complaint))
}

func (s section) reject(key, text, cure string) {
	s.complain(key, fmt.Sprintf("is %.80q: %s", text, cure))
}

func (s section) take(key string) json.RawMessage {
	key = strings.ToLower(key)
	defer delete(s.values, key)
	return s.values[key]
}

func (s section) text(key string) string {
	var text string
	if raw := s.take(key); raw != nil && json.Unmarshal(raw, &text) != nil {
		s.complain(key, "is not text: put it in quotes")
	}
	return strings.TrimSpace(text)
}

// scalar reads a number or a truth value, quoted or not.
func (s section) scalar(key string) string {
	text := strings.Trim(string(s.take(key)), `" `)
	if text == "null" {
		return ""
	}
	return text
}

func (s section) optional(key string, pattern *regexp.Regexp, what string) string {
	text := s.text(key)
	if text != "" && !pattern.MatchString(text) {
		s.reject(key, text, "give "+what)
	}
	return text
}

func (s section) required(key string, pattern *regexp.Regexp, what string) string {
	before := len(*s.mistakes)
	text := s.optional(key, pattern, what)
	if text == "" && len(*s.mistakes) == before {
		s.complain(key, "is missing: give "+what)
	}
	return text
}

func (s section) flag(key string) bool {
	text := s.scalar(key)
	set, err := providers.ParseBool(text)
	if text != "" && err != nil {
		s.reject(key, text, "write true or false")
	}
	return set
}

func (s section) duration(key string, fallback time.Duration) time.Duration {
	text := s.scalar(key)
	if text == "" {
		return fallback
	}
	d, err := time.ParseDuration(text)
	if err != nil || d < 0 || d > maxPropagation {
		s.reject(key, text, fmt.Sprintf(`give a duration from 0s to %v, such as "10s"`, maxPropagation))
	}
	return d
}
