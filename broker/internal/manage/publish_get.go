package manage

import (
	"bytes"
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

// getTime ends a long get early, with the messages that it has.
const getTime = 10 * time.Second

func (svc *messageService) Publish(ctx context.Context, by admin.Actor, exchange admin.Ref, key string, properties amqp.Properties, body []byte) (bool, error) {
	if _, err := findExchange(svc.core, exchange); err != nil {
		return false, err
	}
	if err := checkAlarms(svc.alarms); err != nil {
		return false, err
	}
	if err := svc.cluster.AwaitCurrent(ctx); err != nil {
		return false, failure(err)
	}
	session, err := sessionOf(svc.core, by, exchange.VHost)
	if err != nil {
		return false, err
	}
	return session.Publish(ctx, exchange.Name, key, properties, body)
}

// Get holds every message until it has the last,
// and gives them all back untouched if it fails.
func (svc *messageService) Get(ctx context.Context, by admin.Actor, ref admin.Ref, request admin.GetRequest) ([]admin.Message, error) {
	q, err := readableQueue(svc.core, by, ref)
	switch {
	case err != nil:
		return nil, err
	case q.Type == topology.Stream:
		return nil, refusal.Errorf(refusal.Invalid, "basic.get not supported by stream queues %s", q)
	case q.Type == topology.Quorum && q.Config().SingleActive:
		return nil, refusal.Errorf(refusal.Locked, "%s has a single active consumer, so nobody else may get from it", q)
	}
	link := svc.core.Link(q)
	var gets []*get
	var messages []admin.Message
	for began, size := time.Now(), 0; len(messages) < request.Count && size < request.MaxBytes && time.Since(began) < getTime; {
		g := startGet(link, q)
		gets = append(gets, g)
		if err = g.wait(ctx, q); err != nil || g.delivery == 0 {
			break
		}
		messages, size = append(messages, g.message), size+len(g.message.Body)+len(g.message.Properties.Raw())
	}
	if err != nil {
		for _, g := range gets {
			g.consumer.Close(0, queue.Untouched, nil)
		}
		link.Flush()
		return nil, err
	}
	settle(ctx, link, gets, outcomeOf(request))
	return messages, nil
}

func outcomeOf(request admin.GetRequest) queue.Outcome {
	switch {
	case request.Requeue && request.Reject:
		return queue.RequeueFailed
	case request.Requeue:
		return queue.Requeue
	case request.Reject:
		return queue.Discard
	}
	return queue.Ack
}

// settle waits so that the next request sees the result. If it fails, the
// messages are delivered again; the caller must be given them either way.
func settle(ctx context.Context, link *shard.Link, gets []*get, outcome queue.Outcome) {
	if len(gets) == 0 {
		return
	}
	settled := make(chan struct{}, len(gets))
	closings := make([]shard.Closing, len(gets))
	for i, g := range gets {
		closings[i] = shard.Closing{Consumer: g.consumer, Seen: g.delivery, Outcome: outcome, Done: func(queue.Reply, error) { settled <- struct{}{} }}
	}
	link.Close(closings)
	link.Flush()
	for range gets {
		select {
		case <-settled:
		case <-ctx.Done():
			return
		}
	}
}

// get is one basic.get. The link writes its fields, until done is closed.
type get struct {
	consumer *shard.Consumer
	done     chan struct{}
	reply    queue.Reply
	err      error
	delivery uint64
	message  admin.Message
}

func startGet(link *shard.Link, q *topology.Queue) *get {
	g := &get{done: make(chan struct{})}
	g.consumer = link.NewConsumer(g)
	g.consumer.Get(core.Ref(q), &queue.Subscription{Credit: 1}, func(reply queue.Reply, err error) {
		g.reply, g.err, g.message.Remaining = reply, err, int64(reply.Ready)
		close(g.done)
	})
	return g
}

func (g *get) wait(ctx context.Context, q *topology.Queue) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case <-g.done:
	}
	switch {
	case g.err != nil:
		return fmt.Errorf("%w: %s: %w", admin.ErrUnavailable, q, g.err)
	case g.reply.Status == queue.OK, g.reply.Status == queue.Empty:
		return nil
	case g.reply.Status == queue.InUse:
		return refusal.Errorf(refusal.Forbidden, "%s in exclusive use", q)
	}
	return admin.ErrNotFound
}

// Deliver implements shard.Receiver.
func (g *get) Deliver(e *queue.Event) {
	g.delivery = e.Delivery
	g.message = admin.Message{
		Exchange: string(e.Message.Exchange), RoutingKey: string(e.Message.RoutingKey),
		Redelivered: e.Redelivered, Body: bytes.Clone(e.Message.Body),
	}
	var edit amqp.Edit
	if e.Counted {
		edit.RemoveHeaders = []string{"x-acquired-count", "x-delivery-count"}
		for i, count := range []uint32{e.Acquired, e.Failed} {
			if count > 0 {
				edit.SetHeaders = edit.SetHeaders.With(edit.RemoveHeaders[i], amqp.Int64(int64(count)))
			}
		}
	}
	// Properties were checked when they were published.
	if p := &g.message.Properties; p.Index(e.Message.Properties) == nil {
		_ = p.Index(p.AppendEdited(nil, edit))
	}
}

// Flush implements shard.Receiver.
func (*get) Flush() {}

// Ended implements shard.Receiver. The message is then back in its queue, or gone with it.
func (*get) Ended(shard.End) {}
