package core

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// mostPolls is how many queues a subscriber can poll in turn and still be read ahead for.
	mostPolls = 8
	// mostPolledBytes bounds what waits for one of them.
	mostPolledBytes = 1 << 20
	// fruitlessPause is how many gets pass after an attempt to read ahead has hardly been of use.
	fruitlessPause = 8 * trialSteps
)

// poll is a subscriber's run of gets on one queue. Once it has shown itself quick, a consumer
// fetches messages ahead of it. The subscribers' lock guards it.
type poll struct {
	queue wire.ID
	noAck bool
	trial trial
	pause int // How many gets to let pass before the next trial.

	consumer *Consumer // Nil while nothing is read ahead.
	// last is the number that the delivery of the queue's last message would have.
	last             uint64
	answered, asking bool // Whether the shard has answered the first request, and whether one is open.
	changed          wake.Signal
}

// Poll is Get for a client that may ask again and again. The message can go to the sink of an
// earlier call, so all of the subscriber's sinks must be alike. The caller flushes afterwards,
// and writes to its client.
func (s *Subscriber) Poll(ctx context.Context, name string, noAck bool, sink Sink) (got bool, err error) {
	q, err := s.session.Queue(name, Read)
	if err != nil {
		return false, err
	}
	p := s.pollOf(q, noAck, sink)
	for {
		served, coming := s.servePolled(q.ID, noAck)
		if served {
			return true, nil
		} else if !coming {
			break
		}
		select {
		case <-p.changed:
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	got, err = s.Get(ctx, name, noAck, sink)
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.trial.served(s.session.core.clock.Elapsed()); !got {
		p.trial = trial{}
	}
	return got, err
}

// ReadsAhead reports whether PollNow may have anything.
func (s *Subscriber) ReadsAhead() bool { return s.anyGranted.Load() }

// PollNow is Poll if that needs no wait, and reports whether it has delivered. The sink is not told
// to Flush: the caller is about to write to its client anyway.
func (s *Subscriber) PollNow(name string, noAck bool) (got bool) {
	q, err := s.session.findQueue(cleanName(name), Read)
	if err == nil {
		got, _ = s.servePolled(q.ID, noAck)
	}
	return got
}

func (s *Subscriber) findPoll(id wire.ID) *poll {
	if i := slices.IndexFunc(s.polls, func(p *poll) bool { return p.queue == id }); i >= 0 {
		return s.polls[i]
	}
	return nil
}

// pollOf counts a get, and starts to read ahead if it is time.
func (s *Subscriber) pollOf(q *topology.Queue, noAck bool, sink Sink) *poll {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.findPoll(q.ID)
	if p == nil {
		if len(s.polls) == mostPolls {
			s.polls[0].recall()
			s.polls = slices.Delete(s.polls, 0, 1)
		}
		p = &poll{queue: q.ID, changed: wake.NewSignal()}
		s.polls = append(s.polls, p)
	}
	if p.noAck != noAck {
		p.recall()
		p.noAck, p.trial = noAck, trial{}
	}
	if core := s.session.core; p.pause > 0 {
		p.pause--
	} else if p.consumer == nil {
		if size, _ := p.trial.step(core.clock.Elapsed()); size > 0 && !s.closed && core.State().FeatureLevel() >= feature.Safekeeping {
			p.begin(s, q, size, sink)
		}
	}
	s.links.flush()
	return p
}

func (p *poll) begin(s *Subscriber, q *topology.Queue, size int, sink Sink) {
	c, request := s.newConsumer(q, ConsumerOptions{NoAck: p.noAck}, sink)
	c.poll, c.ahead = p, readAhead{consumer: c, allowed: true, unhurried: true}
	p.consumer, p.answered, p.asking = c, false, true
	c.ahead.begin(size)
	remote := c.attach(receiver{c})
	remote.OnRecall = c.ahead.recallForShard
	remote.OnRecount = func(last uint64) { p.update(c, func() { p.last = last }) }
	request.Prefetch, request.Credit = uint32(size), p.room()
	s.admitMember(c)
	remote.Poll(Ref(q), request, func(reply wire.Reply, err error) {
		p.update(c, func() {
			p.answered, p.last = true, reply.Ready
			p.fetched(reply, err)
		})
	})
}

// update runs change under the lock, unless the consumer has ended.
func (p *poll) update(c *Consumer, change func()) {
	s := c.subscriber
	defer s.session.surviveBug()
	s.mu.Lock()
	defer s.mu.Unlock()
	if p.consumer == c {
		change()
		p.changed.Raise()
		s.links.flush()
	}
}

func (p *poll) room() int64 {
	c := p.consumer
	return min(c.subscriber.outflow.windowLimit(), mostPolledBytes) - c.ahead.grant.held.Cost()
}

func (p *poll) fetched(reply wire.Reply, err error) {
	if p.asking = false; err != nil || reply.Status != wire.OK || reply.Count == 0 && p.consumer.ahead.waiting() == 0 {
		p.recall()
	}
}

// keepPolled takes a delivery. One that the client or the budget has no room for is left to an ordinary get.
func (c *Consumer) keepPolled(e *wire.Event) {
	switch {
	case c.stopped: // Its recall covers this delivery.
	case c.sink.Fits(e) && c.admit(e.Cost):
		c.ahead.intercept(e)
	default:
		c.ahead.recall()
		c.subscriber.links.flush()
	}
}

// servePolled delivers a message that was read ahead. Otherwise it reports whether one may be
// on its way, and if not, the queue is ready for an ordinary get.
func (s *Subscriber) servePolled(id wire.ID, noAck bool) (served, coming bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	p := s.findPoll(id)
	if p == nil || p.consumer == nil || p.noAck != noAck {
		return false, false
	}
	c := p.consumer
	if c.ahead.recallIfStale(); c.stopped {
		return false, false
	}
	g := c.ahead.grant
	if p.asking && (g.held.Len() == 0 || !p.answered) {
		g.ranDry = true
		return false, true
	}
	if g.held.Len() == 0 || !c.mayHoldMore() {
		p.recall()
		return false, false
	}
	e := g.next()
	g.steps++
	c.sink.Started(c, max(p.last, g.newest)-e.Delivery)
	c.deliver(e)
	p.tellShard()
	return true, false
}

// tellShard says how far the client has got, and asks for more before that is needed.
func (p *poll) tellShard() {
	c, g := p.consumer, p.consumer.ahead.grant
	room := p.room()
	if p.asking || g.held.Len() > g.size/2 || g.held.Cost() > room || p.last <= g.newest {
		c.remote.PollMore(c.sent, 0, 0, nil)
		c.link.FlushSoon()
		return
	}
	p.asking = true
	c.remote.PollMore(c.sent, uint32(g.size-g.held.Len()), room, func(reply wire.Reply, err error) {
		p.update(c, func() { p.fetched(reply, err) })
	})
	c.subscriber.links.add(c.link)
}

// recall is harmless for a poll that is nil, or has nothing. The link still has to be flushed.
func (p *poll) recall() {
	if p != nil && p.consumer != nil {
		p.consumer.ahead.recall()
	}
}

// end follows the recall of a consumer, which then only waits for what its client holds.
func (p *poll) end(c *Consumer) {
	if c.stopped = true; p.consumer != c {
		return
	}
	if p.consumer = nil; c.sent < trialSteps {
		p.pause = fruitlessPause
	}
	p.changed.Raise()
}
