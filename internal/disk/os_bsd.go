//go:build unix && !linux

package disk

import "golang.org/x/sys/unix"

// availableBytes uses Bsize, which on macOS and the BSDs is the unit that blocks are counted in.
func availableBytes(stat *unix.Statfs_t) uint64 { return stat.Bavail * uint64(stat.Bsize) }
