package amqp091

import "sync"

const (
	// A connection reads into the smallest of these that keeps up with it.
	idleReadSize   = 1 << 10
	mediumReadSize = 16 << 10
	largeReadSize  = 256 << 10

	largestPooledBuffer = 8 << 20
)

// buffers lends memory to connections while they are busy, so that idle ones
// hold next to none.
type buffers struct {
	medium, large sync.Pool // For reading, of fixed sizes.
	growing       sync.Pool // For output and for bodies of many frames.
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
	if pool := b.readPool(size); pool != nil {
		if buffer, ok := pool.Get().(*[]byte); ok {
			return *buffer
		}
	}
	return make([]byte, size)
}

func (b *buffers) doneReading(buffer []byte) {
	if pool := b.readPool(len(buffer)); pool != nil {
		pool.Put(&buffer)
	}
}

func (b *buffers) borrow() *[]byte {
	if buffer, ok := b.growing.Get().(*[]byte); ok {
		return buffer
	}
	return new([]byte)
}

func (b *buffers) giveBack(buffer *[]byte) {
	if cap(*buffer) <= largestPooledBuffer {
		*buffer = (*buffer)[:0]
		b.growing.Put(buffer)
	}
}
