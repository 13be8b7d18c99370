package gcpsim

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"os/exec"
	"path/filepath"
	"sync"

	"github.com/lameduck-lb/lameduck/e2e/internal/sim/gcpsim/internal/discovery"
)

// FindDiscovery returns the path of the Compute API's discovery document in the
// module cache. It runs the go command in a directory of this module, or if that
// is empty in the working directory.
func FindDiscovery(moduleDir string) (string, error) {
	const name = "google.golang.org/api"
	var complaint bytes.Buffer
	command := exec.Command("go", "mod", "download", "-json", name)
	command.Dir, command.Stderr = moduleDir, &complaint
	output, err := command.Output()
	var module struct{ Dir, Error string }
	if err := cmp.Or(err, json.Unmarshal(output, &module)); err != nil {
		return "", fmt.Errorf("finding the module %s: %w: %s%s", name, err, module.Error, bytes.TrimSpace(complaint.Bytes()))
	}
	return filepath.Join(module.Dir, "compute", "v1", "compute-api.json"), nil
}

var defaultDiscovery = sync.OnceValues(func() (string, error) { return FindDiscovery("") })

func (c *Cloud) document() (*discovery.Document, error) {
	if c.options.Discovery != "" {
		return discovery.Load(c.options.Discovery)
	}
	path, err := defaultDiscovery()
	if err != nil {
		return nil, err
	}
	return discovery.Load(path)
}
