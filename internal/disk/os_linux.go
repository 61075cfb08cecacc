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

func (f osFile) WriteParts(parts [][]byte, offset int64) error {
	var written int
	err := withDescriptor(f.File, func(fd int) (err error) {
		written, err = unix.Pwritev(fd, parts[:min(len(parts), maxParts)], offset)
		return err
	})
	if err != nil {
		return pathError("write", f.Name(), err)
	}
	return FinishParts(f, parts, offset, written)
}

// StartWriteBack can block on a busy device, hence the goroutine. Without the flags
// that wait, it leaves any write error for Sync to report.
func (f osFile) StartWriteBack() {
	go func() {
		_ = withDescriptor(f.File, func(fd int) error { return unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE) })
	}()
}

// availableBytes uses Frsize, the unit that blocks are counted in. Bsize is the best
// size for a transfer, which a shared or network mount can make far larger.
func availableBytes(stat *unix.Statfs_t) uint64 { return stat.Bavail * uint64(stat.Frsize) }
