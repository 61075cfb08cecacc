package shard

import (
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// Publish is a message for some of a shard's queues.
type Publish struct {
	Queues  []Queue
	Message *message.Message
}

// Ack is a delivery to be acknowledged.
type Ack struct {
	Consumer *Consumer
	Delivery uint64
}

// PublishAndAck buffers publishes, tagged from 1 on, and acks that take effect only if no queue
// refuses any of them. They should be few, since they go into one batch. If the link is crowded or
// the shard is too old for that, it buffers nothing and reports false.
func (l *Link) PublishAndAck(p *Publisher, publishes []Publish, acks []Ack) bool {
	l.mu.Lock()
	defer l.unlock()
	e := &l.epoch
	if e.commands().Level < feature.Safekeeping || len(e.pacer.waiting) > 0 || !l.window.hasRoom(e.batches.open) {
		return false
	}
	for i, publish := range publishes {
		l.publish(p, uint64(i+1), publish.Queues, publish.Message)
	}
	var settles wire.Batch
	for _, ack := range acks {
		settles.Settle(ack.Consumer.id, ack.Delivery, ack.Delivery, wire.Ack)
	}
	e.commands().UnlessRefused(len(publishes), &settles)
	return true
}
