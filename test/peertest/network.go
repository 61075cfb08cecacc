// Package peertest gives tests a network whose links can be cut.
package peertest

import (
	"cmp"
	"context"
	"net"
	"sync"

	"github.com/warrenmq/warren/test/bubble"
)

// Network carries the traffic of meshes that dial through it. Its zero value is whole, and on loopback.
//
// A cut link behaves as when packets are dropped: bytes are held back, nobody is
// told, and they arrive after Heal if the connection still exists.
type Network struct {
	// Sockets is what lies underneath, if that is not TCP.
	Sockets bubble.Sockets

	mu      sync.Mutex
	cut     map[route]bool
	changed chan struct{}
}

type route struct{ from, to string }

// Cut stops the bytes that go from one node to another, but not those that return.
func (n *Network) Cut(from, to string) {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cut == nil {
		n.cut, n.changed = map[route]bool{}, make(chan struct{})
	}
	n.cut[route{from, to}] = true
}

// Isolate cuts both directions between a node and each of the others.
func (n *Network) Isolate(name string, others ...string) {
	for _, other := range others {
		n.Cut(name, other)
		n.Cut(other, name)
	}
}

// Heal mends every cut.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	if n.cut != nil {
		close(n.changed)
		n.cut = nil
	}
}

func (n *Network) sockets() bubble.Sockets { return cmp.Or[bubble.Sockets](n.Sockets, bubble.TCP{}) }

// Listen opens a free port for a node.
func (n *Network) Listen() (net.Listener, error) { return n.sockets().Listen("127.0.0.1:0") }

// Dialer returns the peer.Options.Dial of the named node.
func (n *Network) Dialer(from string) func(ctx context.Context, to, addr string) (net.Conn, error) {
	return func(ctx context.Context, to, addr string) (net.Conn, error) {
		if !n.pass(route{from, to}, ctx.Done()) {
			return nil, ctx.Err()
		}
		raw, err := n.sockets().Dial(ctx, addr)
		if err != nil {
			return nil, err
		}
		return &conn{Conn: raw, network: n, out: route{from, to}, closed: make(chan struct{})}, nil
	}
}

// pass waits until the route is whole, and reports false if cancel comes first.
func (n *Network) pass(r route, cancel <-chan struct{}) bool {
	for {
		n.mu.Lock()
		cut, changed := n.cut[r], n.changed
		n.mu.Unlock()
		if !cut {
			return true
		}
		select {
		case <-changed:
		case <-cancel:
			return false
		}
	}
}

type conn struct {
	net.Conn
	network *Network
	out     route
	once    sync.Once
	closed  chan struct{}
}

func (c *conn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	if !c.network.pass(route{c.out.to, c.out.from}, c.closed) {
		return 0, net.ErrClosed
	}
	return n, err
}

func (c *conn) Write(p []byte) (int, error) {
	if !c.network.pass(c.out, c.closed) {
		return 0, net.ErrClosed
	}
	return c.Conn.Write(p)
}

func (c *conn) Close() error {
	c.once.Do(func() { close(c.closed) })
	return c.Conn.Close()
}
