package cgroup

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"
)

func TestV1NestsUnderTheCallerInEveryMountedHierarchy(t *testing.T) {
	mounts := parseMounts(`25 1 8:1 / / rw - ext4 /dev/sda1 rw
30 29 0:26 / /sys/fs/cgroup/unified rw shared:4 - cgroup2 cgroup2 rw
31 29 0:27 / /sys/fs/cgroup/cpu,cpuacct rw shared:5 - cgroup cgroup rw,cpu,cpuacct
32 29 0:28 /docker/abc /sys/fs/cgroup/memory rw - cgroup cgroup rw,memory
33 29 0:29 / /sys/fs/cgroup/systemd rw - cgroup cgroup rw,xattr,name=systemd
`)
	got, err := plan("lab", "4:rdma:/\n3:memory:/docker/abc/job\n2:cpu,cpuacct:/\n1:name=systemd:/a.scope\n0::/\n", mounts)
	want := Tree{
		{"memory", "/sys/fs/cgroup/memory/job/lab"},
		{"cpu,cpuacct", "/sys/fs/cgroup/cpu,cpuacct/lab"},
		{"name=systemd", "/sys/fs/cgroup/systemd/a.scope/lab"},
	}
	if diff := cmp.Diff(want, got); err != nil || diff != "" {
		t.Errorf("error %v, difference:\n%s", err, diff)
	}
}

func TestV2NestsUnderTheNearestCgroupThatDelegates(t *testing.T) {
	for name, c := range map[string]struct{ top, slice, want, wantErr string }{
		"the slice": {top: "cpu memory pids", slice: "cpu io memory pids", want: "user.slice/lab"},
		"the top":   {top: "cpuset cpu memory pids", slice: "memory pids", want: "lab"},
		"none":      {top: "memory pids", slice: "memory", wantErr: `write "+cpu +memory +pids"`},
	} {
		t.Run(name, func(t *testing.T) {
			top := t.TempDir()
			for dir, enabled := range map[string]string{".": c.top, "user.slice": c.slice, "user.slice/a.scope": ""} {
				if err := os.MkdirAll(filepath.Join(top, dir), 0o755); err != nil {
					t.Fatal(err)
				}
				if err := os.WriteFile(filepath.Join(top, dir, subtreeControlFile), []byte(enabled), 0o644); err != nil {
					t.Fatal(err)
				}
			}
			got, err := plan("lab", "0::/user.slice/a.scope\n", []mount{{root: "/", point: top, unified: true}})
			if c.wantErr != "" {
				if err == nil || !strings.Contains(err.Error(), c.wantErr) {
					t.Errorf("got error %v, want one with %s", err, c.wantErr)
				}
			} else if diff := cmp.Diff(Tree{{Dir: filepath.Join(top, c.want)}}, got); err != nil || diff != "" {
				t.Errorf("error %v, difference:\n%s", err, diff)
			}
		})
	}
}
