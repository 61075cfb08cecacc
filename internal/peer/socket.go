package peer

import (
	"bufio"
	"net"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/lock"
)

const (
	smallSocketBuffer = 16 << 10
	largeSocketBuffer = 256 << 10
)

// socket lies under TLS, which would otherwise make a system call for each
// 16 KiB record in either direction.
type socket struct {
	net.Conn
	in *bufio.Reader
	// silentTicks is reset by any byte, so that a long frame counts as life.
	silentTicks atomic.Int32

	mu     lock.Mutex // TLS also writes from its reader: alerts, key updates.
	out    *bufio.Writer
	corked bool
}

func newSocket(raw net.Conn) *socket {
	return &socket{Conn: raw, in: bufio.NewReaderSize(raw, smallSocketBuffer), out: bufio.NewWriterSize(raw, smallSocketBuffer)}
}

// enlarge suits the buffers to heavy traffic. Nothing may be reading or writing.
func (s *socket) enlarge() {
	s.in = bufio.NewReaderSize(s.in, largeSocketBuffer) // Drains the small one, then bypasses it.
	s.out = bufio.NewWriterSize(s.Conn, largeSocketBuffer)
}

func (s *socket) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	s.silentTicks.Store(0)
	return n, err
}

func (s *socket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.corked {
		return s.out.Write(p)
	}
	return s.Conn.Write(p)
}

// cork holds back writes until uncork.
func (s *socket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = true
}

func (s *socket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = false
	return s.out.Flush()
}
