package transfer

import (
	"context"
	"errors"
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/broker/internal/browse"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
)

const noMessage = queue.MessageID(math.MaxInt64)

// batch is messages that are held at their source. The link fills it, until the take is answered.
type batch struct {
	targets map[queue.MessageID]*topology.Queue
	held    []held
}

type held struct {
	delivery uint64
	message  queue.Message
	target   *topology.Queue
	// problem is empty once the target has the message.
	problem string
}

// Deliver implements shard.Receiver.
func (b *batch) Deliver(e *queue.Event) {
	m := e.Message
	m.Exchange, m.RoutingKey = slices.Clone(m.Exchange), slices.Clone(m.RoutingKey)
	m.Properties, m.Body = slices.Clone(m.Properties), slices.Clone(m.Body)
	b.held = append(b.held, held{delivery: e.Delivery, message: m, target: b.targets[e.ID]})
}

// Flush implements shard.Receiver.
func (*batch) Flush() {}

// Ended implements shard.Receiver. What was held is then back in its queue, or gone with it.
func (*batch) Ended(shard.End) {}

// await runs a request that reports to a callback, and waits for it.
func await(ctx context.Context, request func(shard.Done)) (queue.Reply, error) {
	type answer struct {
		reply queue.Reply
		err   error
	}
	answered := make(chan answer, 1)
	request(func(reply queue.Reply, err error) { answered <- answer{reply, err} })
	select {
	case a := <-answered:
		return a.reply, a.err
	case <-ctx.Done():
		return queue.Reply{}, context.Cause(ctx)
	}
}

// carry takes messages, publishes them, and acks those that arrived. The others go back
// as they were.
func (j *job) carry(ctx context.Context, ids []queue.MessageID, targets map[queue.MessageID]*topology.Queue) error {
	if len(ids) == 0 {
		return nil
	}
	b, link := &batch{targets: targets}, j.core.Link(j.Source)
	consumer := link.NewConsumer(b)
	reply, err := await(ctx, func(done shard.Done) { consumer.Take(core.Ref(j.Source), ids, done) })
	if err == nil && reply.Status != queue.OK && reply.Status != queue.Empty {
		err = errors.New("it was deleted")
	}
	if err == nil {
		err = j.publish(ctx, b.held)
	}
	if err != nil {
		consumer.Close(0, queue.Untouched, nil)
		link.Flush()
		return fmt.Errorf("%s: %w", j.Source, err)
	}
	j.skip(reasonNotReady, int64(len(ids)-len(b.held)))
	var moved int64
	for _, h := range b.held {
		if h.problem == "" {
			consumer.Settle(h.delivery, h.delivery, queue.Ack)
			moved++
		} else {
			j.skip(h.problem, 1)
		}
	}
	consumer.Close(0, queue.Untouched, nil)
	// A classic queue does not fsync for an ack, but does for a removal, even of nothing.
	_, err = link.Call(ctx, core.Ref(j.Source), func(b *queue.Batch, r queue.RequestID) { b.Remove(r, j.Source.ID, noMessage) })
	if j.moved(moved); err != nil {
		return fmt.Errorf("the last %d messages may also still be in %s: %w", moved, j.Source, err)
	}
	return nil
}

// publish sends each message to its target alone, and notes the problem of each that did not arrive.
func (j *job) publish(ctx context.Context, messages []held) error {
	runs := make(chan shard.Run, len(messages))
	publisher := &shard.Publisher{Confirm: func(answered []shard.Run) {
		for _, run := range answered {
			runs <- run
		}
	}}
	gone := map[*topology.Queue]string{}
	for i := range messages {
		h := &messages[i]
		j.prepare(&h.message, h.target)
		link := j.core.Link(h.target)
		if gone[h.target] = ""; link.Publish(publisher, uint64(i+1), []shard.Queue{core.Ref(h.target)}, &h.message) {
			if err := link.Wait(ctx, publisher); err != nil {
				return context.Cause(ctx)
			}
		}
	}
	// A shard confirms a publish to a deleted queue, so each target must be seen to outlive its own.
	for target := range gone {
		reply, err := j.core.Link(target).Call(ctx, core.Ref(target), func(b *queue.Batch, r queue.RequestID) { b.Inspect(r, target.ID, false) })
		if err != nil {
			gone[target] = reasonUnreachable(target)
		} else if reply.Status != queue.OK {
			gone[target] = reasonMissing(target.Name)
		}
	}
	for left := len(messages); left > 0; {
		select {
		case run := <-runs:
			for i := run.First - 1; i < run.Last; i, left = i+1, left-1 {
				messages[i].problem = problemOf(run, messages[i].target, gone[messages[i].target])
			}
		case <-ctx.Done():
			return context.Cause(ctx)
		}
	}
	return nil
}

func problemOf(run shard.Run, target *topology.Queue, gone string) string {
	switch {
	case gone != "" || run.OK:
		return gone
	case run.Refused:
		return fmt.Sprintf("queue '%s' is full", target.Name)
	}
	return reasonUnreachable(target)
}

func reasonUnreachable(target *topology.Queue) string {
	return fmt.Sprintf("queue '%s' did not confirm, and may have a copy", target.Name)
}

// prepare lets a message start afresh in its target.
func (j *job) prepare(m *queue.Message, target *topology.Queue) {
	m.MarkMoved()
	// Its consumer may go by the exchange and key that it was first sent with.
	if death := browse.LastDeath(m); j.Destination == "" && death.Addressed {
		m.Exchange, m.RoutingKey, m.SoleKey = []byte(death.Exchange), []byte(death.RoutingKey), false
	}
	// An operator broke the cycle, so the queues before must not be closed to it for ever.
	if slices.ContainsFunc(m.CycleQueues(), func(name string) bool { return name != target.Name }) {
		m.DeadLettered = false
	}
}
