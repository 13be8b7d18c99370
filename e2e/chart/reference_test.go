package chart

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/lameduck-lb/lameduck/internal/golden"
)

const introduction = `# Chart values

<!-- Generated from charts/lameduck/values.yaml by "go test ./e2e/chart -update". -->

Helm refuses a value that is not listed here. [Installing](install.md) has an example for each cloud.

| Value | Default | Meaning |
|---|---|---|
`

type schema struct {
	Properties           map[string]schema
	AdditionalProperties *bool
}

// The schema says which maps are groups of values, and which are one value.
func TestTheReferencePageAndTheSchemaHaveEveryValue(t *testing.T) {
	var values yaml.Node
	var root schema
	must(t, yaml.Unmarshal(read(t, chart+"/values.yaml"), &values))
	must(t, json.Unmarshal(read(t, chart+"/values.schema.json"), &root))
	delete(root.Properties, "global")
	delete(root.Properties, "enabled")
	golden.Check(t, "../../docs/values.md", introduction+rows(t, "", values.Content[0], root))
}

func rows(t *testing.T, prefix string, group *yaml.Node, declared schema) (table string) {
	var keys []string
	for pair := range slices.Chunk(group.Content, 2) {
		key, value := pair[0], pair[1]
		keys = append(keys, key.Value)
		meaning := strings.Join(strings.Fields(strings.ReplaceAll("\n"+key.HeadComment, "\n#", " ")), " ")
		if inner := declared.Properties[key.Value]; inner.Properties != nil {
			if meaning != "" {
				table += fmt.Sprintf("| **`%s`** | | %s |\n", prefix+key.Value, meaning)
			}
			table += rows(t, prefix+key.Value+".", value, inner)
			continue
		}
		if meaning == "" {
			t.Errorf("%s has no comment", prefix+key.Value)
		}
		value.Style |= yaml.FlowStyle
		text, err := yaml.Marshal(value)
		must(t, err)
		table += fmt.Sprintf("| `%s` | `%s` | %s |\n", prefix+key.Value, strings.TrimSpace(string(text)), meaning)
	}
	slices.Sort(keys)
	if want := slices.Sorted(maps.Keys(declared.Properties)); !slices.Equal(keys, want) {
		t.Errorf("under %q, values.yaml has %v and the schema has %v", prefix, keys, want)
	}
	if declared.AdditionalProperties == nil || *declared.AdditionalProperties {
		t.Errorf("under %q, the schema takes any key", prefix)
	}
	return table
}
