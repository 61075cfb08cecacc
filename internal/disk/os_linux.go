package disk

import (
	"errors"

	"golang.org/x/sys/unix"
)

// Sync leaves out the modification time, which would cost a journal commit.
func (f osFile) Sync() error {
	return pathError("fdatasync", f.Name(), withDescriptor(f.File, unix.Fdatasync))
}

func (f osFile) Preallocate(size int64) error {
	if size == 0 {
		return nil
	}
	err := withDescriptor(f.File, func(fd int) error { return unix.Fallocate(fd, 0, 0, size) })
	if errors.Is(err, unix.EOPNOTSUPP) || errors.Is(err, unix.ENOSYS) {
		return f.extend(size)
	}
	return pathError("fallocate", f.Name(), err)
}

// maxParts is IOV_MAX.
const maxParts = 1024

// gather may write less than all the parts; WriteParts does the rest.
func (f osFile) gather(parts [][]byte, offset int64) (written int, err error) {
	err = withDescriptor(f.File, func(fd int) (err error) {
		written, err = unix.Pwritev(fd, parts[:min(len(parts), maxParts)], offset)
		return err
	})
	return written, pathError("write", f.Name(), err)
}

// availableBytes uses Frsize, the unit that blocks are counted in. Bsize is the best
// size for a transfer, which a shared or network mount can make far larger.
func availableBytes(stat *unix.Statfs_t) uint64 { return stat.Bavail * uint64(stat.Frsize) }
