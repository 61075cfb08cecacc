package admin

import (
	"context"

	"github.com/warrenmq/warren/amqp"
)

// Streams is what only the stream protocol has.
type Streams interface {
	// StreamClients heeds the query's Scope, Name and User.
	StreamClients(ctx context.Context, query ClientQuery) []StreamClient
	// DeclareSuperStream accepts one that exists with the same partitions.
	DeclareSuperStream(ctx context.Context, by Actor, spec SuperStreamSpec) error
	DeleteSuperStream(ctx context.Context, by Actor, ref Ref) error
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
