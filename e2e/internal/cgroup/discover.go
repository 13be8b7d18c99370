package cgroup

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

// podControllers are what runc needs on cgroup v2 to run a pod.
var podControllers = []string{"cpu", "memory", "pids"}

// Plan says where a tree of that name belongs for this process. It makes nothing.
func Plan(name string) (Tree, error) {
	memberships, err := os.ReadFile("/proc/self/cgroup")
	if err != nil {
		return nil, err
	}
	mountinfo, err := os.ReadFile("/proc/self/mountinfo")
	if err != nil {
		return nil, err
	}
	return plan(name, string(memberships), parseMounts(string(mountinfo)))
}

func plan(name, memberships string, mounts []mount) (Tree, error) {
	var v1 Tree
	var unifiedPath string
	for line := range strings.Lines(memberships) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		if controllers, path := fields[1], fields[2]; controllers == "" {
			unifiedPath = path
		} else if _, own, found := locate(mounts, controllers, path); found {
			v1 = append(v1, Group{Controllers: controllers, Dir: filepath.Join(own, name)})
		}
	}
	if slices.ContainsFunc(v1, func(g Group) bool { return g.has("memory") }) {
		return v1, nil
	}
	top, own, found := locate(mounts, "", unifiedPath)
	if !found {
		return nil, errors.New("no cgroup file system with the memory controller is mounted")
	}
	parent, err := nearestDelegating(top, own)
	return Tree{{Dir: filepath.Join(parent, name)}}, err
}

// nearestDelegating climbs from own, because a v2 cgroup that holds processes
// cannot give its children controllers.
func nearestDelegating(top, own string) (string, error) {
	for dir := own; ; dir = filepath.Dir(dir) {
		text, err := os.ReadFile(filepath.Join(dir, subtreeControlFile))
		if err != nil {
			return "", err
		}
		enabled := strings.Fields(string(text))
		if !slices.ContainsFunc(podControllers, func(c string) bool { return !slices.Contains(enabled, c) }) {
			return dir, nil
		}
		if dir == top {
			return "", fmt.Errorf(`no cgroup from %s upwards delegates what pods need: write "+%s" to %s`,
				own, strings.Join(podControllers, " +"), filepath.Join(top, subtreeControlFile))
		}
	}
}

type mount struct {
	root, point string
	unified     bool
	options     []string
}

func parseMounts(mountinfo string) []mount {
	var mounts []mount
	for line := range strings.Lines(mountinfo) {
		before, after, _ := strings.Cut(line, " - ")
		place, kind := strings.Fields(before), strings.Fields(after)
		if len(place) >= 5 && len(kind) >= 3 && (kind[0] == "cgroup" || kind[0] == "cgroup2") {
			mounts = append(mounts, mount{place[3], place[4], kind[0] == "cgroup2", strings.Split(kind[2], ",")})
		}
	}
	return mounts
}

// locate returns the hierarchy's mount point and the folder of path in it.
func locate(mounts []mount, controllers, path string) (top, dir string, found bool) {
	first, _, _ := strings.Cut(controllers, ",")
	for _, m := range mounts {
		matches := m.unified && controllers == "" || !m.unified && slices.Contains(m.options, first)
		if relative, err := filepath.Rel(m.root, path); matches && err == nil && filepath.IsLocal(relative) {
			return m.point, filepath.Join(m.point, relative), true
		}
	}
	return "", "", false
}
