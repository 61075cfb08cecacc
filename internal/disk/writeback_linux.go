package disk

import "golang.org/x/sys/unix"

// startWriteBack can block on a busy device, hence the goroutine. Without the flags
// that wait, it leaves any write error for Sync to report.
func (f osFile) startWriteBack() {
	go func() {
		_ = withDescriptor(f.File, func(fd int) error { return unix.SyncFileRange(fd, 0, 0, unix.SYNC_FILE_RANGE_WRITE) })
	}()
}
