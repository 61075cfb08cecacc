package core

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/message"
)

// largeMessage is the size from which a message waits for the budget before it is copied. Smaller
// ones are counted by the batch.
const largeMessage = 128 << 10

// PublisherSink is how a Publisher answers its protocol.
type PublisherSink interface {
	// Confirm answers each tag once. Tags that went to different shards can overtake
	// each other. It is called from any goroutine, one call at a time, and must not block.
	Confirm(runs []Run)
	// Return hands back a mandatory message that reached no queue, before its confirm.
	Return(m *message.Message)
	// BeforeWaiting is called when a publish is about to wait. The protocol should flush
	// what it has gathered, since that may be what ends the wait.
	BeforeWaiting()
}

// Publisher is one ordered source of messages, such as a channel. Its messages reach each
// queue in order and once. It belongs to one goroutine at a time, but for Count.
type Publisher struct {
	session  *Session
	sink     PublisherSink
	source   shard.Publisher
	confirms confirmJoin
	router   *Router // Nil until the first message is routed.
	direct   Route   // Scratch space for PublishTo.
	unqueued [1]Run  // Scratch space for the confirm of a message that goes to no shard.

	published uint
	flood     *flood

	// These hold what has happened since the last Flush.
	admitted  bool // No alarm was raised, and the node was current.
	links     linkSet
	repliedTo ReplySink
	counts    clients.PublishCounts
	exchange  exchangeTally
}

// NewPublisher returns a publisher that acts as the session's principal.
func (s *Session) NewPublisher(sink PublisherSink) *Publisher {
	p := &Publisher{session: s, sink: sink, confirms: confirmJoin{session: s, sink: sink}}
	p.source.Confirm = p.confirms.answer
	return p
}

// AwaitPublishing holds a publisher while the node must take no messages, because an alarm
// is raised or its topology may be stale. It calls beforeWaiting before each wait.
func (s *Session) AwaitPublishing(ctx context.Context, beforeWaiting func()) error {
	for c := s.core; c.clients.Alarmed() || !c.cluster.Current(); {
		beforeWaiting()
		if s.connection != nil {
			if err := s.connection.OutwaitAlarm(ctx); err != nil {
				return err
			}
		} else if c.clients.Alarmed() {
			return refusal.Errorf(refusal.Unavailable, "a resource alarm is in effect")
		}
		if c.cluster.AwaitCurrent(ctx) != nil {
			return clients.Disconnect("this node cannot reach a majority of its cluster")
		}
	}
	return nil
}

// CheckSize refuses a body that is larger than the node allows.
func (s *Session) CheckSize(size uint64) error {
	if limit := s.core.settings.Protocol.MaxMessageSize; size > uint64(limit) {
		return refusal.Errorf(refusal.Invalid, "message size %d is larger than configured max size %d", size, limit)
	}
	return nil
}

// Admit is AwaitPublishing, asked once between flushes. Publish calls it, and a protocol
// calls it earlier so as not to read a large message during an alarm.
func (p *Publisher) Admit(ctx context.Context) error {
	if p.admitted {
		return nil
	}
	err := p.session.AwaitPublishing(ctx, p.sink.BeforeWaiting)
	p.admitted = err == nil
	return err
}

// Publish routes a message by its exchange and key, and sends it to its queues at the next
// Flush at the latest. It waits if they are far behind. Unless tag is 0, the sink is told the
// outcome; tags must ascend by one. The message's bytes are borrowed only for the call.
func (p *Publisher) Publish(ctx context.Context, m *message.Message, properties *amqp.Properties, mandatory bool, tag uint64) error {
	route, err := p.route(ctx, m, properties, mandatory)
	if err != nil {
		return err
	}
	if p.published++; p.published%floodStride == 0 {
		p.afterStride(ctx, route)
	}
	if tag == 0 {
		return p.send(ctx, &p.source, route, m, mandatory, 0)
	}
	p.counts.Confirmable++
	if len(route.Targets) > 1 {
		p.confirms.expect(tag, len(route.Targets))
	}
	err = p.send(ctx, &p.source, route, m, mandatory, tag)
	if len(route.Targets) == 0 {
		p.unqueued[0] = Run{First: tag, Last: tag, OK: true}
		p.confirms.answer(p.unqueued[:])
	}
	return err
}

// PublishTo sends a message straight to a queue, through no exchange, and counts nothing.
// The caller has checked the permission, and has called AwaitPublishing.
func (p *Publisher) PublishTo(ctx context.Context, q *topology.Queue, m *message.Message, tag uint64) error {
	if t := p.direct.Targets; len(t) == 0 || t[0].Queues[0] != q {
		p.direct.Targets = []Target{{q.Shard, p.session.core.Link(q), []shard.Queue{Ref(q)}, []*topology.Queue{q}}}
	}
	return p.send(ctx, &p.source, &p.direct, m, false, tag)
}

// route checks a message, completes it from its properties, and counts it.
func (p *Publisher) route(ctx context.Context, m *message.Message, properties *amqp.Properties, mandatory bool) (*Route, error) {
	if err := p.Admit(ctx); err != nil {
		return nil, err
	}
	if p.router == nil {
		p.router = p.session.NewRouter()
	}
	route, err := p.router.Route(m.Exchange, m.RoutingKey, properties)
	if err != nil {
		return nil, err
	}
	if err := p.session.describe(m, properties); err != nil {
		return nil, err
	}
	if route.HasBCC {
		hideBCC(m, properties)
	}
	destinations := route.Queues + len(route.Replies)
	p.counts.Published++
	p.counts.Routed += uint64(destinations)
	p.counts.ObserveSize(len(m.Body))
	if destinations == 0 && mandatory {
		p.counts.Returned++
	} else if destinations == 0 {
		p.counts.Dropped++
	}
	p.exchange.count(p.session, m.Exchange, destinations)
	return route, nil
}

// send adds a routed message to the batch of each target's shard. Each of them answers
// the tag to source, unless it is 0.
func (p *Publisher) send(ctx context.Context, source *shard.Publisher, route *Route, m *message.Message, mandatory bool, tag uint64) error {
	if returned := mandatory && len(route.Targets)+len(route.Replies) == 0; returned || len(route.Replies) > 0 {
		if err := p.sendUnqueued(ctx, route, m, returned); err != nil {
			return err
		}
	}
	p.recallOutranked(route, m)
	var full linkSet
	for i := range route.Targets {
		target := &route.Targets[i]
		if len(m.Body) >= largeMessage {
			if err := p.sendLarge(ctx, source, target, m, tag, &full); err != nil {
				return err
			}
			continue
		}
		p.links.add(target.Link)
		if target.Link.Publish(source, tag, target.Refs, m) {
			full.add(target.Link)
		}
	}
	for _, link := range full {
		if err := p.awaitRoom(ctx, source, link); err != nil {
			return err
		}
	}
	return nil
}

func (p *Publisher) recallOutranked(route *Route, m *message.Message) {
	if consuming := &p.session.consuming; consuming.anyGranted.Load() {
		consuming.recallBefore(route, m)
	}
}

// sendUnqueued copies a message straight to clients: as a direct reply, or back to its publisher.
func (p *Publisher) sendUnqueued(ctx context.Context, route *Route, m *message.Message, returned bool) error {
	if size := int64(len(m.Body)); size >= largeMessage {
		pool := p.session.core.pool(budget.Replies)
		if err := p.session.acquire(ctx, pool, size, p.sink.BeforeWaiting); err != nil {
			return err
		}
		defer pool.Release(size) // By then the connection counts its copy.
	}
	for _, address := range route.Replies {
		if sink := p.session.core.replies.send(p.session.vhost, address, m); sink != p.repliedTo {
			p.flushReplies()
			p.repliedTo = sink
		}
	}
	if returned {
		p.sink.Return(m)
	}
	return nil
}

func (p *Publisher) flushReplies() {
	if p.repliedTo != nil {
		p.repliedTo.Flush()
		p.repliedTo = nil
	}
}

func (p *Publisher) sendLarge(ctx context.Context, source *shard.Publisher, target *Target, m *message.Message, tag uint64, full *linkSet) error {
	pool, size := p.session.core.pool(budget.Unconfirmed), int64(len(m.Body))
	if err := p.session.acquire(ctx, pool, size, p.sink.BeforeWaiting); err != nil {
		return err
	}
	p.links.add(target.Link)
	linkFull := target.Link.Publish(source, tag, target.Refs, m)
	// The link counts its copy by now. If that fills the pool, the next large message waits
	// there, and to wait here too would only keep the original in memory.
	if pool.Release(size); linkFull && !pool.Over() {
		full.add(target.Link)
	}
	return nil
}

func (p *Publisher) awaitRoom(ctx context.Context, source *shard.Publisher, link *shard.Link) error {
	defer p.throttle()()
	return link.Wait(ctx, source)
}

// throttle comes before a wait, which operators see as flow control until done is called.
func (p *Publisher) throttle() (done func()) {
	p.sink.BeforeWaiting()
	c := p.session.connection
	if c == nil {
		return func() {}
	}
	c.Throttled.Add(1)
	return func() { c.Throttled.Add(-1) }
}

// Flush sends the shards what has been published, and makes the counts visible.
func (p *Publisher) Flush() {
	p.admitted = false
	p.flushReplies()
	p.links.flush()
	if p.counts.Published > 0 {
		p.confirms.count(&p.counts)
		p.counts = clients.PublishCounts{}
		p.exchange.flush()
	}
}

// Count adds what the publisher had done at its last Flush, and the confirms since.
func (p *Publisher) Count(counts *clients.PublishCounts) {
	p.confirms.mu.Lock()
	defer p.confirms.mu.Unlock()
	counts.Add(&p.confirms.counts)
}

// linkSet is the links that hold unflushed commands. It is rarely above one or two.
type linkSet []*shard.Link

func (s *linkSet) add(l *shard.Link) {
	if !slices.Contains(*s, l) {
		*s = append(*s, l)
	}
}

func (s *linkSet) flush() {
	for _, l := range *s {
		l.Flush()
	}
	*s = (*s)[:0]
}
