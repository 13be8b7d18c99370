package chart

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"sigs.k8s.io/yaml"

	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

const chart = "../../charts/lameduck"

var helm string

func TestMain(m *testing.M) {
	programs, err := tools.Ensure(context.Background(), os.Stderr, tools.Helm)
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
	helm = programs.Path(tools.Helm)
	m.Run()
}

// template renders a copy of the chart. It has read every file, which tells Go's test cache of them.
func template(t *testing.T, edit func(dir string), args ...string) (string, error) {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(chart)))
	if edit != nil {
		edit(dir)
	}
	out, err := exec.Command(helm, append([]string{"template", "lameduck", dir, "--namespace=lameduck-system", "--kubeconfig=" + os.DevNull}, args...)...).CombinedOutput()
	return string(out), err
}

func render(t *testing.T, args ...string) string {
	t.Helper()
	out, err := template(t, nil, args...)
	if err != nil {
		t.Fatal(out)
	}
	return out
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func read(t *testing.T, path string) []byte {
	t.Helper()
	text, err := os.ReadFile(path)
	must(t, err)
	return text
}

// objects returns those of one kind.
func objects[T any](t *testing.T, rendered, kind string) (found []T) {
	t.Helper()
	for document := range strings.SplitSeq(rendered, "\n---\n") {
		var header metav1.TypeMeta
		must(t, yaml.Unmarshal([]byte(document), &header))
		if header.Kind == kind {
			var object T
			must(t, yaml.Unmarshal([]byte(document), &object))
			found = append(found, object)
		}
	}
	return found
}

func controller(t *testing.T, rendered string) appsv1.Deployment {
	t.Helper()
	return objects[appsv1.Deployment](t, rendered, "Deployment")[0]
}
