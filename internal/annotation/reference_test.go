package annotation

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/internal/golden"
)

func TestTheReferencePageIsCurrent(t *testing.T) {
	golden.Check(t, "../../docs/annotations.md", reference())
}

const introduction = `# Annotations

<!-- Generated from internal/annotation by "go test ./internal/annotation -update". -->

These go on a Service. A value that cannot be read refuses the Service with the reason ` + "`InvalidService`" + `, and a balancer that exists stays as it is.

- Spaces and a second pair of quotes around a value are dropped, and an empty value counts as absent unless its row says otherwise.
- A Boolean is true, yes, on, enabled or 1, or the opposite, in any letter case.
- A time is a bare number in the stated unit, or is written like 1m30s.
- A list is parted by commas, spaces or line ends, and a # that starts an entry hides the rest of its line. Entries that may hold spaces are parted by commas or line ends only, and take no comments.
- A value may have %d KiB, and a list %d entries unless the cloud allows fewer. The same holds for loadBalancerSourceRanges.
- Any other annotation of ours or of a cloud's gets the warning event ` + "`SettingIgnored`" + `. A misspelling of one marked †, or its name under the wrong prefix, refuses the Service, which might otherwise be left open, unless the right one is set too.
`

func reference() string {
	var page strings.Builder
	fmt.Fprintf(&page, introduction, MaxBytes>>10, MaxEntries)
	all := slices.SortedFunc(maps.Values(declared), func(a, b Declaration) int { return cmp.Compare(a.Name, b.Name) })
	only := func(cloud Cloud) func(Declaration) bool {
		return func(d Declaration) bool { return slices.Equal(d.Clouds, []Cloud{cloud}) }
	}
	section(&page, "Every cloud", all, func(d Declaration) bool { return len(d.Clouds) > 1 })
	section(&page, "Drain-only mode", all, only(DrainOnly))
	for _, cloud := range everyCloud {
		section(&page, cloudNames[cloud], all, only(cloud))
	}
	return page.String()
}

func section(page *strings.Builder, title string, all []Declaration, belongs func(Declaration) bool) {
	var honoured, refused strings.Builder
	cell := strings.NewReplacer("|", `\|`).Replace
	for _, d := range all {
		name := "`" + d.Name + "`"
		if d.Exposure {
			name += " †"
		}
		fallback := d.Absent
		if d.Default != "" {
			fallback = "`" + d.Default + "`"
		}
		switch {
		case !belongs(d):
		case d.lost != "":
			fmt.Fprintf(&refused, "| %s | %s |\n", name, strings.ToUpper(d.lost[:1])+d.lost[1:])
		default:
			fmt.Fprintf(&honoured, "| %s | %s | %s | %s |\n", name, cell(d.typeName), cell(fallback), cell(d.Meaning))
		}
	}
	if honoured.Len() > 0 {
		fmt.Fprintf(page, "\n## %s\n\n| Annotation | Type | Default | Meaning |\n|---|---|---|---|\n%s", title, &honoured)
	}
	if refused.Len() > 0 {
		fmt.Fprintf(page, "\n| Refused | Because ignoring it would change |\n|---|---|\n%s", &refused)
	}
}
