package mgmt

import (
	"net"
	"net/http"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/settings"
)

// limitedListener closes the sockets that it has no room for as soon as it has accepted them.
type limitedListener struct {
	net.Listener
	limit int64
	// node counts the sockets with those of its other clients. It is nil for the data directory's
	// socket, whose descriptors are set aside.
	node *settings.Settings
	open atomic.Int64
}

// Accept implements net.Listener.
func (l *limitedListener) Accept() (net.Conn, error) {
	for {
		conn, err := l.Listener.Accept()
		switch {
		case err != nil:
			return nil, err
		case l.open.Load() >= l.limit:
			_ = conn.Close() // Nothing has been said on it.
		case l.node == nil || l.node.AdmitSocket(conn):
			l.open.Add(1)
			return conn, nil
		}
	}
}

func (l *limitedListener) noteState(_ net.Conn, state http.ConnState) {
	if state == http.StateClosed || state == http.StateHijacked {
		if l.open.Add(-1); l.node != nil {
			l.node.Budget.Sockets().Release()
		}
	}
}
