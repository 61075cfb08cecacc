//go:build linux || darwin

package host

import (
	"math"
	"os"

	"golang.org/x/sys/unix"
)

// OpenFiles returns how many files and sockets the process has open, and may have.
func OpenFiles() (used, limit int64) {
	used, limit = Unknown, Unknown
	var rlimit unix.Rlimit
	if unix.Getrlimit(unix.RLIMIT_NOFILE, &rlimit) == nil {
		limit = int64(min(rlimit.Cur, math.MaxInt64))
	}
	if dir, err := os.Open("/dev/fd"); err == nil {
		if names, err := dir.Readdirnames(0); err == nil {
			used = int64(len(names)) - 1
		}
		_ = dir.Close() // It was only read.
	}
	return used, limit
}
