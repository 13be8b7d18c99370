// Package flagpage lets each program's test keep its own section of docs/flags.md current.
package flagpage

import (
	"fmt"
	"os"
	"strings"
	"testing"

	"github.com/spf13/pflag"

	"github.com/lameduck-lb/lameduck/internal/golden"
)

// path is as seen from a folder in cmd.
const path = "../../docs/flags.md"

// Check fails unless the section under the program's name lists just these flags.
func Check(t *testing.T, program string, flags *pflag.FlagSet) {
	t.Helper()
	page, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	heading := "\n## " + program + "\n\n"
	before, section, _ := strings.Cut(string(page), heading)
	want := before + heading + table(flags)
	if next := strings.Index(section, "\n## "); next >= 0 {
		want += section[next:]
	}
	golden.Check(t, path, want)
}

func table(flags *pflag.FlagSet) string {
	var rows strings.Builder
	rows.WriteString("| Flag | Default | Meaning |\n|---|---|---|\n")
	escape := strings.NewReplacer("|", `\|`, "*", `\*`, "<", "&lt;").Replace
	flags.VisitAll(func(f *pflag.Flag) {
		_, usage := pflag.UnquoteUsage(f)
		fallback := "`" + f.DefValue + "`"
		if f.DefValue == "" || f.DefValue == "[]" || f.DefValue == "false" {
			fallback = ""
		}
		fmt.Fprintf(&rows, "| `--%s` | %s | %s |\n", f.Name, fallback, escape(strings.TrimSuffix(usage, ".")))
	})
	return rows.String()
}
