package image_test

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/google/go-containerregistry/pkg/name"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/validate"

	"github.com/lameduck-lb/lameduck/e2e/internal/image"
)

func must[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

func build(t *testing.T, mode fs.FileMode, modified time.Time) string {
	dir := t.TempDir()
	for _, program := range image.Lameduck.Programs {
		path := filepath.Join(dir, program)
		if err := errors.Join(os.WriteFile(path, []byte(program), mode), os.Chtimes(path, modified, modified)); err != nil {
			t.Fatal(err)
		}
	}
	archive := filepath.Join(dir, "image.tar")
	if err := image.Lameduck.Write(dir, archive); err != nil {
		t.Fatal(err)
	}
	return archive
}

func TestTheSameProgramsGiveTheSameArchive(t *testing.T) {
	first, second := build(t, 0o700, time.Unix(1, 0)), build(t, 0o755, time.Now())
	if !bytes.Equal(must(os.ReadFile(first)), must(os.ReadFile(second))) {
		t.Error("the archives differ")
	}
}

func TestTheArchiveIsAValidImageThatDoesNotRunAsRoot(t *testing.T) {
	tag := must(name.NewTag("lameduck:dev"))
	loaded := must(tarball.ImageFromPath(build(t, 0o755, time.Now()), &tag))
	if err := validate.Image(loaded); err != nil {
		t.Error(err)
	}
	if user := must(loaded.ConfigFile()).Config.User; user != "65532:65532" {
		t.Errorf("the user is %q", user)
	}
}

func TestAMissingProgramNamesTheCure(t *testing.T) {
	err := image.Lameduck.Write(t.TempDir(), filepath.Join(t.TempDir(), "image.tar"))
	if err == nil || !strings.Contains(err.Error(), "make build") {
		t.Errorf("got %v", err)
	}
}
