package disk

import (
	"testing"

	"golang.org/x/sys/unix"
)

func TestFreeSpaceIsNotCountedInTheTransferSize(t *testing.T) {
	if got := availableBytes(&unix.Statfs_t{Bsize: 1 << 20, Frsize: 4096, Bavail: 1000}); got != 4_096_000 {
		t.Errorf("1,000 free blocks of 4,096 bytes are %d bytes", got)
	}
}
