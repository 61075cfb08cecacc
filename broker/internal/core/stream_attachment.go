package core

import (
	"context"
	"slices"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

// AttachOptions describe a reader of a stream. The callbacks must not block, and
// may be called before Attach returns.
type AttachOptions struct {
	// Election, unless empty, names the readers of which only one is active at a time.
	Election string
	// SuperStream is the one that the stream is a partition of, if any. Its
	// partitions are spread over the readers of an election.
	SuperStream string
	// OnActive says that the reader is elected, or that it must stop and then Yield.
	OnActive func(active bool)
	// OnLost says that the stream is deleted or out of reach.
	OnLost func()
}

// Attachment is a reader as its stream's shard knows it: a consumer that gets no
// deliveries, which is how it is counted, elected, and told of the stream's end.
// The chunks come from a replica instead. It is safe for concurrent use.
type Attachment struct {
	core     *Core
	stream   *topology.Queue
	consumer *shard.Consumer
}

// Attach adds a reader to a stream that Stream has returned for Read. It does not wait for the shard.
func (s *Session) Attach(stream *topology.Queue, o AttachOptions) *Attachment {
	candidacy := wire.Candidacy{Name: o.Election}
	if o.Election != "" && o.SuperStream != "" {
		partitions, _ := s.Partitions(o.SuperStream) // Without them, the stream counts as the first.
		candidacy.Partition = uint32(max(0, slices.Index(partitions, stream.Name)))
	}
	consumer := s.core.Link(stream).NewConsumer(endReceiver(o.OnLost))
	consumer.OnActive = o.OnActive
	consumer.Consume(Ref(stream), &wire.Subscription{NoAck: true, Candidacy: candidacy}, func(reply wire.Reply, err error) {
		if err != nil || reply.Status != wire.OK {
			o.OnLost()
		}
	})
	return &Attachment{core: s.core, stream: stream, consumer: consumer}
}

// endReceiver is a shard.Receiver that is sent nothing but its end.
type endReceiver func()

func (endReceiver) Deliver(*wire.Event) {}
func (endReceiver) Flush()              {}
func (f endReceiver) Ended(shard.End)   { f() }

// Seek returns the offset at which to start. It goes through the shard's log, so
// it counts all that has been confirmed.
func (a *Attachment) Seek(ctx context.Context, start wire.Start) (uint64, error) {
	reply, err := a.core.askStream(ctx, a.stream, func(b *wire.Batch, id wire.RequestID) { b.Seek(id, a.stream.ID, start) })
	return reply.Count, err
}

// Open returns a reader of the stream's chunks, from an offset that Seek gave.
func (a *Attachment) Open(offset uint64) *streams.Reader {
	return a.core.streams.Open(a.stream, offset)
}

// LastChunk asks for the first offset of the newest committed chunk, and does not
// wait. Done is given 0 if there is no answer, and must not block.
func (a *Attachment) LastChunk(done func(offset uint64)) {
	describe := func(b *wire.Batch, id wire.RequestID) { b.DescribeStream(id, a.stream.ID) }
	a.consumer.Link().Request(Ref(a.stream), describe, func(reply wire.Reply, _ error) {
		info, _ := wire.ParseStreamInfo(reply.Data)
		done(info.LastChunk)
	})
}

// Yield lets the next reader of the election begin, once this one has stopped.
func (a *Attachment) Yield() {
	a.consumer.Link().Request(shard.Queue{}, func(b *wire.Batch, _ wire.RequestID) { b.Yield(a.consumer.ID()) }, nil)
}

// Close takes the reader off the stream. It neither blocks nor runs a callback.
func (a *Attachment) Close() {
	a.consumer.Close(0, wire.Requeue, nil)
	a.consumer.Link().Flush()
}
