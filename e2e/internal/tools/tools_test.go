package tools_test

import (
	"io"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

func TestProgramsWithLibrariesRunWithNoSetUp(t *testing.T) {
	cache, err := tools.Ensure(t.Context(), t.Output(), tools.NFT, tools.IPTables, tools.HAProxy)
	if err != nil {
		t.Fatal(err)
	}
	for program, c := range map[string]struct{ flag, want string }{
		tools.NFT:      {"--version", "nftables v"},
		tools.IPTables: {"--version", "nf_tables"},
		tools.HAProxy:  {"-v", "HAProxy version"},
	} {
		cmd := exec.Command(cache.Path(program), c.flag)
		cmd.Env = []string{}
		if output, err := cmd.CombinedOutput(); err != nil || !strings.Contains(string(output), c.want) {
			t.Errorf("%s: %v: %s", program, err, output)
		}
	}
}

func TestAMissingClientIsNamedAndLeavesNothing(t *testing.T) {
	dir := t.TempDir()
	t.Setenv(tools.CacheVariable, dir)
	t.Setenv("PATH", "")
	for program, want := range map[string]string{tools.Helm: "install micromamba", tools.Etcd: "apt-get", "vi": `"vi"`} {
		if _, err := tools.Ensure(t.Context(), io.Discard, program); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want an error with %s", program, err, want)
		}
	}
	if left, err := os.ReadDir(dir); err != nil || len(left) > 0 {
		t.Errorf("the cache holds %v, %v", left, err)
	}
}
