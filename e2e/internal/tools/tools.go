// Package tools keeps the programs that the lab and the tests run in a cache
// folder. It needs no root, and installs nothing on the machine.
package tools

import (
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"golang.org/x/sys/unix"
)

// CacheVariable names the environment variable that moves the cache.
const CacheVariable = "LAMEDUCK_CACHE"

// Tools is a cache of programs.
type Tools struct {
	Dir string
}

// Ensure fetches those of the programs that the cache lacks, and tells progress
// about each. With no names it fetches all that the lab needs.
func Ensure(ctx context.Context, progress io.Writer, programs ...string) (Tools, error) {
	wanted, err := bundlesOf(programs)
	if err != nil {
		return Tools{}, err
	}
	dir, err := cacheDir()
	if err != nil {
		return Tools{}, fmt.Errorf("no folder for the tool cache, set %s: %w", CacheVariable, err)
	}
	t := Tools{Dir: dir}
	if wanted = slices.DeleteFunc(wanted, t.has); len(wanted) > 0 {
		err = t.fetch(ctx, progress, wanted)
	}
	return t, err
}

// Path returns where the program is once ensured. It runs with no other set-up.
func (t Tools) Path(program string) string {
	b, found := bundleOf(program)
	if !found {
		panic("tools: no program is called " + program)
	}
	return filepath.Join(t.Dir, b.folder(), "bin", program)
}

// SearchPath returns a value for PATH that finds the programs before any others.
func (t Tools) SearchPath(programs ...string) string {
	var dirs []string
	for _, program := range programs {
		dirs = append(dirs, filepath.Dir(t.Path(program)))
	}
	return strings.Join(append(dirs, os.Getenv("PATH")), ":")
}

func bundlesOf(programs []string) ([]bundle, error) {
	if len(programs) == 0 {
		return slices.DeleteFunc(slices.Clone(catalog), func(b bundle) bool { return slices.Contains(notForTheLab, b.programs[0]) }), nil
	}
	var bundles []bundle
	for _, program := range programs {
		b, found := bundleOf(program)
		if !found {
			return nil, fmt.Errorf("the tool cache has no program called %q", program)
		}
		bundles = append(bundles, b)
	}
	return bundles, nil
}

func cacheDir() (string, error) {
	if dir := os.Getenv(CacheVariable); dir != "" {
		return filepath.Abs(dir)
	}
	dir, err := os.UserCacheDir()
	return filepath.Join(dir, "lameduck"), err
}

func (t Tools) has(b bundle) bool {
	_, err := os.Stat(filepath.Join(t.Dir, b.folder()))
	return err == nil
}

// fetch builds each bundle in a scratch folder and renames it into place, so
// a bundle that exists is whole.
func (t Tools) fetch(ctx context.Context, progress io.Writer, bundles []bundle) error {
	if err := os.MkdirAll(t.Dir, 0o755); err != nil {
		return fmt.Errorf("cannot make the tool cache, set %s to another folder: %w", CacheVariable, err)
	}
	held, err := lock(ctx, t.Dir)
	if err != nil {
		return err
	}
	defer held.Close()
	scratch := filepath.Join(t.Dir, "partial")
	if err := os.RemoveAll(scratch); err != nil {
		return err
	}
	defer os.RemoveAll(scratch)
	if err := os.Mkdir(scratch, 0o755); err != nil {
		return err
	}

	debian := &apt{dir: filepath.Join(scratch, "apt")}
	for _, b := range bundles {
		if t.has(b) {
			continue
		}
		partial, final := filepath.Join(scratch, b.name), filepath.Join(t.Dir, b.folder())
		fmt.Fprintf(progress, "Fetching %s into %s\n", b.name, t.Dir)
		if b.conda != "" {
			err = condaCreate(ctx, b, partial, final)
		} else {
			err = debian.unpack(ctx, b, partial, final)
		}
		if err != nil {
			return fmt.Errorf("fetching %s: %w", b.name, err)
		}
		if err := os.Rename(partial, final); err != nil {
			return err
		}
	}
	return nil
}

func lock(ctx context.Context, dir string) (*os.File, error) {
	file, err := os.Open(dir)
	if err != nil {
		return nil, err
	}
	for {
		err := unix.Flock(int(file.Fd()), unix.LOCK_EX|unix.LOCK_NB)
		if err == nil {
			return file, nil
		}
		if !errors.Is(err, unix.EWOULDBLOCK) || ctx.Err() != nil {
			file.Close()
			return nil, fmt.Errorf("locking %s: %w", dir, errors.Join(err, ctx.Err()))
		}
		time.Sleep(100 * time.Millisecond)
	}
}

func run(ctx context.Context, dir, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, append(os.Environ(), "LC_ALL=C"), time.Second
	output, err := cmd.CombinedOutput()
	if err != nil {
		return "", fmt.Errorf("%s: %w\n%s", cmd, err, output)
	}
	return string(output), nil
}
