package peer

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/wake"
)

// refusal is a handshake that failed for a reason which retrying will not mend.
type refusal struct{ error }

func (r refusal) Unwrap() error { return r.error }

// dial opens and starts a connection. The dialler resolves the address anew each time.
func (m *Mesh) dial(ctx context.Context, name, addr string, class Class, heard *atomic.Int64) (*conn, error) {
	ctx, cancel := context.WithTimeout(ctx, handshakeTimeout)
	defer cancel()
	raw, err := m.options.Dial(ctx, name, addr)
	if err != nil {
		return nil, err
	}
	c, err := m.handshake(ctx, raw, &hello{class: class, dialled: name})
	if err != nil {
		return nil, err
	}
	c.heard = heard
	heard.Store(time.Now().UnixNano())
	if err := m.start(c); err != nil {
		return nil, err
	}
	return c, nil
}

// handshake authenticates raw, or closes it. Only the dialler passes its opening.
func (m *Mesh) handshake(ctx context.Context, raw net.Conn, opening *hello) (*conn, error) {
	c := &conn{
		mesh: m, socket: newSocket(raw), heard: new(atomic.Int64),
		finished: make(chan struct{}), wake: wake.NewSignal(), calls: map[uint64]func([]byte, error){},
	}
	stop := context.AfterFunc(ctx, func() { _ = raw.Close() })
	err := m.greet(c, opening)
	if !stop() {
		err = ctx.Err()
	}
	if err != nil {
		_ = raw.Close()
		// The TLS alert, whose type is not exported, is all that the refused side learns.
		if strings.Contains(err.Error(), "tls: bad certificate") || errors.Is(err, errWrongSecret) {
			err = refusal{errWrongSecret}
		}
		return nil, err
	}
	if c.class == Data || c.class == Bulk {
		c.socket.enlarge()
	}
	c.cluster, c.memory.Pool = c.remote.cluster, m.options.Budget.Pool(budget.Log)
	c.ctx, c.cancel = context.WithCancelCause(m.ctx)
	return c, nil
}

// greet exchanges hellos. The accepting side answers even one that it refuses,
// so that both sides can log the reason.
func (m *Mesh) greet(c *conn, opening *hello) error {
	var own hello
	if opening != nil {
		own, c.tls = *opening, tls.Client(c.socket, m.tls)
	} else {
		c.tls = tls.Server(c.socket, m.tls)
	}
	own.name, own.cluster, own.advertise = m.options.Name, *m.cluster.Load(), m.options.Advertise
	own.level = cmp.Or(m.options.Level, feature.Newest)
	if opening != nil {
		if err := writeHello(c.tls, own); err != nil {
			return err
		}
	}
	frames := frameReader{from: c.tls}
	f, err := frames.next(maxHelloBytes)
	if err != nil {
		return err
	}
	var objection error
	if c.remote, objection = decodeHello(f); objection == nil {
		if objection = m.checkLevel(c.remote); objection != nil {
			// Every release answers a newer version by telling its operator to upgrade.
			own.version = m.required.Load()
		}
	}
	if opening == nil {
		if err := writeHello(c.tls, own); err != nil {
			return err
		}
	}
	if objection != nil {
		return refusal{objection}
	}
	c.class = c.remote.class
	if opening != nil {
		c.class = own.class
	}
	if err := m.checkCluster(c.remote.cluster); err != nil {
		return refusal{err}
	}
	if own.dialled != "" && own.dialled != c.remote.name {
		return refusal{fmt.Errorf("the node at that address is %q", c.remote.name)}
	}
	if c.remote.dialled != "" && c.remote.dialled != own.name {
		return refusal{fmt.Errorf("node %q is looking for %q, and this is %q", c.remote.name, c.remote.dialled, own.name)}
	}
	return nil
}

func writeHello(w io.Writer, h hello) error {
	payload := h.encode()
	_, err := w.Write(append(appendHeader(nil, frame{kind: kindHello}, len(payload)), payload...))
	return err
}

func (m *Mesh) checkCluster(theirs string) error {
	if ours := *m.cluster.Load(); ours != "" && theirs != "" && ours != theirs {
		return otherCluster(ours, theirs)
	}
	return nil
}

func (m *Mesh) acceptLoop() {
	limit := m.options.Budget.Sockets().Descriptors().Handshakes
	for {
		raw, err := m.options.Listener.Accept()
		if err != nil {
			if m.ctx.Err() != nil || errors.Is(err, net.ErrClosed) {
				return
			}
			m.warn("cannot accept a peer connection", err)
			clock.Sleep(m.ctx, maxRedialDelay)
			continue
		}
		if oldest := m.pending.add(raw, limit); oldest != nil {
			_ = oldest.Close()
			m.warn("refused a peer connection", fmt.Errorf("%d handshakes are in progress", limit))
		}
		m.workers.Go(func() { m.accept(raw) })
	}
}

func (m *Mesh) accept(raw net.Conn) {
	ctx, cancel := context.WithTimeout(m.ctx, handshakeTimeout)
	defer cancel()
	c, err := m.handshake(ctx, raw, nil)
	m.pending.remove(raw)
	if err != nil {
		if errors.As(err, new(refusal)) {
			m.warn("refused a peer connection", err, "from", raw.RemoteAddr().String())
		}
		return
	}
	if l := m.link(c.remote.name); l != nil {
		c.heard = &l.heard
		l.dialledUs(c.remote.advertise)
	}
	// Order holds across a reconnection only if the old connection is done first.
	if old := m.replaceInbound(c); old != nil {
		old.close(ErrLost)
		<-old.finished
	}
	_ = m.start(c) // It closes the connection if it fails.
}
