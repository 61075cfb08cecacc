package streams

import (
	"context"
	"errors"
	"slices"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// ErrRemoved says that a stream no longer has a message, so no member of a group holds it.
var ErrRemoved = errors.New("the message was removed from its stream")

// BatchReader takes single messages out of one stream's sub-entry batches, through the node's
// cache. A message is empty if its batch is bad. It is part of the whole expanded batch, so the
// caller must let go of it before it waits for anything.
type BatchReader struct {
	service *Service
	home    shard.ID
	stream  wire.ID

	current *expandedBatch
	fetched []message.Record // Batches that came along with an earlier one.
	remote  remoteReader
}

// OpenBatches returns a reader for one goroutine at a time. It needs no closing.
func (s *Service) OpenBatches(home shard.ID, stream wire.ID) *BatchReader {
	return &BatchReader{service: s, home: home, stream: stream}
}

// Unpack returns the message at offset of a batch that the caller has. The error is that of ctx.
func (r *BatchReader) Unpack(ctx context.Context, batch message.ChunkEntry, offset uint64) ([]byte, error) {
	return r.message(ctx, message.BatchAt(batch.First, batch.Entry), offset, func() (streamentry.Entry, error) { return batch.Entry, nil })
}

// Resolve returns the message at offset of a batch that the machine has referred to. The caller
// expects to want the offsets up to through as well. An error other than ErrRemoved may pass.
func (r *BatchReader) Resolve(ctx context.Context, batch message.Batch, offset, through uint64) ([]byte, error) {
	return r.message(ctx, batch, offset, func() (streamentry.Entry, error) {
		if entry := r.takeFetched(batch.First); entry != nil {
			return entry, nil
		}
		if err := r.fetch(ctx, offset, through); err != nil {
			return nil, err
		}
		if entry := r.takeFetched(batch.First); entry != nil {
			return entry, nil
		}
		return nil, ErrRemoved
	})
}

// Rest lets go of the batches that were fetched ahead.
func (r *BatchReader) Rest() { r.fetched = nil }

func (r *BatchReader) message(ctx context.Context, batch message.Batch, offset uint64, load func() (streamentry.Entry, error)) ([]byte, error) {
	messages, cached := r.cached(batch.First)
	if !cached {
		b, expanded, err := r.service.batches.get(ctx, r.stream, batch, load)
		if err != nil {
			return nil, err
		}
		r.current, messages = b, expanded
	}
	if !r.current.read.Load() {
		r.current.read.Store(true)
	}
	index := int(offset - batch.First)
	if index == int(batch.Records)-1 {
		r.current.finished.Store(true)
	}
	if index >= len(messages) {
		return nil, nil
	}
	return messages[index], nil
}

// cached spares the cache's lock while the reader stays within one batch.
func (r *BatchReader) cached(first uint64) ([][]byte, bool) {
	if r.current != nil && r.current.key.first == first {
		if messages := r.current.messages.Load(); messages != nil {
			return *messages, true
		}
	}
	return nil, false
}

func (r *BatchReader) takeFetched(first uint64) streamentry.Entry {
	i := slices.IndexFunc(r.fetched, func(batch message.Record) bool { return batch.Seq == first })
	if i < 0 {
		return nil
	}
	entry := r.fetched[i].Data
	clear(r.fetched[:i+1])
	r.fetched = r.fetched[i+1:]
	return entry
}

// fetch asks this node's replica, and the other members if that has yet to reach the offset.
func (r *BatchReader) fetch(ctx context.Context, from, through uint64) (err error) {
	if r.fetched, err = r.service.readBatches(r.home, r.stream, from, through); !errors.Is(err, errNotHere) {
		return err
	}
	request := codec.AppendUints(nil, batchesVersion, uint64(r.home), uint64(r.stream), from, through)
	r.fetched, _, err = r.remote.askMembers(ctx, r.service, r.home, request)
	r.remote.chunks = nil
	if errors.Is(err, ErrDeleted) {
		return ErrRemoved
	}
	return err
}

// readBatches is Machine.ReadBatches on this node's replica. Its only error is errNotHere.
func (s *Service) readBatches(home shard.ID, id wire.ID, from, through uint64) (batches []message.Record, err error) {
	r, reached := s.options.Replicas.Get(home), false
	if r == nil {
		return nil, errNotHere
	}
	err = r.ViewMessages(func(m *queue.Machine) (err error) {
		batches, reached, err = m.ReadBatches(id, from, through)
		return err
	})
	if err != nil || !reached {
		return nil, errNotHere
	}
	return batches, nil
}
