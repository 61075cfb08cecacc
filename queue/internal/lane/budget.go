package lane

import (
	"sync"
	"sync/atomic"
)

// defaultBudget is the memory that a node spends on tails unless told otherwise.
const defaultBudget = 16 << 20

// Budget is the memory that the stores of one node share: so much for tails,
// half as much for blocks read back from disk, and half as much for outlines.
type Budget struct {
	tails, cache, outlines allowance
	offers                 atomic.Int64 // That are open.
	stores                 atomic.Int64
	pools                  [sizeClasses]sync.Pool
}

type allowance struct {
	limit int64
	used  atomic.Int64
}

// NewBudget returns a budget of so many bytes, or the default for 0.
func NewBudget(bytes int64) *Budget {
	if bytes <= 0 {
		bytes = defaultBudget
	}
	b := &Budget{}
	b.tails.limit, b.cache.limit, b.outlines.limit = bytes, bytes/2, bytes/2
	return b
}

// get returns an empty block with room for size bytes, header included.
func (b *Budget) get(size int) *block {
	if size <= largestPooled {
		class := sizeClass(size)
		if pooled, ok := b.pools[class].Get().(*block); ok {
			return pooled
		}
		size = smallestBlock << class
	}
	return &block{buf: make([]byte, headerBytes, size)}
}

func (b *Budget) put(blk *block) {
	if size := cap(blk.buf); size <= largestPooled && size == smallestBlock<<sizeClass(size) {
		blk.reset()
		b.pools[sizeClass(size)].Put(blk)
	}
}

// account is one store's part of an allowance. Only its owner changes it.
type account struct {
	of     *allowance
	stores *atomic.Int64
	used   atomic.Int64
}

func (a *account) add(bytes int) {
	a.used.Add(int64(bytes))
	a.of.used.Add(int64(bytes))
}

// over reports whether this store should give memory back. One that holds
// little is excused, because it cannot make an idle store give up its share.
func (a *account) over() bool {
	return a.of.used.Load() > a.of.limit && a.used.Load() > a.of.limit/(2*a.stores.Load())
}
