package peer

import (
	"net"
	"slices"
	"sync"
)

// pendingSockets is the accepted sockets that have yet to show the secret, oldest first.
type pendingSockets struct {
	mu      sync.Mutex
	sockets []net.Conn
}

// add returns the socket that has to be closed to keep to the limit, or nil. That is the oldest:
// a peer's handshake is quick, so idle sockets cannot keep it out.
func (p *pendingSockets) add(socket net.Conn, limit int) (oldest net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.sockets = append(p.sockets, socket); len(p.sockets) > limit {
		oldest = p.sockets[0]
		p.sockets = slices.Delete(p.sockets, 0, 1)
	}
	return oldest
}

func (p *pendingSockets) remove(socket net.Conn) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.sockets = slices.DeleteFunc(p.sockets, func(other net.Conn) bool { return other == socket })
}
