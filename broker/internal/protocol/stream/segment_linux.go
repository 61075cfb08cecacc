package stream

import (
	"net"
	"syscall"

	"golang.org/x/sys/unix"
)

// maxSegment is above Ethernet's segment size, so in practice it binds on loopback.
const maxSegment = 4 << 10

// limitSegments keeps TCP segments small enough for RabbitMQ's Go client, which by
// default shrinks its receive buffer to 8 KiB once connected. Loopback's segments
// no longer fit in that, and each then waits 200 ms for a window probe.
func limitSegments(l net.Listener) {
	socket, ok := l.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := socket.SyscallConn(); err == nil {
		// A failure costs only speed.
		_ = raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.IPPROTO_TCP, unix.TCP_MAXSEG, maxSegment) })
	}
}
