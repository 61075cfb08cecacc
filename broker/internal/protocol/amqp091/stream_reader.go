package amqp091

import (
	"context"

	"github.com/warrenmq/warren/amqp/amqp10"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
)

// frameOverhead stands for the frames around a message, in a reader's byte credit.
const frameOverhead = 64

// streamReader is the feed of a consumer that reads a stream by itself. A goroutine
// of its own copies from the stream to the connection's output, so neither messages
// nor acks go through the shard's log. The shard knows of it only to count it, and to
// say when the stream is deleted.
type streamReader struct {
	cons   *consumer
	remote *shard.Consumer
	filter *format.Filter
	stop   context.CancelFunc
	room   chan struct{} // Signalled when the client settles, or the socket takes bytes.

	credit int64 // Guarded by the connection's lock.

	// These belong to the goroutine.
	event    queue.Event
	unpacker queue.Unpacker
	decoder  amqp10.Decoder
}

// readStream asks the shard where to start. The node's own replica could be behind,
// and would then take an old message for the next.
func (cons *consumer) readStream(s *queue.Subscription, start queue.Start, filter *format.Filter, done shard.Done) {
	c, stream := cons.channel.conn, core.Ref(cons.queue)
	ctx, stop := context.WithCancel(c.ctx)
	r := &streamReader{cons: cons, filter: filter, stop: stop, room: make(chan struct{}, 1), credit: s.Credit}
	r.remote, cons.feed = cons.link.NewConsumer(r), r
	seek := func(b *queue.Batch, id queue.RequestID) { b.Seek(id, stream.ID, start) }
	cons.link.Request(stream, seek, func(found queue.Reply, err error) {
		if err != nil || found.Status != queue.OK || !r.register(ctx, s, found.Count, done) {
			stop()
			done(found, err)
		}
	})
}

// register reports false if the consumer's channel has gone meanwhile.
func (r *streamReader) register(ctx context.Context, s *queue.Subscription, offset uint64, done shard.Done) bool {
	cons, c := r.cons, r.cons.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if cons.retired {
		return false
	}
	r.remote.Consume(core.Ref(cons.queue), s, func(reply queue.Reply, err error) {
		done(reply, err)
		c.mu.Lock()
		defer c.mu.Unlock()
		if cons.retired {
			r.stop()
		} else {
			c.server.running.Go(func() { r.run(ctx, offset) })
		}
	})
	return true
}

func (r *streamReader) run(ctx context.Context, offset uint64) {
	c := r.cons.channel.conn
	defer c.survivePanic()
	reader := c.server.streams.Open(r.cons.queue, offset)
	defer reader.Close()
	for {
		chunks, err := reader.Read(ctx)
		if err != nil {
			return // If the stream was deleted, the shard ends the consumer.
		}
		for i := range chunks {
			if err := r.deliverChunk(ctx, &chunks[i], offset); err != nil {
				if ctx.Err() == nil {
					c.abort(asProtocolError(err))
				}
				return
			}
		}
		r.event.Message = queue.Message{} // Lets go of the chunk while the stream is quiet.
		r.cons.Flush()
	}
}

func (r *streamReader) deliverChunk(ctx context.Context, chunk *queue.Chunk, from uint64) error {
	m := &r.event.Message
	if err := m.Decode(chunk.Data); err != nil {
		return err
	}
	if m.Format != message.StreamEntries {
		if !r.filter.PicksAny(m) {
			return nil
		}
		return r.deliver(ctx, chunk.Seq)
	}
	native := *m
	for offset := max(chunk.Seq, from); offset < chunk.End(); offset++ {
		encoded, value := r.unpacker.Message(&native, chunk.Seq, offset)
		if !r.filter.Picks(value) {
			continue
		}
		*m = fromNative(&r.decoder, encoded, r.cons.queue)
		if err := r.deliver(ctx, offset); err != nil {
			return err
		}
	}
	return nil
}

// deliver sends the event's message once the consumer has room.
func (r *streamReader) deliver(ctx context.Context, offset uint64) error {
	e := &r.event
	e.Delivery++
	e.ID, e.Cost = queue.MessageID(offset), int64(len(e.Message.Properties)+len(e.Message.Body)+frameOverhead)
	for !r.tryDeliver() {
		select {
		case <-r.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (r *streamReader) tryDeliver() bool {
	cons, c := r.cons, r.cons.channel.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if cons.stopped || r.credit <= 0 || cons.unsettled >= int(cons.prefetch) {
		c.out.wake()
		return false
	}
	r.credit -= r.event.Cost
	cons.deliver(&r.event)
	return true
}

func (r *streamReader) signalRoom() {
	select {
	case r.room <- struct{}{}:
	default:
	}
}

// Settle implements feed. Whatever the outcome, it only makes room.
func (r *streamReader) Settle(uint64, uint64, queue.Outcome) { r.signalRoom() }

// Credit implements feed.
func (r *streamReader) Credit(bytes int64) {
	r.credit += bytes
	r.signalRoom()
}

// Cancel implements feed.
func (r *streamReader) Cancel(done shard.Done) {
	r.stop()
	r.remote.Cancel(done)
}

// Close implements feed.
func (r *streamReader) Close(_ uint64, outcome queue.Outcome, done shard.Done) {
	r.stop()
	r.remote.Close(0, outcome, done)
}

// Forget implements feed.
func (r *streamReader) Forget() { r.remote.Forget() }

// Deliver implements shard.Receiver. The shard sends a plain reader nothing.
func (r *streamReader) Deliver(*queue.Event) {}

// Flush implements shard.Receiver.
func (r *streamReader) Flush() {}

// Ended implements shard.Receiver.
func (r *streamReader) Ended(end shard.End) {
	r.stop()
	r.cons.Ended(end)
}
