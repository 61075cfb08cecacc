package transfer

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
)

// batch is messages that are held at their source. The link fills it, until the take is answered.
type batch struct {
	targets map[queue.MessageID]*topology.Queue
	held    map[*topology.Queue][]held
	count   int
}

type held struct {
	delivery uint64
	message  queue.Message
}

// Deliver implements shard.Receiver.
func (b *batch) Deliver(e *queue.Event) {
	target := b.targets[e.ID]
	b.held[target] = append(b.held[target], held{e.Delivery, e.Message.Clone()})
	b.count++
}

// Flush implements shard.Receiver.
func (*batch) Flush() {}

// Ended implements shard.Receiver. What was held is then back in its queue, or gone with it.
func (*batch) Ended(shard.End) {}

// await runs a request that reports to a callback, and waits for it.
func await[T any](ctx context.Context, request func(done func(T))) (answer T, err error) {
	answered := make(chan T, 1)
	request(func(a T) { answered <- a })
	select {
	case answer = <-answered:
		return answer, nil
	case <-ctx.Done():
		return answer, context.Cause(ctx)
	}
}

// carry takes messages, offers them, and acks those that arrived. The others go back
// as they were.
func (j *job) carry(ctx context.Context, state queue.State, ids []queue.MessageID, targets map[queue.MessageID]*topology.Queue) error {
	if len(ids) == 0 {
		return nil
	}
	b, link := &batch{targets: targets, held: map[*topology.Queue][]held{}}, j.core.Link(j.Source)
	consumer := link.NewConsumer(b)
	var moved int64
	err := j.take(ctx, consumer, state, ids)
	if err == nil {
		j.skip(reasonNotReady, int64(len(ids)-b.count))
		moved, err = j.offer(ctx, consumer, state, b)
	}
	consumer.Close(0, queue.Untouched, nil)
	link.Flush()
	if j.moved(moved); err != nil {
		return fmt.Errorf("%s: %w", j.Source, err)
	}
	failure, err := await(ctx, func(done func(error)) { consumer.Sync(j.Source.ID, done) })
	if err = errors.Join(failure, err); err != nil {
		return fmt.Errorf("the last %d messages may also still be in %s: %w", moved, j.Source, err)
	}
	return nil
}

func (j *job) take(ctx context.Context, consumer *shard.Consumer, state queue.State, ids []queue.MessageID) error {
	failure, err := await(ctx, func(done func(error)) {
		consumer.Take(core.Ref(j.Source), state, ids, func(reply queue.Reply, err error) {
			if err == nil && reply.Status != queue.OK && reply.Status != queue.Empty {
				err = errors.New("it was deleted")
			}
			done(err)
		})
	})
	return errors.Join(failure, err)
}

// offer gives each target its share of a batch, and returns how many arrived.
func (j *job) offer(ctx context.Context, consumer *shard.Consumer, state queue.State, b *batch) (moved int64, err error) {
	type answer struct {
		target *topology.Queue
		core.Receipt
	}
	answers := make(chan answer, len(b.held))
	for target, list := range b.held {
		messages := make([]*queue.Message, len(list))
		for i := range list {
			messages[i] = &list[i].message
			j.prepare(messages[i], state, target)
		}
		j.core.Offer(target, queue.NoEviction, messages, func(r core.Receipt) { answers <- answer{target, r} })
	}
	for range b.held {
		select {
		case a := <-answers:
			moved += j.settle(consumer, a.target, b.held[a.target], a.Receipt)
		case <-ctx.Done():
			return moved, context.Cause(ctx)
		}
	}
	return moved, nil
}

// settle acks what a target has taken. Once it has turned a message down it gets no later
// one, so that those that stay and those that go each keep their order.
func (j *job) settle(consumer *shard.Consumer, target *topology.Queue, list []held, r core.Receipt) (moved int64) {
	refusal := fmt.Sprintf("queue '%s' is full", target.Name)
	if r.Err != nil {
		j.closed[target.ID] = reasonSilent(target)
		j.skip(fmt.Sprintf("queue '%s' did not confirm, and may have a copy", target.Name), int64(len(list)))
		return 0
	} else if r.Gone {
		refusal = reasonMissing(target.Name)
	} else if n := len(r.Verdicts); n > 0 && r.Verdicts[n-1] == queue.NeverFits {
		refusal = fmt.Sprintf("they come after a message that is too large for queue '%s', whose groups are ordered", target.Name)
	}
	for i, h := range list {
		switch {
		case i >= len(r.Verdicts) || r.Verdicts[i] == queue.NoRoom:
			j.closed[target.ID] = refusal
			j.skip(refusal, 1)
		case r.Verdicts[i] == queue.NeverFits:
			if target.Config().MessageGroups {
				j.closed[target.ID] = refusal
			}
			j.skip(fmt.Sprintf("larger than the whole max-length-bytes of queue '%s'", target.Name), 1)
		default:
			consumer.Settle(h.delivery, h.delivery, queue.Ack)
			moved++
		}
	}
	return moved
}

func reasonSilent(target *topology.Queue) string {
	return fmt.Sprintf("queue '%s' does not answer", target.Name)
}

// refusalOf says why a target is to get no messages, or returns "". It is first asked whether it
// is there, because the source's consumers may have to wait while a batch is out.
func (j *job) refusalOf(ctx context.Context, target *topology.Queue) string {
	refusal, known := j.closed[target.ID]
	if known {
		return refusal
	}
	config := target.Config()
	if config.Overflow == queue.DropHead && config.HasLengthLimit() || j.Source.Config().MessageGroups {
		if err := j.core.Require(feature.Safekeeping, "moving ordered groups, or into a queue that evicts,"); err != nil {
			refusal = err.Error()
		}
	}
	if _, err := j.core.Link(target).Call(ctx, core.Ref(target), func(b *queue.Batch, r queue.RequestID) { b.Inspect(r, target.ID, false) }); err != nil {
		refusal = reasonSilent(target)
	}
	j.closed[target.ID] = refusal
	return refusal
}

// prepare lets a message start afresh in its target.
func (j *job) prepare(m *queue.Message, state queue.State, target *topology.Queue) {
	m.MarkMoved(state == queue.Parked)
	core.RestoreTTL(m)
	// A classic target must not forget at a restart what a quorum queue would have kept.
	m.Persistent = m.Persistent || j.Source.Type == topology.Quorum
	// Its consumer may go by the exchange and key that it was first sent with.
	if death := browse.LastDeath(m); j.Destination == "" && death.Addressed && death.Queue == target.Name {
		m.Exchange, m.RoutingKey, m.SoleKey = []byte(death.Exchange), []byte(death.RoutingKey), false
	}
	// An operator broke the cycle, so the queues before must not be closed to it for ever.
	if slices.ContainsFunc(format.CycleQueues(m), func(name string) bool { return name != target.Name }) {
		m.DeadLettered = false
	}
}
