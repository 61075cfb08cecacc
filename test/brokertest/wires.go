package brokertest

import (
	"context"
	"fmt"
	"net"
	"sync"

	"github.com/warrenmq/warren/test/peertest"
)

type dialFunc = func(ctx context.Context, name, address string) (net.Conn, error)

// wires resolves nodes to their current ports, and keeps their peer sockets so
// that a crash can end them all at once, as the death of a process does.
type wires struct {
	mu    sync.Mutex
	plugs map[string]*plug
}

// plug is one life of a node.
type plug struct {
	net.Listener
	mu    sync.Mutex
	dead  bool
	conns []net.Conn
}

func (w *wires) plug(node string, network *peertest.Network) (net.Listener, dialFunc, error) {
	dial := network.Dialer(node)
	listener, err := network.Listen()
	if err != nil {
		return nil, nil, err
	}
	p := &plug{Listener: listener}
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.plugs == nil {
		w.plugs = map[string]*plug{}
	}
	w.plugs[node] = p
	return p, func(ctx context.Context, to, _ string) (net.Conn, error) {
		// A closed port may since have been given to another test.
		if target := w.find(to); target != nil && target.alive() && p.alive() {
			return p.keep(dial(ctx, to, target.Addr().String()))
		}
		return nil, fmt.Errorf("node %s is not running", to)
	}, nil
}

func (w *wires) find(node string) *plug {
	w.mu.Lock()
	defer w.mu.Unlock()
	return w.plugs[node]
}

func (w *wires) unplug(node string) {
	if p := w.find(node); p != nil {
		_ = p.Close() // The node may have closed it.
	}
}

func (p *plug) Accept() (net.Conn, error) { return p.keep(p.Listener.Accept()) }

// Close closes the listener and every connection.
func (p *plug) Close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.dead = true
	for _, conn := range p.conns {
		_ = conn.Close() // Many are closed already.
	}
	p.conns = nil
	return p.Listener.Close()
}

func (p *plug) alive() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.dead
}

func (p *plug) keep(conn net.Conn, err error) (net.Conn, error) {
	if err != nil {
		return nil, err
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.dead {
		_ = conn.Close() // Never used.
		return nil, net.ErrClosed
	}
	p.conns = append(p.conns, conn)
	return conn, nil
}
