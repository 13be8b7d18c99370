package chart

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/lameduck-lb/lameduck/internal/golden"
)

const everything = "--values=testdata/everything.values.yaml"

// noise is what would hide a change from its reviewer: comments, blank lines and the labels that every object has.
var noise = regexp.MustCompile(`(?m)^ *(#.*|(app.kubernetes.io/(name|instance|version|managed-by)|helm.sh/chart): .*)?\n`)

func TestSnapshotsAreCurrentAndRenderTheSameTwice(t *testing.T) {
	for name, values := range map[string]string{
		"aws":          "--values=" + chart + "/examples/aws.yaml",
		"everything":   everything,
		"least":        "--set=cloudProvider=none,agent.enabled=false,holds.evictions=false,holds.autoscaler=false,controller.replicas=1",
		"observe-only": "--set=cloudProvider=gcp,clusterName=shop,observeOnly=true,failover.enabled=true",
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var renderings [2]string
			for i := range renderings {
				var err error
				renderings[i], err = template(t, func(dir string) {
					must(t, os.WriteFile(filepath.Join(dir, "files/alerts.yaml"), []byte("groups: []\n"), 0o644))
					must(t, os.WriteFile(filepath.Join(dir, "files/dashboard.json"), []byte("{}\n"), 0o644))
				}, values, "--set=image.tag=snapshot")
				if err != nil {
					t.Fatal(renderings[i])
				}
			}
			if renderings[0] != renderings[1] || strings.Contains(renderings[0], "caBundle:") {
				t.Error("GitOps would see a difference")
			}
			golden.Check(t, "testdata/"+name+".yaml", noise.ReplaceAllString(renderings[0], ""))
		})
	}
}
