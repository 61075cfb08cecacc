package disk

import (
	"errors"
	"os"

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

const (
	// maxParts is IOV_MAX.
	maxParts = 1024
	// writeBackBytes is how much of a long write is handed to the disk at a time.
	writeBackBytes = 512 << 10
)

// WriteParts cuts a long write at page boundaries, so that it changes no page that the disk is reading.
func (f osFile) WriteParts(parts [][]byte, offset int64) error {
	var left int64
	for _, part := range parts {
		left += int64(len(part))
	}
	for left >= writeBackBytes+writeBackBytes/2 {
		size := writeBackBytes - offset%int64(os.Getpagesize())
		var first [][]byte
		first, parts = cutParts(parts, int(size))
		if err := f.writeGathered(first, offset); err != nil {
			return err
		}
		f.startWriteBack(offset, size)
		offset, left = offset+size, left-size
	}
	return f.writeGathered(parts, offset)
}

// cutParts returns the first size bytes of parts, which has more, and the rest. It leaves parts as it is.
func cutParts(parts [][]byte, size int) (first, rest [][]byte) {
	n := 0
	for ; len(parts[n]) <= size; n++ {
		size -= len(parts[n])
	}
	return append(parts[:n:n], parts[n][:size]), append([][]byte{parts[n][size:]}, parts[n+1:]...)
}

func (f osFile) writeGathered(parts [][]byte, offset int64) error {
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

// StartWriteBack can block on a busy device, hence the goroutine.
func (f osFile) StartWriteBack() { go f.startWriteBack(0, 0) }

// startWriteBack takes a size of 0 for the rest of the file. Without the flags that wait, it
// leaves any write error for Sync to report.
func (f osFile) startWriteBack(offset, size int64) {
	_ = withDescriptor(f.File, func(fd int) error { return unix.SyncFileRange(fd, offset, size, unix.SYNC_FILE_RANGE_WRITE) })
}

// availableBytes uses Frsize, the unit that blocks are counted in. Bsize is the best
// size for a transfer, which a shared or network mount can make far larger.
func availableBytes(stat *unix.Statfs_t) uint64 { return stat.Bavail * uint64(stat.Frsize) }
