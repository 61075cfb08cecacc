//go:build !race

package socket

import (
	"syscall"
	"unsafe"
)

func writeParts(fd uintptr, parts [][]byte) (written int) {
	var vectors [mostParts]syscall.Iovec
	for i, part := range parts {
		vectors[i].Base = unsafe.SliceData(part)
		vectors[i].SetLen(len(part))
	}
	n, _, errno := syscall.RawSyscall(syscall.SYS_WRITEV, fd, uintptr(unsafe.Pointer(&vectors)), uintptr(len(parts)))
	if errno != 0 {
		return 0
	}
	return int(n)
}
