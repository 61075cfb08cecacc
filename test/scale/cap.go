//go:build linux

package main

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"
)

// capped tells a node that it has so much memory, and fails the trial if it ever holds more.
// That stands in for a container's limit, which only root could set.
func capped(bytes int) func(*node) {
	return func(n *node) {
		path := filepath.Join(n.dir, n.name+".conf")
		n.must(os.WriteFile(path, fmt.Appendf(nil, "total_memory_available_override_value = %d\n", bytes), 0o600))
		n.env, n.memoryCap = append(n.env, "WARREN_CONFIG="+path), bytes
	}
}

// enforceCap reads the kernel's high-water mark, so no peak between two readings is missed.
func (n *node) enforceCap(pid int, exited <-chan struct{}) {
	for {
		select {
		case <-exited:
			return
		case <-time.After(20 * time.Millisecond):
		}
		status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", pid)) // It may just have exited.
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		var peakKiB int
		if _, err := fmt.Sscan(rest, &peakKiB); err == nil && peakKiB<<10 > n.memoryCap {
			n.must(fmt.Errorf("%s took %d MiB, and its cap is %d MiB", n.name, peakKiB>>10, n.memoryCap>>20))
		}
	}
}
