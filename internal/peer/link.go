package peer

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	minRedialDelay = 10 * time.Millisecond
	maxRedialDelay = 500 * time.Millisecond
)

// connections is a full set of dialled connections to one peer.
type connections [classCount]*conn

// link keeps this node connected to one peer.
type link struct {
	mesh   *Mesh
	name   string
	cancel context.CancelFunc
	hurry  wake.Signal // Cuts the delay before the next dial short.
	done   chan struct{}
	conns  atomic.Pointer[connections] // Nil while disconnected.
	heard  atomic.Int64

	mu                         sync.Mutex
	addr, advertised, fallback string
	level                      feature.Level
	abandonDial                context.CancelFunc
}

func (l *link) info() Info {
	l.mu.Lock()
	info := Info{Name: l.name, Addr: l.addr, Level: l.level}
	l.mu.Unlock()
	if conns := l.conns.Load(); conns != nil {
		info.Connected, info.Cluster = true, conns[Control].remoteCluster()
	}
	if heard := l.heard.Load(); heard != 0 {
		info.LastHeard = time.Unix(0, heard)
	}
	return info
}

// setAddr takes effect at the next dial: working connections are kept.
func (l *link) setAddr(addr string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.addr == addr {
		return
	}
	l.addr = addr
	if l.abandonDial != nil {
		l.abandonDial()
	}
	l.hurry.Raise()
}

// dialledUs notes that the peer is up.
func (l *link) dialledUs(advertised string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.advertised = advertised
	l.hurry.Raise()
}

func (l *link) run(ctx context.Context) {
	defer close(l.done)
	delay := minRedialDelay
	for failures := 0; ctx.Err() == nil; failures++ {
		conns, addr, err := l.connect(ctx, failures)
		switch {
		case err == nil:
			l.hold(ctx, conns, addr)
			failures, delay = -1, minRedialDelay
		case errors.As(err, new(refusal)):
			l.mesh.warn("refused a peer", err, "peer", l.name, "address", addr)
			delay = maxRedialDelay
		case delay == maxRedialDelay && ctx.Err() == nil:
			l.mesh.warn("cannot reach peer "+l.name, err, "address", addr)
		}
		clock.SleepOrWake(ctx, delay, l.hurry)
		delay = min(2*delay, maxRedialDelay)
	}
}

// nextAddr takes the peer's known addresses in turn. The caller holds mu.
func (l *link) nextAddr(failures int) string {
	known := []string{l.addr}
	for _, other := range []string{l.advertised, l.fallback} {
		if other != "" && !slices.Contains(known, other) {
			known = append(known, other)
		}
	}
	return known[failures%len(known)]
}

func (l *link) connect(ctx context.Context, failures int) (conns *connections, addr string, err error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	l.mu.Lock()
	addr, l.abandonDial = l.nextAddr(failures), cancel
	l.mu.Unlock()

	conns = new(connections)
	if conns[Control], err = l.mesh.dial(ctx, l.name, addr, Control, &l.heard); err != nil {
		return nil, addr, err
	}
	var errs [classCount]error
	var dials sync.WaitGroup
	for class := Control + 1; class < classCount; class++ {
		dials.Go(func() { conns[class], errs[class] = l.mesh.dial(ctx, l.name, addr, class, &l.heard) })
	}
	dials.Wait()
	if err := cmp.Or(errs[:]...); err != nil {
		conns.close(err)
		return nil, addr, err
	}
	return conns, addr, nil
}

// hold offers the connections to senders until one of them ends.
func (l *link) hold(ctx context.Context, conns *connections, addr string) {
	l.mu.Lock()
	l.level = conns[Control].remote.level
	l.mu.Unlock()
	l.conns.Store(conns)
	l.mesh.log.Info("connected to a peer", "peer", l.name, "address", addr)
	l.mesh.report(l.name, true)

	held, end := context.WithCancelCause(ctx)
	defer end(nil)
	for _, c := range conns {
		context.AfterFunc(c.ctx, func() { end(context.Cause(c.ctx)) })
	}
	<-held.Done()

	l.conns.Store(nil)
	conns.close(ErrLost)
	if ctx.Err() == nil {
		l.mesh.log.Warn("lost the connection to a peer", "peer", l.name, "reason", context.Cause(held))
	}
	l.mesh.report(l.name, false)
}

func (conns *connections) close(cause error) {
	for _, c := range conns {
		if c != nil {
			c.close(cause)
		}
	}
}
