package admin

import (
	"context"
	"errors"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/wire"
)

// Messages acts on the messages themselves.
type Messages interface {
	// Publish returns once the message is confirmed.
	Publish(ctx context.Context, by Actor, exchange Ref, key string, properties amqp.Properties, body []byte) (routed bool, err error)
	// Get takes messages from the head of a queue, and settles them with outcome.
	// It stops short of count once the bodies add up to maxBytes.
	Get(ctx context.Context, by Actor, queue Ref, count, maxBytes int, outcome wire.Outcome) ([]Message, error)
	// Browse changes nothing.
	Browse(ctx context.Context, by Actor, queue Ref, query BrowseQuery) (BrowsePage, error)
	// RemoveMessage returns ErrHeld for a message that a consumer has.
	RemoveMessage(ctx context.Context, by Actor, queue Ref, id wire.MessageID) error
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

// ErrHeld says that a message is with a consumer.
var ErrHeld = errors.New("a consumer holds the message")

// BrowseQuery picks a page of a queue's messages. Nodes send it to each other as
// JSON, so its fields keep their names.
type BrowseQuery struct {
	States wire.State
	// Group, unless empty, is the one group of a stream whose parked messages are wanted.
	Group string
	From  wire.MessageID
	// Start, unless nil, stands in for From on a stream.
	Start *wire.Start `json:"-"`
	Limit int
	// Contains is looked for in the body, the routing key and the properties.
	Contains []byte
	// Truncate bounds the bytes returned of each body.
	Truncate int
}

// BrowsePage answers a BrowseQuery. If More is set, a query from Next goes on.
type BrowsePage struct {
	Items   []Browsed
	Next    wire.MessageID
	More    bool
	Scanned int
	Stream  bool
}

// Browsed is a message where it lies. Times are Unix milliseconds.
type Browsed struct {
	Message
	ID    wire.MessageID
	State wire.State
	// ParkedFor says why a queue has parked it.
	ParkedFor    string
	Arrived, Due int64
	// Size is that of the whole body.
	Size int
}
