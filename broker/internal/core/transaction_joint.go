package core

import (
	"context"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue/wire"
)

// commitJointly takes one commit for a small transaction that only acks and publishes, all in one
// shard. The shard applies the acks only if it has stored every message. For any other transaction
// it does nothing, and reports false.
func (t *Transaction) commitJointly(ctx context.Context) (joint bool, err error) {
	link, publishes := t.publishes.inOneShard()
	if link == nil {
		return false, nil
	}
	acks, oldest := t.stagedAcks(link)
	if acks == nil {
		return false, nil
	}
	for i := range t.publishes.kept {
		t.publisher.recallOutranked(&t.publishes.kept[i].route, &t.publishes.kept[i].message)
	}
	source, stored := awaitedSource(t.publishes.answers)
	if !link.PublishAndAck(source, publishes, acks) {
		return false, nil
	}
	synced := oldest.sync()
	t.publisher.Flush()
	t.dropPublishes()
	if err := awaitAll(ctx, stored); err != nil {
		return true, err
	}
	t.finishAcked()
	return true, awaitAll(ctx, synced)
}

// inOneShard returns the publishes and their link, or nil unless each goes to that shard alone.
func (g *staging) inOneShard() (link *shard.Link, publishes []shard.Publish) {
	if g.file != nil || g.bytes > largeMessage {
		return nil, nil
	}
	for i := range g.kept {
		route := &g.kept[i].route
		if len(route.Targets) != 1 || len(route.Replies) > 0 || link != nil && route.Targets[0].Link != link {
			return nil, nil
		}
		link, publishes = route.Targets[0].Link, append(publishes, shard.Publish{Queues: route.Targets[0].Refs, Message: &g.kept[i].message})
	}
	return link, publishes
}

// stagedAcks returns nil unless the settles are a few acks of that link's queues.
func (t *Transaction) stagedAcks(link *shard.Link) (acks []shard.Ack, oldest oldestConsumers) {
	s := t.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.staged) > shard.Stride {
		return nil, nil
	}
	oldest = oldestConsumers{}
	for _, settle := range s.staged {
		c := settle.consumer
		if settle.outcome != wire.Ack || c.link != link || c.kind == wire.Stream || c.retired {
			return nil, nil
		}
		acks = append(acks, shard.Ack{Consumer: c.remote, Delivery: settle.number})
		oldest.add(c)
	}
	return acks, oldest
}

// finishAcked lets go of the deliveries, whose acks the shard has had already.
func (t *Transaction) finishAcked() {
	s := t.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, settle := range s.staged {
		c := settle.consumer
		if s.counts[c.kind].Acked++; !c.retired {
			c.ahead.noteJointAck()
			c.letGo()
			c.noteSettled()
		}
	}
	s.staged = nil
	s.drawOnReadAhead()
	s.shared.release()
	s.links.flush()
}
