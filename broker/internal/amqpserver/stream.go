package amqpserver

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
)

// subscribeToStream starts a consumer of a stream. It is called with the
// connection's lock. Unless it fails, it sets cons.feed, and done is called
// later, without the lock and before the first delivery.
func (cons *consumer) subscribeToStream(s *queue.Subscription, done shard.Done) error {
	if cons.noAck {
		return amqp.Errorf(amqp.NotImplemented, "automatic acknowledgement not supported by stream %s", cons.describeQueue())
	}
	if s.Prefetch == 0 {
		return amqp.Errorf(amqp.PreconditionFailed, "consumer prefetch count is not set for stream %s", cons.describeQueue())
	}
	return cons.subscribe(s, done)
}
