// Package image builds container image archives with no daemon and no
// registry. The same programs always give the same bytes.
package image

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
)

// The product's image is Repository:Tag unless it is given another name.
const (
	Repository = "lameduck"
	Tag        = "dev"
)

const user = "65532:65532"

// Image is static programs in an empty file system.
type Image struct {
	Name string
	// Programs are put in /. The first is the entrypoint, and Args go to it.
	Programs []string
	Args     []string
}

// The images of the project.
var (
	Lameduck = Image{Name: Repository + ":" + Tag, Programs: []string{"cloud-controller-manager", "node-health-agent"}}
	App      = Image{Name: "lab-app:dev", Programs: []string{"lab-app"}}
	Pause    = Image{Name: "lab-pause:dev", Programs: []string{"lab-app"}, Args: []string{"pause"}}
)

// Write builds the image from the programs in binDir, as an archive that
// "docker load" and "ctr images import" read.
func (i Image) Write(binDir, archive string) error {
	tag, err := name.NewTag(i.Name)
	if err != nil {
		return fmt.Errorf("image name %q is not REPOSITORY:TAG: %w", i.Name, err)
	}
	files, err := layer(binDir, i.Programs)
	if err != nil {
		return err
	}
	base, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{
		OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"},
		Config: v1.Config{User: user, Entrypoint: []string{"/" + i.Programs[0]}, Cmd: i.Args},
	})
	if err != nil {
		return err
	}
	// Every node of a lab unpacks the layer, and compression would slow that.
	built, err := mutate.AppendLayers(base, static.NewLayer(files, types.DockerUncompressedLayer))
	if err != nil {
		return err
	}
	partial := archive + ".partial"
	defer os.Remove(partial)
	if err := tarball.WriteToFile(partial, tag, built); err != nil {
		return err
	}
	return os.Rename(partial, archive)
}

func layer(binDir string, programs []string) ([]byte, error) {
	var files bytes.Buffer
	writer := tar.NewWriter(&files)
	for _, program := range programs {
		content, err := os.ReadFile(filepath.Join(binDir, program))
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf(`%s has no %s: run "make build"`, binDir, program)
		} else if err != nil {
			return nil, err
		}
		if err := writer.WriteHeader(&tar.Header{Name: program, Mode: 0o755, Size: int64(len(content))}); err != nil {
			return nil, err
		}
		if _, err := writer.Write(content); err != nil {
			return nil, err
		}
	}
	err := writer.Close()
	return files.Bytes(), err
}
