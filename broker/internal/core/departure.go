package core

import (
	"context"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// Close ends the consumers, and gives the unsettled deliveries an outcome in the order in which
// the client got them. No sink is delivered to after it has returned.
func (s *Subscriber) Close(outcome wire.Outcome) Departure {
	s.closing.Lock()
	defer s.closing.Unlock()
	d, closings := s.retireAll(outcome)
	for link, list := range closings {
		link.Close(list)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for link := range closings {
		s.links.add(link)
	}
	s.links.flush()
	return d
}

// retireAll returns what each shard has yet to be told.
func (s *Subscriber) retireAll(outcome wire.Outcome) (Departure, map[*shard.Link][]shard.Closing) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.closed, s.shared.held = true, heldBack{}
	s.cancelReplies()
	d := Departure{session: s.session, answers: make(chan *topology.Queue, 2*len(s.members))}
	crowd := len(s.members) > 1 && len(s.members)+s.unacked.live > shard.Stride
	if crowd {
		s.cancelAll(&d)
	}
	if len(s.members) > 1 || outcome == wire.Ack {
		s.settleInOrder(outcome)
	}
	s.settling.end()
	closings := map[*shard.Link][]shard.Closing{}
	// In a crowd only each queue's last close is awaited, or the link would allocate so much under
	// its lock that other clients wait. Later requests still wait for what the others leave to do.
	type place struct {
		consumer *Consumer
		index    int
	}
	last, retired := map[wire.ID]place{}, 0
	for c := range s.members {
		closing := c.closing(outcome)
		if crowd && c.remote != nil && !c.queue.Config().AutoDelete {
			last[Ref(c.queue).ID] = place{c, len(closings[c.link])}
		} else {
			closing.Done = expect(&d, c.queue)
		}
		if c.remote != nil {
			closings[c.link] = append(closings[c.link], closing)
		} else {
			c.source.Close(closing.Seen, closing.Outcome, closing.Done)
			s.links.add(c.link)
		}
		c.retire()
		if retired++; retired%shard.Stride == 0 {
			s.letOthersIn()
		}
	}
	for _, p := range last {
		closings[p.consumer.link][p.index].Done = expect(&d, p.consumer.queue)
	}
	s.unacked = unackedList{}
	return d, closings
}

// cancelAll comes first in a close that takes several batches, or what one consumer gives back
// would go to the next.
func (s *Subscriber) cancelAll(d *Departure) {
	stride, cancelled := map[*shard.Link][]shard.Cancelling{}, 0
	send := func() {
		for link, list := range stride {
			link.CancelPaced(list)
		}
		clear(stride)
	}
	defer send()
	for c := range s.members {
		if c.remote == nil || c.stopped {
			continue
		}
		cancel := shard.Cancelling{Consumer: c.remote}
		if c.queue.Config().AutoDelete { // Otherwise the answer to the close says all.
			cancel.Done = expect(d, c.queue)
		}
		stride[c.link] = append(stride[c.link], cancel)
		if cancelled++; cancelled%shard.Stride == 0 {
			send()
			s.letOthersIn()
		}
	}
}

// Departure is the end of a Subscriber's consumers, on its way to their queues.
type Departure struct {
	session  *Session
	answers  chan *topology.Queue // One for each request: its queue if that is now to be deleted.
	expected int
}

func expect(d *Departure, q *topology.Queue) shard.Done {
	d.expected++
	answers := d.answers
	return func(reply wire.Reply, _ error) { answers <- ifDeleting(q, reply) }
}

// Await returns once the queues have taken back their messages, and auto-delete ones are
// gone. Both also happen, a moment later, if nobody waits.
func (d Departure) Await(ctx context.Context) {
	for range d.expected {
		select {
		case q := <-d.answers:
			d.session.finishDeleting(ctx, q)
		case <-ctx.Done():
			return
		}
	}
}
