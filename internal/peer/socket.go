package peer

import (
	"bufio"
	"net"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/socket"
)

const (
	smallSocketBuffer = 16 << 10
	largeSocketBuffer = 256 << 10
)

// bufferedSocket lies under TLS, which would otherwise make a system call for each
// 16 KiB record in either direction.
type bufferedSocket struct {
	net.Conn
	direct *socket.Direct
	in     *bufio.Reader
	// silentTicks is reset by any byte, so that a long frame counts as life.
	silentTicks atomic.Int32

	mu     lock.Mutex // TLS also writes from its reader: alerts, key updates.
	out    []byte
	room   int // What out holds before a write has to wait for the network.
	corked bool
}

func newSocket(raw net.Conn) *bufferedSocket {
	direct := socket.New(raw)
	return &bufferedSocket{Conn: raw, direct: direct, in: bufio.NewReaderSize(direct, smallSocketBuffer), room: smallSocketBuffer}
}

// enlarge suits the buffers to heavy traffic. Nothing may be reading or writing.
func (s *bufferedSocket) enlarge() {
	s.in = bufio.NewReaderSize(s.in, largeSocketBuffer) // Drains the small one, then bypasses it.
	s.room = largeSocketBuffer
}

func (s *bufferedSocket) Read(p []byte) (int, error) {
	n, err := s.in.Read(p)
	s.silentTicks.Store(0)
	return n, err
}

func (s *bufferedSocket) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if !s.corked {
		return s.direct.Write(p)
	}
	if len(s.out)+len(p) > s.room {
		if err := s.flush(); err != nil {
			return 0, err
		}
	}
	s.out = append(s.out, p...)
	return len(p), nil
}

func (s *bufferedSocket) flush() error {
	_, err := s.direct.Write(s.out)
	s.out = s.out[:0]
	return err
}

// cork holds back writes until uncork.
func (s *bufferedSocket) cork() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = true
}

func (s *bufferedSocket) uncork() error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.corked = false
	return s.flush()
}

// tryUncork is uncork as far as that needs no wait. Unless it is done, the socket stays corked.
func (s *bufferedSocket) tryUncork() (done bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.out = s.out[:copy(s.out, s.out[s.direct.TryWrite(s.out):])]
	s.corked = len(s.out) > 0
	return !s.corked
}
