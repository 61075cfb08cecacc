package lane

import (
	"math"
	"slices"
)

// Release says that seq will not be read again. A repeat is harmless.
func (l *Lane) Release(seq uint64) { l.ReleaseRange(seq, seq+1) }

// ReleaseRange releases the sequences from from up to, but not including, to.
func (l *Lane) ReleaseRange(from, to uint64) {
	l.beforeChange()
	if l.shared {
		l.mu.Lock()
		defer l.mu.Unlock()
	}
	for from < to {
		r := l.live.runFrom(from)
		if r.end = min(r.end, to); r.first >= r.end {
			return
		}
		l.live.remove(r)
		l.store.noteReleased(l, r)
		if len(l.references.runs) > 0 {
			l.releaseReferences(r)
		}
		from = r.end
	}
}

// reclaim frees what a run, live until now, was the last to need.
func (l *Lane) reclaim(r run) {
	l.mu.Lock()
	defer l.mu.Unlock()
	from := extentAfter(l.extents, r.first)
	to := from
	for ; to < len(l.extents) && l.extents[to].first < r.end; to++ {
		e := &l.extents[to]
		old := *e
		if e.live -= e.overlap(r.first, r.end); e.live == 0 {
			*e = extent{}
		}
		l.store.files.replace(old, *e)
	}
	l.extents = deleteWithin(l.extents, from, to, func(e extent) bool { return e.file == nil })

	from = l.tailAfter(r.first)
	for to = from; to < len(l.tail) && l.tail[to].first < r.end; to++ {
		b := l.tail[to]
		if b.live -= b.overlap(r.first, r.end); b.live == 0 {
			l.freeTail(b)
			l.tail[to] = nil
		}
	}
	l.tail = deleteWithin(l.tail, from, to, func(b *block) bool { return b == nil })

	l.cached = deleteWithin(l.cached, 0, len(l.cached), func(b *block) bool {
		spent := b.overlap(r.first, r.end) > 0 && l.live.firstFrom(b.first) >= b.end
		if spent {
			l.free(b, &l.store.cache)
		}
		return spent
	})
	if len(l.outlines) > 0 {
		l.forgetOutlines(r, func(o *outline) bool { return l.live.firstFrom(o.first) >= o.end })
	}
}

// deleteWithin is slices.DeleteFunc on s[from:to]. It lets go of an emptied
// slice of any size, to keep idle lanes small. It closes the gap from the nearer
// end, so that draining a long slice from its front takes linear time.
func deleteWithin[T any](s []T, from, to int, unwanted func(T) bool) []T {
	const short = 8
	end := from + len(slices.DeleteFunc(s[from:to], unwanted))
	if gap := to - end; gap > 0 && end+short < len(s)-to {
		copy(s[gap:], s[:end])
		clear(s[:gap])
		return s[gap:]
	}
	if s = slices.Delete(s, end, to); len(s) == 0 && cap(s) > short {
		return nil
	}
	return s
}

func (l *Lane) freeTail(b *block) {
	l.tailBytes -= cap(b.buf)
	l.lastBlock = len(b.buf)
	l.free(b, &l.store.tails)
}

func (l *Lane) keepCached(n int) {
	if len(l.cached) > n {
		for _, b := range l.cached[n:] {
			l.free(b, &l.store.cache)
		}
		l.cached = slices.Delete(l.cached, n, len(l.cached))
	}
}

// free leaves a block whose bytes a caller may still have to the collector.
func (l *Lane) free(b *block, from *account) {
	if l.current == b {
		l.current = nil
	}
	from.add(-cap(b.buf))
	if b.lentIn != l.store.epoch && !b.kept {
		l.store.budget.put(b)
	}
}

// become replaces the lane's contents, and wakes its readers. The counts of shared
// bodies are the caller's to mend.
func (l *Lane) become(image laneImage, dropped bool) {
	l.beforeChange()
	l.mu.Lock()
	defer l.mu.Unlock()
	l.store.bodies.extraRuns -= l.references.extraRuns()
	l.references = references{runs: image.references}
	l.store.bodies.extraRuns += l.references.extraRuns()
	for _, e := range image.extents {
		l.store.files.replace(extent{}, e)
	}
	for _, e := range l.extents {
		l.store.files.replace(e, extent{})
	}
	for _, b := range l.tail {
		l.freeTail(b)
	}
	l.keepCached(0)
	l.forgetOutlines(run{0, math.MaxUint64}, func(*outline) bool { return true })
	l.live, l.extents, l.dropped, l.tail, l.own = image.live, image.extents, dropped, nil, nil
	l.floor = min(l.floor, l.live.next)
	l.wakeReaders()
}
