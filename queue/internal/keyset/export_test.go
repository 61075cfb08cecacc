package keyset

import "github.com/warrenmq/warren/internal/budget"

// NewCacheOf returns a cache of so many bytes, with nothing to borrow.
func NewCacheOf(bytes int64) *Cache {
	node := budget.New(0)
	node.Pool(budget.State).Add(1 << 40)
	return &Cache{node: node, pool: budget.NewPool(bytes)}
}

// SetShape makes segments so small that a few thousand keys go through many tiers.
func (x *Index) SetShape(keys, pages uint64) { x.shape = shape{keys, pages} }

// Runs counts the runs that a search may have to ask.
func (x *Index) Runs() (count int) {
	for _, r := range x.runs {
		count += max(len(r.inputs), 1)
	}
	return count
}

// Records returns how many records each lane of a run has been given so far.
func (x *Index) Records() map[uint64]uint64 {
	records := map[uint64]uint64{}
	for _, r := range x.runs {
		records[r.number] = r.lane.Next()
		for _, in := range r.inputs {
			records[in.number] = in.lane.Next()
		}
	}
	return records
}
