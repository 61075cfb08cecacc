package lane

import (
	"slices"
	"sort"
)

// pageBodies bounds what one change of a count has to move.
const pageBodies = 1024

// counts says how many records refer to each shared body. Neighbours with the same count share
// an entry. A page's entries cover all its bodies, and a page of zeros is absent.
type counts map[uint64][]countRun

type countRun struct {
	end   uint32 // Within the page.
	count int32
}

// add changes the count of some bodies, and passes to unused those that it brings to zero.
func (c counts) add(bodies run, change int32, unused func(from, to uint64)) {
	for bodies.first < bodies.end {
		page := bodies.first / pageBodies
		base := page * pageBodies
		start, end := uint32(bodies.first-base), uint32(min(bodies.end-base, pageBodies))
		runs := c[page]
		if runs == nil {
			runs = append(make([]countRun, 0, 4), countRun{end: pageBodies})
		}
		runs, from := splitCounts(runs, start)
		runs, to := splitCounts(runs, end)
		for i := from; i < to; i++ {
			if runs[i].count += change; runs[i].count == 0 {
				unused(base+uint64(start), base+uint64(runs[i].end))
			}
			start = runs[i].end
		}
		if runs = joinCounts(joinCounts(runs, to), from); len(runs) == 1 && runs[0].count == 0 {
			delete(c, page)
		} else {
			c[page] = runs
		}
		bodies.first = base + uint64(end)
	}
}

// splitCounts makes an entry start at a place in the page, and returns its index.
func splitCounts(runs []countRun, at uint32) ([]countRun, int) {
	if at == 0 {
		return runs, 0
	}
	i := sort.Search(len(runs), func(i int) bool { return runs[i].end >= at })
	if runs[i].end > at {
		runs = slices.Insert(runs, i, countRun{at, runs[i].count})
	}
	return runs, i + 1
}

// joinCounts joins entry i with the one before, if their counts are equal.
func joinCounts(runs []countRun, i int) []countRun {
	if i > 0 && i < len(runs) && runs[i-1].count == runs[i].count {
		return slices.Delete(runs, i-1, i)
	}
	return runs
}

// used returns how many bodies have a count.
func (c counts) used() (bodies uint64) {
	for _, runs := range c {
		var start uint32
		for _, r := range runs {
			if r.count > 0 {
				bodies += uint64(r.end - start)
			}
			start = r.end
		}
	}
	return bodies
}
