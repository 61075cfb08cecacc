package codec

import (
	"cmp"
	"container/heap"
	"iter"
	"maps"
	"slices"
)

// MapCapture is a map's part in a Capture. The map's owner has a slot for one, which is nil at other times.
type MapCapture[K cmp.Ordered, V any] struct {
	capture *Capture
	items   map[K]V
	each    func(*Coder, K, V)
	drafts  map[K]*Draft // Of the items that have changed. That of a new one is nil.

	writing bool
	last    K // While writing, the capture is done with the keys up to this.
}

// Map codes a count, and then each item in the order of the keys. When reading, each is given zero
// values, and what it returns is put into the map. See Values for slot.
func Map[K cmp.Ordered, V any](c *Coder, items *map[K]V, slot **MapCapture[K, V], each func(*Coder, K, V) (K, V)) {
	if !c.reading {
		if c.WriteCount(len(*items)); len(*items) > 0 {
			Values(c, *items, slot, func(c *Coder, key K, value V) { each(c, key, value) })
		}
		return
	}
	c.ReadEach(func() {
		key, value := each(c, *new(K), *new(V))
		if *items == nil {
			*items = map[K]V{}
		}
		(*items)[key] = value
	})
}

// Values codes the items that a map has, in the order of their keys. The map's owner must call
// BeforeChange on the slot before it adds, changes or removes an item. It may put another map
// in the place of this one, if it then leaves the old items alone.
func Values[K cmp.Ordered, V any](c *Coder, items map[K]V, slot **MapCapture[K, V], each func(*Coder, K, V)) {
	if !c.Postpones(len(items)) {
		for _, key := range slices.Sorted(maps.Keys(items)) {
			each(c, key, items[key])
		}
		return
	}
	m, count := &MapCapture[K, V]{capture: c.capture, items: items, each: each, drafts: map[K]*Draft{}}, len(items)
	c.Later(func(out *Capture) { out.Expect(m.write(), count) }, Attach(slot, m))
}

// BeforeChange keeps the item with that key, or its absence, if the capture still needs it. m may be nil.
func (m *MapCapture[K, V]) BeforeChange(key K) {
	if m != nil {
		m.keep(key)
	}
}

func (m *MapCapture[K, V]) keep(key K) {
	if m.writing && key <= m.last {
		return
	}
	if _, kept := m.drafts[key]; kept {
		return
	}
	var draft *Draft
	if value, exists := m.items[key]; exists {
		draft = m.capture.Draft(func(c *Coder) { m.each(c, key, value) })
	}
	m.drafts[key] = draft
}

func (m *MapCapture[K, V]) write() (written int) {
	// A range over a map that changes is sure to yield only the keys that stay. The others have drafts.
	var keys sortedRuns[K]
	if !keys.add(m.capture, maps.Keys(m.items), len(m.items)) || !keys.add(m.capture, maps.Keys(m.drafts), len(m.drafts)) {
		return 0
	}
	for goOn := true; goOn && len(keys) > 0; {
		key := keys.takeLeast()
		if m.writing && key == m.last {
			continue
		}
		m.writing, m.last = true, key
		draft, changed := m.drafts[key]
		delete(m.drafts, key)
		if draft != nil {
			goOn, written = m.capture.Write(draft), written+1
		} else if value, exists := m.items[key]; exists && !changed {
			goOn, written = m.capture.Encode(func(c *Coder) { m.each(c, key, value) }), written+1
		} else {
			goOn = m.capture.Spend(keyWork)
		}
	}
	return written
}

const (
	// runKeys is how many keys are sorted at once.
	runKeys = 4096
	keyWork = 8
)

// sortedRuns sorts keys in short steps. It is a heap of sorted runs, none of them empty.
type sortedRuns[K cmp.Ordered] [][]K

func (r *sortedRuns[K]) add(c *Capture, keys iter.Seq[K], expected int) bool {
	var run []K
	end := func() {
		if len(run) > 0 {
			slices.Sort(run)
			heap.Push(r, run)
		}
		run = nil
	}
	for key := range keys {
		if run == nil {
			run = make([]K, 0, min(expected, runKeys))
		}
		if run = append(run, key); len(run) == runKeys {
			end()
		}
		if !c.Spend(keyWork) {
			return false
		}
	}
	end()
	return true
}

func (r *sortedRuns[K]) takeLeast() K {
	first := &(*r)[0]
	key := (*first)[0]
	if *first = (*first)[1:]; len(*first) > 0 {
		heap.Fix(r, 0)
	} else {
		heap.Pop(r)
	}
	return key
}

func (r *sortedRuns[K]) Len() int           { return len(*r) }
func (r *sortedRuns[K]) Less(i, j int) bool { return (*r)[i][0] < (*r)[j][0] }
func (r *sortedRuns[K]) Swap(i, j int)      { (*r)[i], (*r)[j] = (*r)[j], (*r)[i] }
func (r *sortedRuns[K]) Push(run any)       { *r = append(*r, run.([]K)) }

func (r *sortedRuns[K]) Pop() any {
	*r = slices.Delete(*r, len(*r)-1, len(*r))
	return nil
}
