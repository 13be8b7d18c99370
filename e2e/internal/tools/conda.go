package tools

import (
	"bytes"
	"context"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
)

// condaCreate builds the bundle in dir, to be run from final.
func condaCreate(ctx context.Context, b bundle, dir, final string) error {
	for _, client := range []string{"micromamba", "mamba", "conda"} {
		if _, err := exec.LookPath(client); err != nil {
			continue
		}
		args := []string{"create", "--yes", "--quiet", "--prefix", dir, "--override-channels", "--channel", "conda-forge"}
		_, err := run(ctx, "", client, append(args, strings.Fields(b.conda)...)...)
		for _, program := range b.programs {
			if err == nil {
				err = relocate(filepath.Join(dir, "bin", program), dir, final)
			}
		}
		return err
	}
	return errors.New("it comes from conda-forge: install micromamba, mamba or conda, and put it on PATH")
}

// relocate corrects a script, which names its interpreter by where it was installed.
func relocate(program, dir, final string) error {
	content, err := os.ReadFile(program)
	if err != nil || !bytes.HasPrefix(content, []byte("#!")) {
		return err
	}
	// The file may be a hard link into the client's own cache.
	if err := os.Remove(program); err != nil {
		return err
	}
	return os.WriteFile(program, bytes.ReplaceAll(content, []byte(dir), []byte(final)), 0o755)
}
