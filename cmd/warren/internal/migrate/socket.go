package migrate

import (
	"bufio"
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/url"
	"os"
	"time"
)

const (
	// patience bounds each wait for the source that should be short.
	patience = 30 * time.Second
	// quiet is how long a silence must be before the source is asked whether more will come.
	quiet = time.Second
)

var errSilent = errors.New("the source has stopped sending")

// socket is a connection to the source, in either protocol.
type socket struct {
	conn net.Conn
	in   *bufio.Reader
}

func newSocket(conn net.Conn) socket { return socket{conn, bufio.NewReaderSize(conn, 256<<10)} }

// openSocket connects to an address, whose port is the usual one unless it gives its own.
func openSocket(ctx context.Context, u *url.URL, secure bool, plainPort, securePort string) (net.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	open, port := new(net.Dialer).DialContext, plainPort
	if secure {
		open, port = new(tls.Dialer).DialContext, securePort
	}
	return open(ctx, "tcp", net.JoinHostPort(u.Hostname(), cmp.Or(u.Port(), port)))
}

func (s socket) write(b []byte) error {
	if err := s.conn.SetWriteDeadline(time.Now().Add(patience)); err != nil {
		return err
	}
	_, err := s.conn.Write(b)
	return err
}

// idle reports whether nothing arrives for a while.
func (s socket) idle(wait time.Duration) bool {
	if s.in.Buffered() > 0 || s.conn.SetReadDeadline(time.Now().Add(wait)) != nil {
		return false
	}
	_, err := s.in.Peek(1)
	return errors.Is(err, os.ErrDeadlineExceeded)
}
