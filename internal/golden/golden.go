// Package golden lets a test keep a generated file current.
package golden

import (
	"errors"
	"flag"
	"io/fs"
	"os"
	"testing"

	"github.com/google/go-cmp/cmp"
)

var update = flag.Bool("update", false, "Rewrite the generated files.")

// Check fails unless the file holds just that text. With -update it writes the text instead.
func Check(t *testing.T, path, want string) {
	t.Helper()
	if *update {
		if err := os.WriteFile(path, []byte(want), 0o644); err != nil {
			t.Fatal(err)
		}
		return
	}
	got, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		t.Fatal(err)
	}
	if difference := cmp.Diff(string(got), want); difference != "" {
		t.Errorf("%s is stale: test this package with -update\n%s", path, difference)
	}
}
