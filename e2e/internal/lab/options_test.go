package lab_test

import (
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/e2e/internal/lab"
)

func TestEveryWrongFlagIsListed(t *testing.T) {
	err := lab.Options{Name: "../etc", Cloud: "nimbus", Timing: "slow", ProxyMode: "ipvs", Stock: true, Set: []string{"replicas"}}.Validate()
	for _, want := range []string{`--name "../etc"`, `--cloud "nimbus"`, "--nodes 0", `--timing "slow"`, `--proxy-mode "ipvs"`, "--stock", `--set "replicas"`} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s is missing from: %v", want, err)
		}
	}
}

func TestDefaultsNeedOnlyANameAndACloud(t *testing.T) {
	options := lab.DefaultOptions()
	options.Name, options.Cloud = "default", "aws"
	if err := options.Validate(); err != nil {
		t.Error(err)
	}
}
