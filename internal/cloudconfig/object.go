package cloudconfig

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"
)

const maxObjectBytes = 256 << 10

// Object is a file of JSON or YAML.
type Object struct {
	File
	// Vendor is the top level, and Ours is the object that Lameduck has in it.
	Vendor, Ours *Section
}

const jsonString = `"(?:[^"\\\n]|\\.)*"`

var (
	stringOrComment = regexp.MustCompile(jsonString + `|//.*|/\*(?s:.*?)\*/`)
	stringOrComma   = regexp.MustCompile(jsonString + `|,\s*[}\]]`)
	stringOrTab     = regexp.MustCompile(jsonString + `|\t`)
	yamlErrorLine   = regexp.MustCompile(`^yaml: line ([0-9]+):`)
)

// ReadObject fails only if the file cannot be read at all. ours is the key of
// Lameduck's own object.
func ReadObject(reader io.Reader, ours string) (*Object, error) {
	text, err := readText(reader, maxObjectBytes)
	if err != nil {
		return nil, err
	}
	root, err := parseObject(text)
	if err != nil {
		return nil, err
	}
	f := &Object{}
	f.Vendor, f.Ours = f.newSection("", warnOfMisspelt), f.newSection(ours+".", refuseUnknown)
	if !f.Vendor.fill(root) {
		return nil, errors.New("the file is not an object of settings: check that it is the cloud config")
	}
	if entries := f.Vendor.take(ours); len(entries) > 0 {
		if last := entries[len(entries)-1]; !f.Ours.fill(last.node) {
			f.mistakes.add(last.line, "%s is not an object: put its settings in braces", ours)
		}
	}
	return f, nil
}

// parseObject keeps lines and expands no aliases. The parsers' own messages may
// quote a secret, so only the line number is passed on.
func parseObject(text string) (*yaml.Node, error) {
	bare := withoutComments(text)
	jsonErr := json.Unmarshal([]byte(bare), new(json.RawMessage))
	if jsonErr == nil {
		text = asYAML(bare)
	}
	var document yaml.Node
	yamlErr := yaml.Unmarshal([]byte(text), &document)
	switch {
	case yamlErr == nil && len(document.Content) == 0:
		return nil, nil
	case yamlErr == nil:
		return document.Content[0], nil
	}

	where := "the whole file"
	if syntax, ok := errors.AsType[*json.SyntaxError](jsonErr); ok && strings.HasPrefix(strings.TrimSpace(bare), "{") {
		where = fmt.Sprintf("the commas, quotes and braces up to line %d", 1+strings.Count(bare[:syntax.Offset-1], "\n"))
	} else if match := yamlErrorLine.FindStringSubmatch(yamlErr.Error()); match != nil {
		where = "the indentation, colons and quotes around line " + match[1]
	}
	return nil, errors.New("the file is neither JSON nor YAML: check " + where)
}

// withoutComments also drops trailing commas. It moves nothing to another line.
func withoutComments(text string) string {
	text = stringOrComment.ReplaceAllStringFunc(text, func(match string) string {
		if match[0] == '"' {
			return match
		}
		return " " + strings.Repeat("\n", strings.Count(match, "\n"))
	})
	return stringOrComma.ReplaceAllStringFunc(text, func(match string) string { return strings.TrimPrefix(match, ",") })
}

// asYAML rewrites what JSON allows and YAML does not: tabs, and some escapes.
func asYAML(validJSON string) string {
	return stringOrTab.ReplaceAllStringFunc(validJSON, func(match string) string {
		var text string
		if json.Unmarshal([]byte(match), &text) != nil {
			return " "
		}
		return strconv.QuoteToASCII(text)
	})
}

func (s *Section) fill(object *yaml.Node) (isObject bool) {
	if object == nil || isNull(object) {
		return true
	}
	if object.Kind != yaml.MappingNode {
		return false
	}
	seen := map[string]entry{}
	for i := 0; i+1 < len(object.Content); i += 2 {
		key, value := object.Content[i], object.Content[i+1]
		if value.Alias != nil {
			value = value.Alias
		}
		e := entry{line: key.Line, key: strings.TrimSpace(key.Value), node: value}
		if !isNull(value) {
			e.text = strings.TrimSpace(value.Value)
		}
		// The vendor would choose between these by spelling, not by order.
		if twin, found := seen[strings.ToLower(e.key)]; found && twin.key != e.key && twin.text != e.text {
			s.file.mistakes.add(e.line, "%s%s is set twice, in different letter case: remove this or line %d", s.prefix, showKey(e.key), twin.line)
		}
		seen[strings.ToLower(e.key)] = e
		s.entries = append(s.entries, e)
	}
	return true
}

func isNull(node *yaml.Node) bool { return node.Kind == yaml.ScalarNode && node.Tag == "!!null" }
