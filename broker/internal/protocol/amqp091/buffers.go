package amqp091

import (
	"sync"

	"github.com/warrenmq/warren/internal/budget"
)

const (
	// A connection reads into the smallest of these that keeps up with it.
	idleReadSize   = 1 << 10
	mediumReadSize = 16 << 10
	largeReadSize  = 256 << 10

	smallBuffer         = 32 << 10
	largestPooledBuffer = 8 << 20
)

// buffers lends memory to connections while they are busy, so that idle ones
// hold next to none.
type buffers struct {
	pool          *budget.Pool // It counts those that are lent, but for the small ones.
	medium, large sync.Pool    // For reading, of fixed sizes.
	growing       sync.Pool    // For output.
}

// counted returns what a buffer takes from the budget. A small one is a part of its connection.
func counted(size int) int64 {
	if size <= smallBuffer {
		return 0
	}
	return int64(size)
}

func (b *buffers) readPool(size int) *sync.Pool {
	switch size {
	case mediumReadSize:
		return &b.medium
	case largeReadSize:
		return &b.large
	}
	return nil
}

func (b *buffers) forReading(size int) []byte {
	b.pool.Add(counted(size))
	if pool := b.readPool(size); pool != nil {
		if buffer, ok := pool.Get().(*[]byte); ok {
			return *buffer
		}
	}
	return make([]byte, size)
}

func (b *buffers) doneReading(buffer []byte) {
	b.pool.Release(counted(len(buffer)))
	if pool := b.readPool(len(buffer)); pool != nil {
		pool.Put(&buffer)
	}
}

// borrow returns an empty buffer, and what its room has taken from the budget. A client that stops
// reading keeps all of that room, so when the budget is short it gets one without any.
func (b *buffers) borrow() (buffer *[]byte, taken int64) {
	buffer, ok := b.growing.Get().(*[]byte)
	if ok {
		if taken = counted(cap(*buffer)); taken == 0 || b.pool.TryTake(taken) {
			return buffer, taken
		}
	}
	return new([]byte), 0
}

func (b *buffers) giveBack(buffer *[]byte, taken int64) {
	if b.pool.Release(taken); cap(*buffer) <= largestPooledBuffer {
		*buffer = (*buffer)[:0]
		b.growing.Put(buffer)
	}
}
