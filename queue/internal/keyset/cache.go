package keyset

import (
	"slices"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/budget"
)

// Cache is the memory that the indexes of a node share for filters. It is safe for concurrent use.
//
// Every search asks every run once, so the filters of a small run save as many reads as those of a
// large one, in less memory. The largest runs therefore give way first. Recency would be no
// guide, since hashes visit a run's filters evenly.
//
// It has its own pool of the node's budget. It also borrows up to half of what the other pools
// leave unused, and gives that back as they fill.
type Cache struct {
	node *budget.Budget
	pool *budget.Pool

	mu   sync.Mutex
	runs []*filters
}

// NewCache returns an empty cache.
func NewCache(node *budget.Budget) *Cache { return &Cache{node: node, pool: node.Pool(budget.Keys)} }

// exceeds reports whether the cache has both its own pool and so many quarters of what is spare.
func (c *Cache) exceeds(quarters int64) bool {
	used := c.pool.Used()
	return c.pool.Over() && used >= (c.node.Limit()-c.node.Used()+used)/4*quarters
}

func (c *Cache) full() bool { return c.exceeds(2) }

// overdrawn lies well above full, or every burst of messages would cost filters.
func (c *Cache) overdrawn() bool { return c.exceeds(3) }

// trim gives back what other pools need now.
func (c *Cache) trim() {
	if c.overdrawn() {
		c.evictWhile(c.overdrawn, 0)
	}
}

// evictWhile evicts from the runs that have more than so many segments, and reports whether that was enough.
func (c *Cache) evictWhile(tooMuch func() bool, segments int) bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	for tooMuch() {
		var largest *filters
		for _, f := range c.runs {
			if f.count > 0 && len(f.slots) > segments && (largest == nil || len(f.slots) > len(largest.slots)) {
				largest = f
			}
		}
		if largest == nil {
			return false
		}
		for segment := len(largest.slots) - 1; segment >= 0; segment-- {
			if largest.evict(uint64(segment)) && !tooMuch() {
				break
			}
		}
	}
	return true
}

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
func (f *filters) makeRoom() bool { return f.cache.evictWhile(f.cache.full, len(f.slots)) }

// put fills an empty slot.
func (f *filters) put(segment uint64, held filter) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	f.slots[segment].Store(&held)
	f.count++
	f.cache.pool.Add(int64(cap(held)))
}

func (f *filters) release(from, to uint64) {
	f.cache.mu.Lock()
	defer f.cache.mu.Unlock()
	for segment := from; segment < to; segment++ {
		f.evict(segment)
	}
}

// evict reports whether the slot held a filter. The caller holds the cache's lock.
func (f *filters) evict(segment uint64) bool {
	held := f.get(segment)
	if held != nil {
		f.slots[segment].Store(nil)
		f.count--
		f.cache.pool.Release(int64(cap(held)))
	}
	return held != nil
}
