package metrics

import (
	"fmt"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/internal/golden"
)

func TestTheReferencePageIsCurrent(t *testing.T) {
	golden.Check(t, "../../docs/metrics.md", reference())
}

const introduction = `# Metrics

<!-- Generated from internal/metrics by "go test ./internal/metrics -update". -->

[Monitoring](monitoring.md) says how to scrape these. Only the leader counts drains and reports nodes, Services and targets, so a sum over the replicas is right.
A Service costs five series, and a node none. The usual metrics of Go, client-go and leader election are served too.
`

func reference() string {
	var page strings.Builder
	page.WriteString(introduction)
	for _, d := range All() {
		fmt.Fprintf(&page, "\n## %s\n\nA %s. %s\n", d.Name, d.Type, d.Help)
		if len(d.Labels) > 0 {
			page.WriteString("\n")
		}
		for _, label := range d.Labels {
			var plain []string
			var explained strings.Builder
			for _, value := range label.Values {
				if value.Meaning == "" {
					plain = append(plain, "`"+value.Name+"`")
				} else {
					fmt.Fprintf(&explained, "  - `%s`: %s\n", value.Name, value.Meaning)
				}
			}
			fmt.Fprintf(&page, "- `%s`: %s", label.Name, label.Meaning)
			if len(plain) > 0 {
				fmt.Fprintf(&page, " One of %s.", strings.Join(plain, ", "))
			}
			fmt.Fprintf(&page, "\n%s", &explained)
		}
	}
	return page.String()
}
