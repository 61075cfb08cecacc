package clients

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/admin"
)

// silentTicks is how many half heartbeat intervals a client may be silent for.
const silentTicks = 4

// Socket is a client's network connection. Its protocol reads and writes Conn, and counts the bytes.
type Socket struct {
	Conn net.Conn
	// Name is how operators and the log refer to the connection.
	Name string
	// TLS is nil on a plain socket, and until Secure has returned.
	TLS               *tls.ConnectionState
	BytesIn, BytesOut atomic.Uint64
	// Listening says that the broker waits for the client, whose silence only then counts.
	Listening atomic.Bool

	heardBytes uint64 // BytesIn at the last call of CheckPulse.
	silent     int
}

func newSocket(conn net.Conn) *Socket {
	return &Socket{Conn: conn, Name: conn.RemoteAddr().String() + " -> " + conn.LocalAddr().String()}
}

// Secure completes the TLS handshake by the deadline, if the listener asks for one.
func (s *Socket) Secure(ctx context.Context, deadline time.Time) error {
	conn, ok := s.Conn.(*tls.Conn)
	if !ok {
		return nil
	}
	ctx, cancel := context.WithDeadline(ctx, deadline)
	defer cancel()
	if err := conn.HandshakeContext(ctx); err != nil {
		return fmt.Errorf("TLS handshake: %w", err)
	}
	s.TLS = new(conn.ConnectionState())
	return nil
}

// CheckPulse fails once the client has been silent for two heartbeat intervals. Call it
// twice in each interval, from one goroutine at a time.
func (s *Socket) CheckPulse(interval time.Duration) error {
	if in := s.BytesIn.Load(); in != s.heardBytes || !s.Listening.Load() {
		s.heardBytes, s.silent = in, 0
	} else if s.silent++; s.silent >= silentTicks {
		return fmt.Errorf("missed heartbeats from the client, timeout: %v", interval)
	}
	return nil
}

// Describe returns the part of a connection's description that the socket knows.
func (s *Socket) Describe() admin.Connection {
	info := admin.Connection{Name: s.Name, Received: int64(s.BytesIn.Load()), Sent: int64(s.BytesOut.Load())}
	info.SetSocket(s.Conn.LocalAddr(), s.Conn.RemoteAddr(), s.TLS)
	return info
}

// Count adds the socket's traffic.
func (s *Socket) Count(t *Tally) {
	t.BytesIn += s.BytesIn.Load()
	t.BytesOut += s.BytesOut.Load()
}
