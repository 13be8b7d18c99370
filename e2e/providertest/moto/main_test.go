package moto

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/lameduck-lb/lameduck/e2e/internal/child"
	"github.com/lameduck-lb/lameduck/e2e/internal/tools"
)

const (
	region       = "us-east-1"
	accessKey    = "testing"
	startTimeout = 2 * time.Minute
)

// endpoint is where moto listens.
var endpoint string

var announcement = regexp.MustCompile(`Running on (http://127\.0\.0\.1:\d+)\s`)

func TestMain(m *testing.M) {
	if err := runWithMoto(m); err != nil {
		fmt.Fprintln(os.Stderr, err)
		os.Exit(1)
	}
}

func runWithMoto(m *testing.M) error {
	cache, err := tools.Ensure(context.Background(), os.Stderr, tools.Moto)
	if err != nil {
		return err
	}
	home, err := os.MkdirTemp("", "moto")
	if err != nil {
		return err
	}
	defer os.RemoveAll(home)

	// Whatever moto or the SDK would send elsewhere ends here.
	var strays atomic.Int32
	deadEnd := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		strays.Add(1)
		w.WriteHeader(http.StatusForbidden)
	}))
	defer deadEnd.Close()
	settings := sdkSettings(deadEnd.URL)
	replaceSDKSettings(settings)

	cmd := exec.Command(cache.Path(tools.Moto), "--host", "127.0.0.1", "--port", "0")
	cmd.Dir = home
	cmd.Env = append(slices.Clone(settings), "HOME="+home, "PATH="+cache.SearchPath(tools.Moto),
		"http_proxy="+deadEnd.URL, "https_proxy="+deadEnd.URL, "MOTO_EC2_LOAD_DEFAULT_AMIS=false")
	log := filepath.Join(home, "moto.log")
	server, err := child.Start(cmd, log)
	if err != nil {
		return err
	}
	defer server.Kill()
	if endpoint, err = awaitEndpoint(server, log); err != nil {
		return err
	}

	if m.Run() != 0 {
		return errors.New(child.Tail(log))
	}
	if n := strays.Load(); n > 0 {
		return fmt.Errorf("%d requests were meant for somewhere other than moto", n)
	}
	return nil
}

func sdkSettings(defaultEndpoint string) []string {
	return []string{
		"AWS_ACCESS_KEY_ID=" + accessKey, "AWS_SECRET_ACCESS_KEY=" + accessKey,
		"AWS_ENDPOINT_URL=" + defaultEndpoint, "AWS_EC2_METADATA_DISABLED=true",
		"AWS_CONFIG_FILE=" + os.DevNull, "AWS_SHARED_CREDENTIALS_FILE=" + os.DevNull,
	}
}

func replaceSDKSettings(settings []string) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "AWS_") {
			os.Unsetenv(name)
		}
	}
	for _, variable := range settings {
		name, value, _ := strings.Cut(variable, "=")
		os.Setenv(name, value)
	}
}

// awaitEndpoint reads from moto's log which port it was given.
func awaitEndpoint(server *child.Process, log string) (string, error) {
	for deadline := time.Now().Add(startTimeout); time.Now().Before(deadline); time.Sleep(50 * time.Millisecond) {
		output, err := os.ReadFile(log)
		if err := errors.Join(err, server.Err()); err != nil {
			return "", err
		}
		if match := announcement.FindSubmatch(output); match != nil {
			return string(match[1]), nil
		}
	}
	return "", fmt.Errorf("moto did not listen within %s\n%s", startTimeout, child.Tail(log))
}
