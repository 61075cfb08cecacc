package admin

import (
	"context"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/wire"
)

// Streams manages super streams and the consumer groups of streams.
type Streams interface {
	// DeclareSuperStream accepts one that exists with the same partitions.
	DeclareSuperStream(ctx context.Context, by Actor, spec SuperStreamSpec) error
	DeleteSuperStream(ctx context.Context, by Actor, ref Ref) error

	StreamGroups(ctx context.Context, stream Ref) ([]StreamGroup, error)
	ResetStreamGroup(ctx context.Context, by Actor, stream Ref, group string, to wire.Start) error
	DeleteStreamGroup(ctx context.Context, by Actor, stream Ref, group string) error
	// SettleParked redrives, or else deletes, what a group has parked within a span of offsets.
	SettleParked(ctx context.Context, by Actor, stream Ref, group string, within wire.Span, redrive bool) (count uint64, err error)
}

// MaxPartitions bounds a super stream.
const MaxPartitions = 1000

// SuperStreamSpec declares a super stream, with a partition NAME-KEY for each key.
type SuperStreamSpec struct {
	Ref
	Keys      []string
	Arguments amqp.Table
}

// StreamClient is a connection over the stream protocol, and what it has open.
type StreamClient struct {
	Connection Connection        `json:"connection"`
	Publishers []StreamPublisher `json:"publishers"`
	Consumers  []StreamConsumer  `json:"consumers"`
}

// StreamConnectionDetails names a publisher's or a consumer's connection.
type StreamConnectionDetails struct {
	ConnectionDetails
	Node string `json:"node"`
	User string `json:"user"`
}

// StreamPublisher is a publisher of the stream protocol. It counts publishing ids.
type StreamPublisher struct {
	ID         int                     `json:"publisher_id"`
	Reference  string                  `json:"reference"`
	Queue      Ref                     `json:"queue"`
	Connection StreamConnectionDetails `json:"connection_details"`
	Published  uint64                  `json:"published"`
	Confirmed  uint64                  `json:"confirmed"`
	Errored    uint64                  `json:"errored"`
}

// StreamConsumer is a subscription of the stream protocol.
type StreamConsumer struct {
	ID         int                     `json:"subscription_id"`
	Queue      Ref                     `json:"queue"`
	Connection StreamConnectionDetails `json:"connection_details"`
	Properties map[string]string       `json:"properties"`
	Credits    int64                   `json:"credits"`
	Consumed   uint64                  `json:"consumed"`
	// Offset is the next that it will be sent, and Lag how far that is from the end.
	Offset uint64 `json:"offset"`
	Lag    uint64 `json:"offset_lag"`
	Active bool   `json:"active"`
	// Status is as for a Consumer.
	Status string `json:"activity_status"`
}

// StreamGroup is a consumer group's position in a stream.
type StreamGroup struct {
	Name string `json:"name"`
	// Offset is that of the oldest message which the group has not acknowledged.
	Offset     uint64  `json:"offset"`
	Lag        uint64  `json:"lag"`
	LagSeconds float64 `json:"lag_seconds"`
	Unacked    uint64  `json:"messages_unacknowledged"`
	Parked     uint64  `json:"messages_parked"`
	Consumers  int     `json:"consumers"`
}
