package seglog

import "github.com/warrenmq/warren/internal/budget"

// cacheOverheadBytes is about what an entry costs besides its data.
const cacheOverheadBytes = 96

// leastCache is what a log may keep however much the node's other logs have taken.
const leastCache = 512 << 10

// cache holds a run of consecutive recent entries.
type cache struct {
	entries []Entry
	bytes   int64
	account budget.Account // It has no pool unless the log is under a budget.
}

func cacheCost(e *Entry) int64 { return e.recordBytes() + cacheOverheadBytes }

func (c *cache) get(index uint64) (Entry, bool) {
	if len(c.entries) == 0 || index-c.entries[0].Index >= uint64(len(c.entries)) {
		return Entry{}, false
	}
	return c.entries[index-c.entries[0].Index], true
}

func (c *cache) add(entry Entry, limit int64) {
	if n := len(c.entries); n > 0 && c.entries[n-1].Index+1 != entry.Index {
		c.drop()
	}
	c.entries = append(c.entries, entry)
	c.bytes += cacheCost(&entry)
	pool := c.account.Pool
	if pool != nil {
		room := pool.Limit() - pool.Used() + c.account.Held()
		if limit = min(limit, max(room/2, leastCache)); room > 0 {
			// The newest entry is about to be sent and applied, and each would read its own copy.
			limit = max(limit, cacheCost(&entry))
		}
	}
	for c.bytes > limit {
		c.bytes -= cacheCost(&c.entries[0])
		c.entries[0] = Entry{}
		c.entries = c.entries[1:]
	}
	if pool != nil {
		const step = 64 << 10 // Small entries cost the pool nothing.
		c.account.Set(c.bytes / step * step)
	}
}

func (c *cache) drop() {
	c.entries, c.bytes = nil, 0
	c.account.Set(0)
}

// UseBudget makes the cache of recent entries keep to half of what others leave of a pool.
func (l *Log) UseBudget(pool *budget.Pool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.cache.account.Pool = pool
}
