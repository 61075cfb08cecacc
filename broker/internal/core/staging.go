package core

import (
	"context"
	"encoding/binary"
	"errors"
	"io"
	"slices"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/spool"
	"github.com/warrenmq/warren/queue/message"
)

const (
	// These stand for the bookkeeping of a staged publish, and of each of its queues.
	stagedOverhead      = 384
	stagedQueueOverhead = 32
	// smallTransaction is how much a session stages without asking the budget.
	smallTransaction = 16 << 10
	// A spooled publish is: length of the message u32 | index of the route u32 | mandatory u8 | message
	spooledHeadBytes = 9
)

var errTooManyRoutes = errors.New("the transaction's messages go to too many different queues")

type stagedPublish struct {
	route     Route
	message   message.Message
	mandatory bool
}

// staging is the publishes of a transaction: the older ones in the spool, if the budget has had no
// room for them, and the rest in memory.
type staging struct {
	session *Session
	answers int64 // One is due from each shard of each publish.
	bytes   int

	kept    []stagedPublish
	account budget.Account

	file        *spool.File
	routes      []Route // Of the publishes in file.
	routeIndex  map[string]int
	routeMemory budget.Account
}

// add keeps a publish, whose bytes and route are borrowed only for the call.
func (g *staging) add(route *Route, m *message.Message, mandatory bool) error {
	s := g.session
	staged := stagedPublish{Route{Replies: slices.Clone(route.Replies)}, *m, mandatory}
	for _, target := range route.Targets {
		staged.route.Targets = append(staged.route.Targets, Target{Link: target.Link, Refs: slices.Clone(target.Refs)})
	}
	size := routeSize(&staged.route) + len(m.Exchange) + len(m.RoutingKey) + len(m.Group) + len(m.Properties) + len(m.Body)
	fits := s.staged.Load()+int64(size) <= smallTransaction || s.takeUnfinished(&g.account, int64(size))
	g.bytes += size
	if err := s.stage(size); err != nil {
		return err
	}
	if fits {
		staged.message = m.Clone()
	}
	g.kept, g.answers = append(g.kept, staged), g.answers+int64(len(route.Targets))
	if fits {
		return nil
	}
	if err := g.spill(); err != nil {
		return errNoRoom(err)
	}
	return nil
}

func routeSize(r *Route) int {
	size := stagedOverhead + len(r.Replies)*stagedQueueOverhead
	for _, target := range r.Targets {
		size += len(target.Refs) * stagedQueueOverhead
	}
	return size
}

// spill moves all that is in memory to the spool. After an error, only drop may follow.
func (g *staging) spill() (err error) {
	kept := g.kept
	g.kept = nil
	defer g.account.Set(0)
	if g.file == nil {
		if g.file, err = g.session.core.spool.Create(0); err != nil {
			return err
		}
	}
	var head []byte
	for i := 0; i < len(kept) && err == nil; i++ {
		var route int
		if route, err = g.keepRoute(&kept[i].route); err != nil {
			return err
		}
		// The body ends a message's encoding, so it can be written from where it is.
		m := kept[i].message
		body := m.Body
		m.Body = nil
		head = m.Append(append(head[:0], make([]byte, spooledHeadBytes)...), feature.Newest)
		binary.LittleEndian.PutUint32(head, uint32(len(head)-spooledHeadBytes+len(body)))
		if binary.LittleEndian.PutUint32(head[4:], uint32(route)); kept[i].mandatory {
			head[8] = 1
		}
		if len(body) <= smallTransaction {
			head, body = append(head, body...), nil
		}
		if err = g.file.Append(head); err == nil && len(body) > 0 {
			err = g.file.Append(body)
		}
	}
	return err
}

// keepRoute returns the index of a route that leads to the same queues.
func (g *staging) keepRoute(r *Route) (int, error) {
	key := routeKey(r)
	if i, known := g.routeIndex[key]; known {
		return i, nil
	}
	pool := g.session.core.pool(budget.Unfinished)
	if pool.Over() && g.routeMemory.Held() > smallTransaction {
		return 0, errTooManyRoutes
	}
	g.routeMemory.Pool = pool
	g.routeMemory.Set(g.routeMemory.Held() + int64(routeSize(r)+len(key)))
	if g.routeIndex == nil {
		g.routeIndex = map[string]int{}
	}
	g.routeIndex[key], g.routes = len(g.routes), append(g.routes, *r)
	return len(g.routes) - 1, nil
}

func routeKey(r *Route) string {
	key := codec.AppendUint(nil, uint64(len(r.Replies)))
	for _, address := range r.Replies {
		key = codec.AppendBytes(key, address)
	}
	for _, target := range r.Targets {
		for _, q := range target.Refs {
			key = codec.AppendUints(key, uint64(q.ID), q.Version)
		}
	}
	return string(key)
}

// each visits the publishes in order. One from the spool is valid only during the visit.
func (g *staging) each(ctx context.Context, beforeWaiting func(), visit func(*stagedPublish) error) (err error) {
	if g.file != nil {
		for in, left := g.file.Open(), g.file.Size(); left > 0 && err == nil; {
			var head [spooledHeadBytes]byte
			if _, err := io.ReadFull(in, head[:]); err != nil {
				return errSpool(err)
			}
			size := int(binary.LittleEndian.Uint32(head[:]))
			left -= int64(spooledHeadBytes + size)
			staged := stagedPublish{route: g.routes[binary.LittleEndian.Uint32(head[4:])], mandatory: head[8] == 1}
			err = g.visitSpooled(ctx, in, size, &staged, beforeWaiting, visit)
		}
	}
	for i := 0; i < len(g.kept) && err == nil; i++ {
		err = visit(&g.kept[i])
	}
	return err
}

func (g *staging) visitSpooled(ctx context.Context, in io.Reader, size int, staged *stagedPublish, beforeWaiting func(), visit func(*stagedPublish) error) error {
	var account budget.Account
	defer account.Set(0)
	if size >= largeMessage {
		if err := g.session.reload(ctx, &account, int64(size), beforeWaiting); err != nil {
			return err
		}
	}
	buffer := g.session.core.buffers.get(size)
	defer g.session.core.buffers.put(buffer)
	_, err := io.ReadFull(in, (*buffer)[:size])
	if err == nil {
		err = staged.message.Decode((*buffer)[:size])
	}
	if err != nil {
		return errSpool(err)
	}
	return visit(staged)
}

func (g *staging) drop() {
	g.session.unstage(g.bytes)
	g.account.Set(0)
	if g.routeMemory.Set(0); g.file != nil {
		g.file.Remove()
	}
	*g = staging{session: g.session}
}
