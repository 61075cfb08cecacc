package core

import (
	"context"
	"errors"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// frameOverhead stands for the frames around a message, in a reader's window.
const frameOverhead = 64

// offsetReader is the source of a consumer that reads a stream by itself. A goroutine of its
// own copies from the stream to the sink, so neither messages nor acks go through the shard's
// log. The shard knows of it only to count it, and to say when the stream is deleted.
type offsetReader struct {
	consumer *Consumer
	remote   *shard.Consumer
	stop     context.CancelFunc
	room     wake.Signal // Signalled when the client settles, or the socket takes bytes.

	credit int64 // Guarded by the subscriber's lock.

	// These belong to the goroutine.
	reader      *streams.Reader
	event       wire.Event
	cursor      message.ChunkCursor
	batches     *streams.BatchReader
	refusedCost int64 // Of the message that the budget has had no room for, or 0.
	promised    bool  // Room has been set aside for it since.
}

// readByOffset asks the shard where to start. The node's own replica could be behind,
// and would then take an old message for the next.
func (c *Consumer) readByOffset(request *wire.Subscription, done shard.Done) {
	ctx, stop := context.WithCancel(c.subscriber.session.core.life)
	r := &offsetReader{consumer: c, stop: stop, room: wake.NewSignal(), credit: request.Credit}
	r.remote, c.source = c.link.NewConsumer(r), r
	seek := func(b *wire.Batch, id wire.RequestID) { b.Seek(id, c.queue.ID, c.options.Start) }
	c.link.Request(Ref(c.queue), seek, func(found wire.Reply, err error) {
		if err != nil || found.Status != wire.OK || !r.register(ctx, request, found.Count, done) {
			stop()
			done(found, err)
		}
	})
}

// register reports false if the consumer's subscriber has closed meanwhile.
func (r *offsetReader) register(ctx context.Context, request *wire.Subscription, offset uint64, done shard.Done) bool {
	c, s := r.consumer, r.consumer.subscriber
	s.mu.Lock()
	defer s.mu.Unlock()
	if c.retired {
		return false
	}
	r.remote.Consume(Ref(c.queue), request, func(reply wire.Reply, err error) {
		done(reply, err)
		s.mu.Lock()
		defer s.mu.Unlock()
		if c.retired {
			r.stop()
		} else {
			s.session.core.workers.Go(func() { r.run(ctx, offset) })
		}
	})
	return true
}

func (r *offsetReader) run(ctx context.Context, offset uint64) {
	session := r.consumer.subscriber.session
	defer session.surviveBug()
	reader := session.core.streams.Open(r.consumer.queue, offset)
	defer reader.Close()
	r.reader = reader
	reader.KeepToBudget()
	r.batches = session.core.streams.OpenBatches(shard.ID(r.consumer.queue.Shard), r.consumer.queue.ID)
	for {
		chunks, err := reader.Read(ctx)
		if err != nil {
			return // If the stream was deleted, the shard ends the consumer.
		}
		if err = r.deliverChunks(ctx, chunks, offset); errors.Is(err, errRewind) {
			offset = uint64(r.event.ID)
			err = r.rewind(ctx, offset)
		}
		if err != nil {
			if ctx.Err() == nil {
				session.fail(err)
			}
			return
		}
	}
}

func (r *offsetReader) deliverChunks(ctx context.Context, chunks []message.Record, from uint64) error {
	for i := range chunks {
		if err := r.deliverChunk(ctx, &chunks[i], from); err != nil {
			return err
		}
	}
	r.event.Message = message.Message{} // This lets go of the chunk while the stream is quiet.
	r.consumer.sink.Flush()
	// Retention may have removed the message that room was set aside for, and the filter may pick
	// no other. The session's other consumers would wait for it.
	if r.promised {
		r.promised = false
		r.consumer.subscriber.mu.Lock()
		defer r.consumer.subscriber.mu.Unlock()
		r.consumer.dropPromise()
	}
	return nil
}

func (r *offsetReader) deliverChunk(ctx context.Context, chunk *message.Record, from uint64) error {
	m, options := &r.event.Message, &r.consumer.options
	if err := m.Decode(chunk.Data); err != nil {
		return err
	}
	if m.Format != message.StreamEntries {
		if !options.Filter.PicksAny(m) {
			return nil
		}
		return r.deliver(ctx, chunk.Seq)
	}
	native := *m
	for offset := max(chunk.Seq, from); offset < chunk.End(); offset++ {
		entry, _ := r.cursor.Find(&native, chunk.Seq, offset)
		if !options.Filter.Picks(entry.Filter) {
			continue
		}
		encoded, err := r.unpack(ctx, entry, offset)
		if err != nil {
			return err
		}
		*m = message.Message{Format: message.StreamEntries, Body: encoded}
		options.Convert(m)
		if err := r.deliver(ctx, offset); err != nil {
			return err
		}
	}
	return nil
}

// unpack returns an entry's message at offset. For one of a batch it first waits for room, so that
// a client that stops reading keeps no expanded batch in memory.
func (r *offsetReader) unpack(ctx context.Context, entry message.ChunkEntry, offset uint64) ([]byte, error) {
	switch {
	case entry.Entry == nil:
		return nil, nil
	case !entry.Batch():
		return entry.Message(), nil
	case offset == entry.First:
		r.consumer.sink.Flush() // The next batch may have to wait for the cache.
	}
	r.event.Message, r.event.ID = message.Message{}, wire.MessageID(offset)
	if err := r.await(ctx, r.hasRoom); err != nil {
		return nil, err
	}
	return r.batches.Unpack(ctx, entry, offset)
}

// deliver sends the event's message once the consumer has room.
func (r *offsetReader) deliver(ctx context.Context, offset uint64) error {
	e := &r.event
	e.Delivery++
	e.ID, e.Cost = wire.MessageID(offset), int64(len(e.Message.Properties)+len(e.Message.Body)+frameOverhead)
	return r.await(ctx, r.tryDeliver)
}

// await tries something, under the subscriber's lock, whenever the consumer may have gained room.
func (r *offsetReader) await(ctx context.Context, try func() bool) error {
	for !r.locked(try) {
		if r.consumer.sink.Flush(); r.refusedCost > 0 || r.reader.Crowded() {
			return errRewind
		}
		select {
		case <-r.room:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

func (r *offsetReader) locked(try func() bool) bool {
	r.consumer.subscriber.mu.Lock()
	defer r.consumer.subscriber.mu.Unlock()
	return try()
}

func (r *offsetReader) hasRoom() bool {
	return !r.consumer.stopped && r.credit > 0 && !r.consumer.full()
}

func (r *offsetReader) tryDeliver() bool {
	if !r.hasRoom() {
		return false
	}
	if !r.consumer.admit(r.event.Cost) {
		r.refusedCost = r.event.Cost
		r.consumer.subscriber.outflow.balance()
		return false
	}
	r.credit -= r.event.Cost
	r.consumer.deliver(&r.event)
	return true
}

// Settle implements source. Whatever the outcome, it only makes room.
func (r *offsetReader) Settle(uint64, uint64, wire.Outcome) { r.room.Raise() }

// Credit implements source.
func (r *offsetReader) Credit(bytes int64) {
	r.credit += bytes
	r.room.Raise()
}

// Cancel implements source.
func (r *offsetReader) Cancel(done shard.Done) {
	r.stop()
	r.remote.Cancel(done)
}

// Close implements source.
func (r *offsetReader) Close(_ uint64, outcome wire.Outcome, done shard.Done) {
	r.stop()
	r.remote.Close(0, outcome, done)
}

// Forget implements source.
func (r *offsetReader) Forget() { r.remote.Forget() }

// Deliver implements shard.Receiver. The shard sends such a reader nothing.
func (r *offsetReader) Deliver(*wire.Event) {}

// Flush implements shard.Receiver.
func (r *offsetReader) Flush() {}

// Ended implements shard.Receiver.
func (r *offsetReader) Ended(end shard.End) {
	r.stop()
	receiver{r.consumer}.Ended(end)
}
