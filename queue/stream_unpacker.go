package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// These bound what a machine at the first level keeps of the batches that it has expanded.
	maxUnpackedBytes = 2 * streamentry.MaxExpanded
	maxSizesBytes    = 4 << 20
	// unpackedLife is how long, in milliseconds, that is kept after its last use.
	unpackedLife = 5000
	// keptEncoding is the largest buffer for one message that outlasts an entry.
	keptEncoding = 1 << 20
)

// unpacker is what all the groups of a machine share to take messages out of native chunks.
// It is no part of the state.
//
// Only the first level expands batches here, because there the size of each message counts
// against its consumer's credit. A replica that builds no reports, such as one that replays
// its log, keeps those sizes and nothing else.
type unpacker struct {
	encoded  []byte // The message last read.
	sizes    batchMemo[[]uint32]
	messages batchMemo[[][]byte]
	padding  []byte // Stands in for a message of which only the size matters.
	used     bool
	usedAt   int64
}

type batchKey struct {
	stream wire.ID
	first  uint64
}

// batchMemo remembers something of each batch, and starts afresh when it is full.
type batchMemo[T any] struct {
	of    map[batchKey]T
	bytes int64
}

func (m *batchMemo[T]) makeRoom(bytes, limit int64) {
	const overhead = 128
	if m.bytes += bytes + overhead; m.of == nil || m.bytes > limit {
		m.of, m.bytes = map[batchKey]T{}, bytes+overhead
	}
}

// message returns the message of a batch at offset, which is empty if the batch is bad.
// Unless its bytes are wanted, only its length is right.
func (u *unpacker) message(stream wire.ID, batch message.ChunkEntry, offset uint64, wantBytes bool) []byte {
	key, index := batchKey{stream, batch.First}, int(offset-batch.First)
	if u.used = true; wantBytes {
		if messages := u.messagesOf(key, batch.Entry); index < len(messages) {
			return messages[index]
		}
	} else if sizes := u.sizesOf(key, batch.Entry); index < len(sizes) {
		u.padding = slices.Grow(u.padding[:0], int(sizes[index]))
		return u.padding[:sizes[index]]
	}
	return nil
}

func (u *unpacker) messagesOf(key batchKey, batch streamentry.Entry) [][]byte {
	messages, known := u.messages.of[key]
	if !known {
		u.messages.makeRoom(streamentry.Footprint(batch.Records(), batch.Size()), maxUnpackedBytes)
		messages, _ = batch.Expand() // A bad batch must not stop its readers.
		u.messages.of[key] = messages
	}
	return messages
}

func (u *unpacker) sizesOf(key batchKey, batch streamentry.Entry) []uint32 {
	sizes, known := u.sizes.of[key]
	if !known {
		messages, _ := batch.Expand() // A bad batch must not stop its readers.
		sizes = make([]uint32, len(messages))
		for i := range messages {
			sizes[i] = uint32(len(messages[i]))
		}
		u.sizes.makeRoom(4*int64(len(sizes)), maxSizesBytes)
		u.sizes.of[key] = sizes
	}
	return sizes
}

// tidy follows each entry, so that a shard that is never idle lets go too.
func (u *unpacker) tidy(now int64) {
	if cap(u.encoded) > keptEncoding {
		u.encoded, u.padding = nil, nil
	}
	if u.used {
		u.used, u.usedAt = false, now
	} else if now-u.usedAt > unpackedLife {
		u.messages = batchMemo[[][]byte]{}
	}
}
