package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"maps"
	"net"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	warnInterval = 30 * time.Second
	maxWarnings  = 256
)

// Mesh is this node's connections to the others. It is safe for concurrent use.
type Mesh struct {
	options  Options
	log      *slog.Logger
	tls      *tls.Config
	cluster  atomic.Pointer[string]
	required atomic.Uint64 // The feature level that peers must support.
	handlers [256]atomic.Pointer[handlers]
	links    atomic.Pointer[map[string]*link] // Replaced, never changed, under mu.

	ctx     context.Context
	cancel  context.CancelFunc
	workers sync.WaitGroup
	pending pendingSockets

	mu      sync.Mutex
	conns   map[*conn]struct{}
	inbound map[inboundKey]*conn
	warned  map[string]time.Time

	reporting lock.Mutex // Held while watchers run, so that they run one at a time.
	watchers  sync.Map   // Keys are *func(string, bool).
}

type inboundKey struct {
	name  string
	class Class
}

// New starts a mesh that accepts peers at once and dials those given to SetPeer.
func New(options Options) (*Mesh, error) {
	switch {
	case options.Secret == "":
		return nil, errors.New("a cluster secret is required to talk to other nodes")
	case options.Name == "" || len(options.Name) > maxNameBytes:
		return nil, fmt.Errorf("a node's name must have 1 to %d bytes", maxNameBytes)
	case options.Listener == nil:
		return nil, errors.New("a listener is required to talk to other nodes")
	}
	config, err := sharedTLS(options.Secret)
	if err != nil {
		return nil, err
	}
	if options.Dial == nil {
		options.Dial = func(ctx context.Context, _, addr string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", addr)
		}
	}
	options.Budget = cmp.Or(options.Budget, budget.New(0))
	m := &Mesh{
		options: options, log: cmp.Or(options.Log, slog.New(slog.DiscardHandler)), tls: config,
		conns: map[*conn]struct{}{}, inbound: map[inboundKey]*conn{}, warned: map[string]time.Time{},
	}
	m.cluster.Store(&options.Cluster)
	m.required.Store(uint64(options.RequiredLevel))
	m.links.Store(&map[string]*link{})
	m.ctx, m.cancel = context.WithCancel(context.Background())
	m.workers.Go(m.acceptLoop)
	m.workers.Go(m.tickLoop)
	return m, nil
}

// Close ends every connection and the listener. Running call handlers are
// cancelled but not waited for.
func (m *Mesh) Close() error {
	m.mu.Lock()
	m.cancel()
	m.mu.Unlock()
	err := m.options.Listener.Close()
	for _, c := range m.liveConns() {
		c.close(ErrClosed)
	}
	m.workers.Wait()
	if errors.Is(err, net.ErrClosed) {
		return nil
	}
	return err
}

// Name returns this node's name.
func (m *Mesh) Name() string { return m.options.Name }

// Addr returns the address on which the mesh listens.
func (m *Mesh) Addr() net.Addr { return m.options.Listener.Addr() }

// SetCluster gives the node its cluster's identity, and parts from peers of another.
func (m *Mesh) SetCluster(id string) {
	if *m.cluster.Swap(&id) == id {
		return
	}
	for _, c := range m.liveConns() {
		m.tellCluster(c)
	}
}

func (m *Mesh) tellCluster(c *conn) {
	err := m.checkCluster(c.remoteCluster())
	if err == nil {
		_, err = c.send(frame{kind: kindCluster}, ordinary, nil, []byte(*m.cluster.Load()))
	}
	if err != nil {
		c.close(err)
	}
}

// SetPeer makes the mesh keep connected to a node, or changes that node's address.
func (m *Mesh) SetPeer(name, addr string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if name == m.options.Name || m.ctx.Err() != nil {
		return
	}
	if l := m.link(name); l != nil {
		l.setAddr(addr)
		return
	}
	ctx, cancel := context.WithCancel(m.ctx)
	l := &link{mesh: m, name: name, addr: addr, cancel: cancel, hurry: wake.NewSignal(), done: make(chan struct{})}
	links := maps.Clone(*m.links.Load())
	links[name] = l
	m.options.Budget.Sockets().SetPeers(len(links))
	m.links.Store(&links)
	m.workers.Go(func() { l.run(ctx) })
}

// SetFallback gives a peer a second address, which is tried when its first fails.
func (m *Mesh) SetFallback(name, addr string) {
	if l := m.link(name); l != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.fallback = addr
	}
}

// RemovePeer disconnects from a node and stops dialling it. A watcher must not call it.
func (m *Mesh) RemovePeer(name string) {
	m.mu.Lock()
	links := maps.Clone(*m.links.Load())
	l := links[name]
	delete(links, name)
	m.options.Budget.Sockets().SetPeers(len(links))
	m.links.Store(&links)
	m.mu.Unlock()
	if l != nil {
		l.cancel()
		<-l.done
	}
}

// Peer describes one peer. An unknown one is not connected.
func (m *Mesh) Peer(name string) Info {
	if l := m.link(name); l != nil {
		return l.info()
	}
	return Info{Name: name}
}

// Peers describes every peer, in order of name.
func (m *Mesh) Peers() []Info {
	var peers []Info
	for _, l := range *m.links.Load() {
		peers = append(peers, l.info())
	}
	slices.SortFunc(peers, func(a, b Info) int { return strings.Compare(a.Name, b.Name) })
	return peers
}

// Watch calls changed each time a peer's connection is lost or made, in order
// and never concurrently. It must not block.
func (m *Mesh) Watch(changed func(name string, connected bool)) (stop func()) {
	m.watchers.Store(&changed, nil)
	return func() { m.watchers.Delete(&changed) }
}

// WaitConnected returns once the peer is connected.
func (m *Mesh) WaitConnected(ctx context.Context, name string) error {
	up := wake.NewSignal()
	defer m.Watch(func(peer string, connected bool) {
		if peer == name && connected {
			up.Raise()
		}
	})()
	if name == m.options.Name || m.Peer(name).Connected {
		return nil
	}
	select {
	case <-up:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-m.ctx.Done():
		return ErrClosed
	}
}

func (m *Mesh) report(name string, connected bool) {
	m.reporting.Lock()
	defer m.reporting.Unlock()
	for watcher := range m.watchers.Range {
		(*watcher.(*func(string, bool)))(name, connected)
	}
}

func (m *Mesh) link(name string) *link { return (*m.links.Load())[name] }

// start runs an authenticated connection, or closes it if the mesh is closed.
func (m *Mesh) start(c *conn) error {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.ctx.Err() != nil {
		c.close(ErrClosed)
		close(c.finished)
		return ErrClosed
	}
	m.conns[c] = struct{}{}
	if *m.cluster.Load() != m.options.Cluster {
		m.tellCluster(c) // It may have changed during the handshake.
	}
	if err := m.checkLevel(c.remote); err != nil {
		c.close(err) // So may the level.
	}
	m.workers.Go(func() {
		c.run()
		m.mu.Lock()
		defer m.mu.Unlock()
		delete(m.conns, c)
		if key := (inboundKey{c.remote.name, c.class}); m.inbound[key] == c {
			delete(m.inbound, key)
		}
	})
	return nil
}

func (m *Mesh) replaceInbound(c *conn) (old *conn) {
	m.mu.Lock()
	defer m.mu.Unlock()
	key := inboundKey{c.remote.name, c.class}
	old, m.inbound[key] = m.inbound[key], c
	return old
}

func (m *Mesh) liveConns() []*conn {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Collect(maps.Keys(m.conns))
}

func (m *Mesh) tickLoop() {
	for clock.Sleep(m.ctx, clock.UntilBeat(tickInterval)) {
		for _, c := range m.liveConns() {
			c.tick()
		}
	}
}

// warn logs a failure that recurs with every retry, but not every time.
func (m *Mesh) warn(message string, reason error, args ...any) {
	key := message
	if errors.As(reason, new(refusal)) {
		key += reason.Error()
	}
	m.mu.Lock()
	maps.DeleteFunc(m.warned, func(_ string, at time.Time) bool { return time.Since(at) > warnInterval })
	_, repeated := m.warned[key]
	quiet := repeated || len(m.warned) >= maxWarnings
	if !quiet {
		m.warned[key] = time.Now()
	}
	m.mu.Unlock()
	if !quiet {
		m.log.Warn(message, append(args, "reason", reason)...)
	}
}
