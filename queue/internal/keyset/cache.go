package keyset

import (
	"slices"
	"sync"
	"sync/atomic"
)

// Cache is the memory that the indexes of a node share for filters. It is safe for concurrent use.
//
// Every search asks every run once, so the filters of a small run save as many reads as those of a
// large one, in less memory. The largest runs therefore give way first. Recency would be no
// guide, since hashes visit a run's filters evenly.
type Cache struct {
	limit int64

	mu   sync.Mutex
	used int64
	runs []*filters
}

// NewCache returns a cache that holds so many bytes, and at most one filter more for each index.
func NewCache(bytes int64) *Cache { return &Cache{limit: bytes} }

// filters is those of one run's filters that are in memory.
type filters struct {
	cache *Cache
	slots []atomic.Pointer[filter] // By segment. They change under the cache's lock.
	count int
}

func (c *Cache) open(segments uint64) *filters {
	f := &filters{cache: c, slots: make([]atomic.Pointer[filter], segments)}
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runs = append(c.runs, f)
	return f
}

// close may be called twice.
func (f *filters) close() {
	f.release(0, uint64(len(f.slots)))
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runs = slices.DeleteFunc(c.runs, func(other *filters) bool { return other == f })
}

func (f *filters) get(segment uint64) filter {
	if held := f.slots[segment].Load(); held != nil {
		return *held
	}
	return nil
}

// makeRoom reports whether one more filter may be put, perhaps at the cost of a larger run.
func (f *filters) makeRoom() bool {
	c := f.cache
	c.mu.Lock()
	defer c.mu.Unlock()
	for c.used >= c.limit {
		largest := f
		for _, other := range c.runs {
			if other.count > 0 && len(other.slots) > len(largest.slots) {
				largest = other
			}
		}
		if largest == f {
			return false
		}
		for segment := len(largest.slots) - 1; segment >= 0 && c.used >= c.limit; segment-- {
			largest.evict(uint64(segment))
		}
	}
	return true
}

// put fills an empty slot.
func (f *filters) put(segment uint64, held filter) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.slots[segment].Store(&held)
	f.count++
	f.cache.used += int64(cap(held))
}

func (f *filters) release(from, to uint64) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	for segment := from; segment < to; segment++ {
		f.evict(segment)
	}
}

// evict is called with the cache's lock held.
func (f *filters) evict(segment uint64) {
	if held := f.get(segment); held != nil {
		f.slots[segment].Store(nil)
		f.count--
		f.cache.used -= int64(cap(held))
	}
}
