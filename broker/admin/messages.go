package admin

import (
	"context"

	"github.com/warrenmq/warren/amqp"
)

// Messages acts on the messages themselves.
type Messages interface {
	// Publish returns once the message is confirmed.
	Publish(ctx context.Context, by Actor, exchange Ref, key string, properties amqp.Properties, body []byte) (routed bool, err error)
	Get(ctx context.Context, by Actor, queue Ref, request GetRequest) ([]Message, error)
	Purge(ctx context.Context, by Actor, queue Ref) error
}

// GetRequest takes messages from the head of a queue.
type GetRequest struct {
	Count int
	// MaxBytes ends the taking early, once the bodies add up to it.
	MaxBytes int
	// Requeue puts the messages back afterwards. Otherwise Reject dead-letters
	// them, and without either they are acknowledged.
	Requeue, Reject bool
}

// Message is a message as a client would receive it.
type Message struct {
	Exchange, RoutingKey string
	Redelivered          bool
	// Remaining counts the messages that were ready behind this one.
	Remaining  int64
	Properties amqp.Properties
	Body       []byte
}
