//go:build unix

package amqp091

import (
	"net"
	"syscall"
)

// writeWithoutWaiting writes what a plain socket takes at once. An error is left for
// the ordinary write of the rest to find.
func writeWithoutWaiting(socket net.Conn, b []byte) (written int) {
	tcp, plain := socket.(*net.TCPConn)
	if !plain {
		return 0
	}
	raw, err := tcp.SyscallConn()
	if err != nil {
		return 0
	}
	_ = raw.Write(func(fd uintptr) bool {
		written, _ = syscall.Write(int(fd), b)
		return true
	})
	return max(written, 0)
}
