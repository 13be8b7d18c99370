package tools

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// aptConfig turns off the machine's hooks, which would change its own caches.
const aptConfig = `#clear APT::Update::Pre-Invoke;
#clear APT::Update::Post-Invoke;
#clear APT::Update::Post-Invoke-Success;
#clear APT::Update::Post-Invoke-Stats;
#clear Acquire::IndexTargets::deb::DEP-11;
Acquire::Languages "none";
Dir::Cache::pkgcache "pkgcache.bin";
Debug::NoLocking "true";
`

var (
	libraryDependency = regexp.MustCompile(`(?m)^\s*(?:Pre)?Depends: (lib[^\s:]+)`)
	// runtimeLibraries must match the machine's loader, so they are its own.
	runtimeLibraries = []string{"libc6", "libgcc-s1", "libstdc++6"}
)

// apt reads the machine's sources, and keeps all its state in dir.
type apt struct {
	dir     string
	updated bool
	// updateErr matters only if a package is then missing: an unrelated
	// source may be broken.
	updateErr error
}

// unpack builds the bundle in dir, to be run from final.
func (a *apt) unpack(ctx context.Context, b bundle, dir, final string) error {
	if err := a.update(ctx); err != nil {
		return err
	}
	archives, err := a.download(ctx, b)
	if err != nil {
		return errors.Join(err, a.updateErr)
	}
	if err := os.MkdirAll(filepath.Join(dir, "bin"), 0o755); err != nil {
		return err
	}
	for _, archive := range archives {
		if _, err := run(ctx, "", "dpkg-deb", "-x", archive, filepath.Join(dir, "root")); err != nil {
			return err
		}
	}
	for _, program := range b.programs {
		if err := expose(b, program, dir, final); err != nil {
			return err
		}
	}
	return nil
}

func (a *apt) update(ctx context.Context) error {
	if a.updated {
		return nil
	}
	if _, err := exec.LookPath("apt-get"); err != nil {
		return errors.New("it comes from a Debian package, and there is no apt-get: use Debian or a derivative")
	}
	if err := os.MkdirAll(filepath.Join(a.dir, "lists", "partial"), 0o755); err != nil {
		return err
	}
	if err := os.WriteFile(filepath.Join(a.dir, "apt.conf"), []byte(aptConfig), 0o644); err != nil {
		return err
	}
	_, a.updateErr = a.run(ctx, a.dir, "apt-get", "update")
	a.updated = true
	return nil
}

func (a *apt) download(ctx context.Context, b bundle) ([]string, error) {
	packages := []string{b.debian}
	for i := 0; b.libraries && i < len(packages); i++ {
		output, err := a.run(ctx, a.dir, "apt-cache", "depends", "--important", packages[i])
		if err != nil {
			return nil, err
		}
		for _, match := range libraryDependency.FindAllStringSubmatch(output, -1) {
			if !slices.Contains(packages, match[1]) && !slices.Contains(runtimeLibraries, match[1]) {
				packages = append(packages, match[1])
			}
		}
	}
	dir, err := os.MkdirTemp(a.dir, b.name)
	if err != nil {
		return nil, err
	}
	if _, err := a.run(ctx, dir, "apt-get", append([]string{"download"}, packages...)...); err != nil {
		return nil, err
	}
	archives := find(dir, "*.deb")
	for i := range archives {
		archives[i] = filepath.Join(dir, archives[i])
	}
	return archives, nil
}

func (a *apt) run(ctx context.Context, dir, program string, args ...string) (string, error) {
	private := []string{"-c", filepath.Join(a.dir, "apt.conf"),
		"-o", "Dir::State::Lists=" + filepath.Join(a.dir, "lists"), "-o", "Dir::Cache=" + a.dir}
	return run(ctx, dir, program, append(private, args...)...)
}

// expose puts the program in bin/: a link, or a script that finds its libraries.
func expose(b bundle, program, dir, final string) error {
	file, argument := program, ""
	if b.multiCall != "" {
		file, argument = b.multiCall, " "+program
	}
	found := find(dir, "root/usr/*bin/"+file, "root/*bin/"+file, "root/usr/lib*/cni/"+file)
	if len(found) == 0 {
		return fmt.Errorf("package %s has no program %s", b.debian, file)
	}
	exposed := filepath.Join(dir, "bin", program)
	if !b.libraries {
		return os.Symlink(filepath.Join("..", found[0]), exposed)
	}
	quoted := func(paths ...string) string {
		for i := range paths {
			paths[i] = filepath.Join(final, paths[i])
		}
		return "'" + strings.ReplaceAll(strings.Join(paths, ":"), "'", `'\''`) + "'"
	}
	script := fmt.Sprintf("#!/bin/sh\nexport LD_LIBRARY_PATH=%s\nexport XTABLES_LIBDIR=%s\nexec %s%s \"$@\"\n",
		quoted(find(dir, "root/usr/lib/*-linux-*", "root/lib/*-linux-*")...),
		quoted(find(dir, "root/usr/lib/*-linux-*/xtables")...), quoted(found[0]), argument)
	return os.WriteFile(exposed, []byte(script), 0o755)
}

// find returns the paths in dir that match a pattern, relative to dir.
func find(dir string, patterns ...string) []string {
	var paths []string
	for _, pattern := range patterns {
		matches, _ := fs.Glob(os.DirFS(dir), pattern) // It fails only on a malformed pattern.
		paths = append(paths, matches...)
	}
	return paths
}
