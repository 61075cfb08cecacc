package core

import (
	"context"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

// Publish publishes one message and waits until every queue has confirmed it.
func (s *Session) Publish(ctx context.Context, exchange, key string, p amqp.Properties, body []byte) (routed bool, err error) {
	if len(key) > amqp.MaxShortString {
		return false, refusal.Errorf(refusal.Invalid, "the routing key is longer than %d bytes", amqp.MaxShortString)
	}
	if limit := s.core.settings.Protocol.MaxMessageSize; int64(len(body)) > limit {
		return false, refusal.Errorf(refusal.Invalid, "message size %d is larger than configured max size %d", len(body), limit)
	}
	if err := s.core.cluster.AwaitCurrent(ctx); err != nil {
		return false, err
	}
	m := queue.Message{Exchange: []byte(exchange), RoutingKey: []byte(key), Body: body}
	route, err := s.NewRouter().Route(m.Exchange, m.RoutingKey, &p)
	if err != nil {
		return false, err
	}
	if err := s.Describe(&m, &p); err != nil {
		return false, err
	}
	if route.HasBCC {
		HideBCC(&m, &p)
	}
	s.core.Reply(s.vhost, route.Replies, &m)
	outcomes := make(chan bool, len(route.Targets))
	publisher := &shard.Publisher{Confirm: func(runs []shard.Run) { outcomes <- runs[0].OK }}
	for _, t := range route.Targets {
		t.Link.Publish(publisher, 1, t.Refs, &m)
		t.Link.Flush()
	}
	for range route.Targets {
		select {
		case stored := <-outcomes:
			if !stored {
				return false, refusal.Errorf(refusal.Invalid, "Unable to publish message. Check queue limits.")
			}
		case <-ctx.Done():
			return false, ctx.Err()
		}
	}
	return route.Queues+len(route.Replies) > 0, nil
}

// ReplySender delivers a direct reply, at most once. It must not block.
type ReplySender func(vhost, address string, m *queue.Message)

// SendRepliesBy lets the protocol that hands out direct reply-to addresses serve them for all.
func (c *Core) SendRepliesBy(send ReplySender) { c.replySender.Store(&send) }

// Reply sends a message to the Replies of its route.
func (c *Core) Reply(vhost string, addresses []string, m *queue.Message) {
	for _, address := range addresses {
		if send := c.replySender.Load(); send != nil {
			(*send)(vhost, address, m)
		}
	}
}
