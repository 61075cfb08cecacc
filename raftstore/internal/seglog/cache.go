package seglog

// cacheOverheadBytes is about what an entry costs besides its data.
const cacheOverheadBytes = 96

// cache holds a run of consecutive recent entries.
type cache struct {
	entries []Entry
	bytes   int64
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
		*c = cache{}
	}
	c.entries = append(c.entries, entry)
	c.bytes += cacheCost(&entry)
	for c.bytes > limit {
		c.bytes -= cacheCost(&c.entries[0])
		c.entries[0] = Entry{}
		c.entries = c.entries[1:]
	}
}
