package host

import (
	"io/fs"
	"path"
	"slices"
	"strconv"
	"strings"
)

// LimitedMemory returns the lowest of physical and the memory limits of the
// process's control group and its ancestors, under cgroup v1 or v2. root is
// the root of the file system.
func LimitedMemory(root fs.FS, physical int64) int64 {
	memberships, _ := fs.ReadFile(root, "proc/self/cgroup") // Without it there is no limit.
	for line := range strings.Lines(string(memberships)) {
		fields := strings.SplitN(strings.TrimSpace(line), ":", 3)
		if len(fields) < 3 {
			continue
		}
		mount, files := "sys/fs/cgroup", []string{"memory.max", "memory.high"}
		if slices.Contains(strings.Split(fields[1], ","), "memory") {
			mount, files = "sys/fs/cgroup/memory", []string{"memory.limit_in_bytes"}
		} else if fields[1] != "" {
			continue
		}
		// A container often has its own group mounted as the root, whatever its path.
		for group := path.Clean("/" + fields[2]); ; group = path.Dir(group) {
			for _, file := range files {
				text, _ := fs.ReadFile(root, path.Join(mount, group, file))
				if limit, err := strconv.ParseInt(strings.TrimSpace(string(text)), 10, 64); err == nil && limit > 0 {
					physical = min(physical, limit)
				}
			}
			if group == "/" {
				break
			}
		}
	}
	return physical
}
