//go:build !race

package socket

import (
	"syscall"
	"unsafe"
)

const supported = true

func read(fd uintptr, into []byte) (int, error) { return unannounced(syscall.SYS_READ, fd, into) }

func write(fd uintptr, b []byte) (int, error) { return unannounced(syscall.SYS_WRITE, fd, b) }

func unannounced(number, fd uintptr, b []byte) (int, error) {
	n, _, errno := syscall.RawSyscall(number, fd, uintptr(unsafe.Pointer(&b[0])), uintptr(len(b)))
	if errno != 0 {
		return 0, errno
	}
	return int(n), nil
}
