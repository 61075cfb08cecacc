package streams

import (
	"bytes"
	"encoding/binary"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue/message"
)

// plainBatch has two messages of that size, filled with their offsets.
func plainBatch(first uint64, size int) message.ChunkEntry {
	var data []byte
	for i := range uint64(2) {
		data = streamentry.AppendMessage(data, bytes.Repeat([]byte{byte(first + i)}, size))
	}
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{0x80, 0, 2}, uint32(len(data))), uint32(len(data)))
	return message.ChunkEntry{Entry: append(head, data...), First: first}
}

func TestTheCacheStaysWithinItsPoolAndEmptiesWhenIdle(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		const limit, small, large = 100_000, 5000, 50_000
		s := &Service{batches: batchCache{pool: budget.NewPool(limit)}}
		read := func(r *BatchReader, batch message.ChunkEntry, offset uint64) {
			got, err := r.Unpack(t.Context(), batch, offset)
			if err != nil || len(got) == 0 || got[0] != byte(offset) {
				t.Errorf("offset %d: got %.4x, %v", offset, got, err)
			}
			if used := s.batches.pool.Used(); used > limit+4*large+1000 {
				t.Errorf("the cache holds %d bytes", used)
			}
		}
		var readers sync.WaitGroup
		for i := range uint64(40) {
			readers.Go(func() {
				r, batch := s.OpenBatches(1, 1), plainBatch(2*i, []int{small, large}[i%2])
				read(r, batch, 2*i)
				read(r, batch, 2*i+1)
			})
		}
		readers.Wait()

		slow, oversized := s.OpenBatches(1, 2), plainBatch(0, large)
		read(slow, oversized, 0)
		before := s.Expansions()
		for i := range uint64(20) {
			read(s.OpenBatches(1, 3), plainBatch(2*i, small), 2*i)
		}
		if read(slow, oversized, 1); s.Expansions() != before+20 {
			t.Errorf("%d expansions for 20 small batches beside a large one", s.Expansions()-before)
		}

		time.Sleep(2*idleLife + time.Second) // The bubble's time.
		if used := s.batches.pool.Used(); used != 0 {
			t.Errorf("an idle cache holds %d bytes", used)
		}
	})
}
