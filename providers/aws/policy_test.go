package aws

import (
	"encoding/json"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestTheDocumentedPolicyListsExactlyTheCallsMade(t *testing.T) {
	read := func(path string) string {
		text, err := os.ReadFile(path)
		if err != nil {
			t.Fatal(err)
		}
		return string(text)
	}
	sources, err := filepath.Glob("*.go")
	if err != nil {
		t.Fatal(err)
	}
	input, prefixes := regexp.MustCompile(`&(ec2|elb)\.(\w+)Input\{`), map[string]string{"ec2": serviceEC2, "elb": serviceELB}
	var calls []string
	for _, source := range sources {
		for _, match := range input.FindAllStringSubmatch(read(source), -1) {
			calls = append(calls, prefixes[match[1]]+":"+match[2])
		}
	}
	slices.Sort(calls)

	_, block, _ := strings.Cut(read("../../docs/aws.md"), "```json")
	var policy struct{ Statement []struct{ Action []string } }
	if err := json.NewDecoder(strings.NewReader(block)).Decode(&policy); err != nil {
		t.Fatal(err)
	}
	var allowed []string
	for _, statement := range policy.Statement {
		allowed = append(allowed, statement.Action...)
	}
	slices.Sort(allowed)
	if diff := cmp.Diff(slices.Compact(calls), slices.Compact(allowed)); diff != "" {
		t.Errorf("docs/aws.md is stale (-called +documented):\n%s", diff)
	}
}
