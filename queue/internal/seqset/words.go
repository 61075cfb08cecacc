package seqset

import (
	"math/bits"
	"slices"
	"sort"
)

// word holds the 64 numbers from index*64 on, as bits.
type word struct{ index, bits uint64 }

// pageWords bounds what one insertion or removal moves, wherever in the set it falls.
const pageWords = 256

// words is numbers as bits, in ascending order. No page and no word is empty.
type words struct {
	pages [][]word
	count uint64 // Of numbers.
	room  int    // For words, in all pages.
}

// find returns the place of the first word with that index or a higher one. If there is none,
// page is the number of pages. Most uses are at an end.
func (w *words) find(index uint64) (page, item int) {
	n := len(w.pages)
	if n == 0 || index <= w.pages[0][0].index {
		return 0, 0
	}
	switch last := w.pages[n-1]; {
	case index > last[len(last)-1].index:
		return n, 0
	case index == last[len(last)-1].index:
		return n - 1, len(last) - 1
	}
	page = sort.Search(n, func(i int) bool { return w.pages[i][len(w.pages[i])-1].index >= index })
	items := w.pages[page]
	return page, sort.Search(len(items), func(i int) bool { return items[i].index >= index })
}

// at returns the word at a place that find gave for an index, or nil if there is none with that index.
func (w *words) at(page, item int, index uint64) *word {
	if page < len(w.pages) && w.pages[page][item].index == index {
		return &w.pages[page][item]
	}
	return nil
}

func (w *words) has(seq uint64) bool {
	page, item := w.find(seq / 64)
	found := w.at(page, item, seq/64)
	return found != nil && found.bits&(1<<(seq%64)) != 0
}

// next returns the lowest number at or above seq, or none.
func (w *words) next(seq uint64) uint64 {
	for page, item := w.find(seq / 64); page < len(w.pages); page, item = page+1, 0 {
		for _, found := range w.pages[page][item:] {
			if found.index == seq/64 {
				found.bits &^= 1<<(seq%64) - 1
			}
			if found.bits != 0 {
				return found.index*64 + uint64(bits.TrailingZeros64(found.bits))
			}
		}
	}
	return none
}

func (w *words) addRange(from, to uint64) {
	for from < to {
		n := min(to-from, 64-from%64)
		w.add(word{from / 64, (1<<n - 1) << (from % 64)})
		from += n
	}
}

func (w *words) add(added word) {
	page, item := w.find(added.index)
	if found := w.at(page, item, added.index); found != nil {
		w.count += uint64(bits.OnesCount64(added.bits &^ found.bits))
		found.bits |= added.bits
		return
	}
	page, item = w.makeRoom(page, item)
	w.count += uint64(bits.OnesCount64(added.bits))
	w.setPage(page, slices.Insert(w.pages[page], item, added))
}

// makeRoom turns a place that find gave into the same place in a page that is not full.
func (w *words) makeRoom(page, item int) (int, int) {
	const half = pageWords / 2
	switch atEnd := page == len(w.pages); {
	case atEnd && page > 0 && len(w.pages[page-1]) < pageWords:
		return page - 1, len(w.pages[page-1])
	case atEnd:
		w.pages = append(w.pages, nil)
	case len(w.pages[page]) == pageWords:
		w.pages = slices.Insert(w.pages, page+1, nil)
		w.setPage(page+1, slices.Clone(w.pages[page][half:]))
		if w.pages[page] = w.pages[page][:half]; item > half {
			return page + 1, item - half
		}
	}
	return page, item
}

// remove reports whether seq was there.
func (w *words) remove(seq uint64) bool {
	page, item := w.find(seq / 64)
	found := w.at(page, item, seq/64)
	if found == nil || found.bits&(1<<(seq%64)) == 0 {
		return false
	}
	if w.clear(found, 1<<(seq%64)); found.bits == 0 {
		w.shrinkPage(page, slices.Delete(w.pages[page], item, item+1))
	}
	return true
}

func (w *words) removeBelow(limit uint64) {
	for len(w.pages) > 0 && w.next(0) < limit {
		items, emptied := w.pages[0], 0
		for ; emptied < len(items) && items[emptied].index < limit/64; emptied++ {
			w.clear(&items[emptied], ^uint64(0))
		}
		if emptied < len(items) && items[emptied].index == limit/64 {
			if w.clear(&items[emptied], 1<<(limit%64)-1); items[emptied].bits == 0 {
				emptied++
			}
		}
		w.shrinkPage(0, slices.Delete(items, 0, emptied))
	}
}

func (w *words) removeFrom(limit uint64) {
	for w.next(limit) != none {
		page := len(w.pages) - 1
		items := w.pages[page]
		for len(items) > 0 && items[len(items)-1].index > limit/64 {
			w.clear(&items[len(items)-1], ^uint64(0))
			items = items[:len(items)-1]
		}
		if last := len(items) - 1; last >= 0 && items[last].index == limit/64 {
			if w.clear(&items[last], ^uint64(0)<<(limit%64)); items[last].bits == 0 {
				items = items[:last]
			}
		}
		w.shrinkPage(page, items)
	}
}

func (w *words) clear(from *word, mask uint64) {
	w.count -= uint64(bits.OnesCount64(from.bits & mask))
	from.bits &^= mask
}

func (w *words) setPage(page int, items []word) {
	w.room += cap(items) - cap(w.pages[page])
	w.pages[page] = items
}

// shrinkPage is setPage for a page that has lost words. It gives back memory that is mostly unused.
func (w *words) shrinkPage(page int, items []word) {
	if len(items) > 0 {
		if len(items) < cap(items)/4 {
			items = slices.Clone(items)
		}
		w.setPage(page, items)
		return
	}
	switch w.setPage(page, nil); {
	case len(w.pages) == 1:
		w.pages = nil
	case page == 0:
		w.pages = w.pages[1:]
	default:
		w.pages = slices.Delete(w.pages, page, page+1)
	}
}

// unshare replaces the pages with copies.
func (w *words) unshare() {
	w.pages = slices.Clone(w.pages)
	for page, items := range w.pages {
		w.setPage(page, slices.Clone(items))
	}
}

// all yields the words in order.
func (w *words) all(yield func(word) bool) {
	for _, items := range w.pages {
		for _, item := range items {
			if !yield(item) {
				return
			}
		}
	}
}
