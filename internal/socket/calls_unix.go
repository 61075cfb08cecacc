//go:build unix && (!linux || race)

package socket

import "syscall"

// Other systems allow calls only through their C library, and the race detector has to see them.
// A write that does not wait still saves a goroutine.
const supported = true

func read(fd uintptr, into []byte) (int, error) { return syscall.Read(int(fd), into) }

func write(fd uintptr, b []byte) (int, error) { return syscall.Write(int(fd), b) }
