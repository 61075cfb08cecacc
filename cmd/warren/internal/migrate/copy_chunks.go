package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/amqp/amqp10"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// recordBytes is where a chunk is split, as Warren splits what a publisher sends.
const recordBytes = 128 << 10

var errMalformedChunk = errors.New("the source sent a chunk whose entries are not as its header says")

// chunkCopier reads a stream over the stream protocol, and keeps its entries as they are.
type chunkCopier struct {
	*copier
	builder message.ChunkBuilder
	decoder amqp10.Decoder
	// hidden says that the source has kept offsets back, as one does that sends no tracking.
	hidden bool
	// tracked says that the source has sent tracking.
	tracked bool
	// tellsOfFilters says that a chunk's header shows whether it had filter values.
	tellsOfFilters bool
}

func (c *copier) readChunks(ctx context.Context) error {
	k := &chunkCopier{copier: c, tellsOfFilters: c.overview.olderThan43()}
	span, err := k.spanOf(ctx, c.queue.queueName)
	if err != nil {
		return err
	}
	if c.step.From > 0 {
		if same, err := k.isSameStream(ctx, span); err != nil {
			return err
		} else if !same {
			c.restart()
		}
	}
	if !span.empty {
		c.startAt(span.first)
		if err := k.readThrough(ctx, span.lastChunk); err != nil {
			return err
		}
	}
	if err := cmp.Or(c.flush(ctx), ctx.Err()); err != nil {
		return err
	}
	if k.hidden && !c.overview.isWarren() {
		c.say("Note: the source does not hand over the stored offsets of %s.", c.queue)
	}
	// It outlives the copy, so it must not keep the copier's buffers.
	m, name, through := c.migration, c.queue.queueName, c.step.Through
	c.queue.hasGrown = func(int64) (bool, error) {
		now, err := m.spanOf(ctx, name)
		return err == nil && !now.empty && (span.empty || now.lastChunk > span.lastChunk && now.lastChunk >= through), err
	}
	return nil
}

func (m *migration) spanOf(ctx context.Context, q queueName) (streamSpan, error) {
	conn, err := m.dialStream(ctx, m.stream, q.VHost)
	if err != nil {
		return streamSpan{}, err
	}
	defer conn.close()
	return conn.span(q.Name)
}

// peek returns the first chunk of a subscription.
func (k *chunkCopier) peek(ctx context.Context, s subscription) (*streamwire.Chunk, error) {
	conn, err := k.subscribe(ctx, k.queue.queueName, s)
	if err != nil {
		return nil, err
	}
	defer conn.close()
	chunk, err := conn.nextChunk(patience)
	if chunk == nil && err == nil {
		err = errSilent
	}
	return chunk, err
}

func (k *chunkCopier) isSameStream(ctx context.Context, span streamSpan) (bool, error) {
	offset, marked := k.lastCopied(), k.step.Last != wire.Mark{}
	switch {
	case span.empty:
		return false, nil
	case offset < span.first || !marked && offset <= span.lastChunk:
		return true, nil // There is nothing left to tell it by.
	}
	// Whatever lies at that offset, some chunk comes if tracking is asked for too.
	s := subscription{kind: streamwire.OffsetAbsolute, offset: offset, credit: 1, tracking: true}
	if offset > span.lastChunk {
		s = subscription{kind: streamwire.OffsetLast, credit: 1}
	}
	chunk, err := k.peek(ctx, s)
	if err != nil || chunk.Type != streamwire.ChunkOfMessages || offset < chunk.First {
		return false, err
	}
	for at, rest := chunk.First, chunk.Entries; len(rest) > 0; {
		entry, after, ok := streamentry.Cut(rest)
		if !ok {
			return false, errMalformedChunk
		}
		if index := offset - at; index < uint64(entry.Records()) {
			return k.recognises(k.markIn(entry, int(index), offset, chunk.Time)), nil
		}
		at, rest = at+uint64(entry.Records()), after
	}
	return false, nil
}

// markIn describes the message at an index of an entry.
func (k *chunkCopier) markIn(entry streamentry.Entry, index int, offset uint64, time int64) wire.Mark {
	var message []byte
	if !entry.Batch() {
		message = entry.Message()
	} else if messages, _ := entry.Expand(); index < len(messages) { // A bad batch is copied all the same.
		message = messages[index]
	}
	return markOf(offset, time, k.decoder.Decode(message, "").Body)
}

// readThrough copies up to the end of the chunk that starts at last.
func (k *chunkCopier) readThrough(ctx context.Context, last uint64) error {
	conn, err := k.subscribe(ctx, k.queue.queueName, subscription{kind: streamwire.OffsetAbsolute, offset: min(k.step.Through, last), credit: 10, tracking: true})
	if err != nil {
		return err
	}
	defer conn.close()
	for heard := time.Now(); ctx.Err() == nil; {
		chunk, err := conn.nextChunk(quiet)
		if err != nil {
			return err
		}
		if chunk == nil {
			// The rest may be tracking, which an older source does not send.
			newest, err := k.peek(ctx, subscription{kind: streamwire.OffsetLast, credit: 1})
			if err != nil || newest.End() <= k.step.Through && !k.tracked {
				k.hidden = k.hidden || err == nil && k.step.Through <= last
				return err
			} else if time.Since(heard) > patience {
				return errSilent
			}
			continue
		}
		if err := k.copyChunk(ctx, chunk); err != nil || chunk.End() > last {
			return err
		}
		if err := conn.askForChunk(); err != nil {
			return err
		}
		heard = time.Now()
	}
	return nil
}

func (k *chunkCopier) copyChunk(ctx context.Context, chunk *streamwire.Chunk) error {
	if k.tracked = k.tracked || chunk.Type != streamwire.ChunkOfMessages; chunk.End() <= k.step.Through {
		return nil
	}
	if chunk.First > k.step.Through {
		if err := k.explainGap(ctx, chunk.First); err != nil {
			return err
		}
	}
	// They go first, so that no export batch ends the chunk without them.
	err := chunk.StoredOffsets(func(name string, offset uint64) {
		if k.step.Offsets == nil {
			k.step.Offsets = map[string]uint64{}
		}
		k.step.Offsets[name] = offset
	})
	if err == nil && chunk.Type == streamwire.ChunkOfMessages {
		err = k.copyEntries(ctx, chunk)
	}
	if err != nil {
		return err
	}
	if k.step.Through = chunk.End(); len(k.step.Offsets) >= offsetsAtOnce {
		return k.flush(ctx)
	}
	return nil
}

// explainGap finds out whether the offsets before next were messages, which retention has
// removed while they waited for their turn.
func (k *chunkCopier) explainGap(ctx context.Context, next uint64) error {
	// Once the source is known to hide its tracking, it is not asked again for each.
	if !k.hidden || next-k.step.Through > 1 {
		span, err := k.spanOf(ctx, k.queue.queueName)
		if err != nil {
			return err
		}
		if span.first > k.step.Through {
			k.missed += min(span.first, next) - k.step.Through
		} else {
			k.hidden = true
		}
	}
	k.step.Through = next
	return nil
}

// entriesFrom returns a chunk's entries from an offset on. A batch is taken apart only if
// that lies inside it, as it can after a run that read over AMQP.
func entriesFrom(chunk *streamwire.Chunk, from uint64) (entries []streamentry.Entry, err error) {
	at := chunk.First
	for rest := chunk.Entries; len(rest) > 0; {
		entry, after, ok := streamentry.Cut(rest)
		if !ok {
			return nil, errMalformedChunk
		}
		switch end := at + uint64(entry.Records()); {
		case end <= max(at, from):
		case at >= from:
			entries = append(entries, entry)
		default:
			messages, err := entry.Expand()
			if err != nil {
				return nil, fmt.Errorf("at offset %d: %w", at, err)
			}
			for _, message := range messages[from-at:] {
				entries = append(entries, streamentry.AppendMessage(nil, message))
			}
		}
		at, rest = at+uint64(entry.Records()), after
	}
	if at != chunk.End() {
		return nil, errMalformedChunk
	}
	return entries, nil
}

func (k *chunkCopier) copyEntries(ctx context.Context, chunk *streamwire.Chunk) error {
	entries, err := entriesFrom(chunk, k.step.Through)
	var records uint32
	k.builder.Reset("")
	for i := 0; i < len(entries) && err == nil; i++ {
		entry := entries[i]
		if err := k.builder.Add(0, k.filterValue(chunk, entry), entry); err != nil {
			return err
		}
		records += uint32(entry.Records())
		if i == len(entries)-1 || k.builder.Len()+len(entries[i+1]) > recordBytes || k.builder.Entries() == math.MaxUint16 {
			last := k.markIn(entry, entry.Records()-1, k.step.Through+uint64(records)-1, chunk.Time)
			err, records = k.add(ctx, k.builder.Message(), records, last), 0
			k.builder.Reset("")
		}
	}
	return err
}

// filterValue returns what an entry is to be filtered by. RabbitMQ keeps only a Bloom filter
// of each chunk's values, and does not send it, so a value is known only if the message itself
// has it.
func (k *chunkCopier) filterValue(chunk *streamwire.Chunk, entry streamentry.Entry) []byte {
	if !chunk.Filtered && k.tellsOfFilters {
		return nil
	}
	if !entry.Batch() {
		var p amqp.Properties
		_ = p.Index(k.decoder.Decode(entry.Message(), "").Properties) // Bad ones read as none.
		value, _ := p.Headers().Get("x-stream-filter-value")
		if text, _ := value.Text(); text != "" && len(text) <= amqp.MaxShortString {
			return []byte(text)
		}
	}
	return []byte(format.UnknownFilterValue)
}
