// Package memnet is a network in memory, for tests on simulated time. Its connections behave as
// TCP's do on loopback, but take time to carry bytes, and the links between hosts can be spoiled.
//
// Invariant: a connection never skips or reorders bytes, and none arrive over a silent link.
//
// One mutex guards a whole network. Nobody holds it while waiting.
package memnet

import (
	"context"
	"net"
	"sync"
	"syscall"
	"time"
)

// Condition is the state of the link from one host to another.
type Condition int

// The conditions of a link. Each concerns one direction only.
const (
	Healthy Condition = iota
	// Silent holds back the bytes that flow this way, on every connection.
	Silent
	// Refused resets the connections that are dialled this way.
	Refused
	// Slow delays the bytes that flow this way by SlowDelay.
	Slow
)

// SlowDelay is what a slow link adds.
const SlowDelay = 60 * time.Millisecond

func (c Condition) String() string { return [...]string{"healthy", "silent", "refused", "slow"}[c] }

// Callers get the usual ports in turn. Listeners get ones that TCP does not have, so that a test
// which dials one through the machine's sockets fails at once, and reaches nothing.
const firstCallerPort, ports, firstPort = 32768, 65536, 100_000

type link struct{ from, to string }

// Network connects hosts. It is safe for concurrent use.
type Network struct {
	latency func() time.Duration

	mu             sync.Mutex
	conditions     map[link]Condition
	listeners      map[string]*listener // By address.
	conns          map[*conn]struct{}
	listens, dials int
}

// New returns a network on which each write takes as long to arrive as latency says.
func New(latency func() time.Duration) *Network {
	return &Network{latency: latency, conditions: map[link]Condition{}, listeners: map[string]*listener{}, conns: map[*conn]struct{}{}}
}

// Set changes the link from one host to another.
func (n *Network) Set(from, to string, c Condition) {
	n.change(func() { n.conditions[link{from, to}] = c })
}

// Heal makes every link healthy. What was held back arrives now.
func (n *Network) Heal() { n.change(func() { clear(n.conditions) }) }

// Close closes every listener and connection.
func (n *Network) Close() { n.change(func() { n.closeAll(func(*Host) bool { return true }) }) }

// change runs edit, and has every connection look at its link again.
func (n *Network) change(edit func()) {
	n.mu.Lock()
	defer n.mu.Unlock()
	edit()
	for c := range n.conns {
		if c.dialled && n.conditions[link{c.host.name, c.peer.host.name}] == Refused {
			c.reset, c.peer.reset = true, true
			c.peer.changed.Broadcast()
		}
		c.changed.Broadcast()
	}
}

func (n *Network) closeAll(of func(*Host) bool) {
	for _, l := range n.listeners {
		if of(l.host) {
			l.close()
		}
	}
	for c := range n.conns {
		if of(c.host) {
			c.close()
		}
	}
}

// Host is the sockets of one process. Links go by its name, which a later process may take over.
type Host struct {
	network      *Network
	name         string
	dead, paused bool
}

// Host returns a new process on the machine of that name.
func (n *Network) Host(name string) *Host { return &Host{network: n, name: name} }

// Close ends all of the host's sockets, as the death of a process does. What it has written still arrives.
func (h *Host) Close() {
	h.network.change(func() {
		h.dead, h.paused = true, false
		h.network.closeAll(func(other *Host) bool { return other == h })
	})
}

// SetPaused holds back all bytes to and from the host, or lets them go.
func (h *Host) SetPaused(paused bool) { h.network.change(func() { h.paused = paused }) }

func loopback(port int) *net.TCPAddr { return &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1), Port: port} }

// Listen opens a port that has never been used, whatever the address.
func (h *Host) Listen(string) (net.Listener, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	if h.dead {
		return nil, net.ErrClosed
	}
	l := &listener{host: h, address: loopback(firstPort + n.listens)}
	l.changed.L = &n.mu
	n.listens++
	n.listeners[l.address.String()] = l
	return l, nil
}

// Dial connects at once. Over a silent link, the caller notices when nothing comes back.
func (h *Host) Dial(_ context.Context, address string) (net.Conn, error) {
	n := h.network
	n.mu.Lock()
	defer n.mu.Unlock()
	l := n.listeners[address]
	if l == nil || h.dead || n.conditions[link{h.name, l.host.name}] == Refused {
		return nil, &net.OpError{Op: "dial", Net: "tcp", Err: syscall.ECONNREFUSED}
	}
	n.dials++
	caller, callee := newConn(h, loopback(firstCallerPort+n.dials%(ports-firstCallerPort))), newConn(l.host, l.address)
	caller.peer, callee.peer, caller.dialled = callee, caller, true
	l.waiting = append(l.waiting, callee)
	l.changed.Signal()
	return caller, nil
}

type listener struct {
	host    *Host
	address net.Addr
	changed sync.Cond
	waiting []*conn
	closed  bool
}

func (l *listener) Accept() (net.Conn, error) {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	for len(l.waiting) == 0 && !l.closed {
		l.changed.Wait()
	}
	if l.closed {
		return nil, net.ErrClosed
	}
	c := l.waiting[0]
	l.waiting = l.waiting[1:]
	return c, nil
}

func (l *listener) Addr() net.Addr { return l.address }

func (l *listener) Close() error {
	l.changed.L.Lock()
	defer l.changed.L.Unlock()
	l.close()
	return nil
}

func (l *listener) close() {
	for _, c := range l.waiting {
		c.close()
	}
	l.closed, l.waiting = true, nil
	delete(l.host.network.listeners, l.address.String())
	l.changed.Broadcast()
}
