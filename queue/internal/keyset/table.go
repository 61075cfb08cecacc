package keyset

import "github.com/warrenmq/warren/internal/codec"

// table is the newest entries, which are in no run yet.
type table struct {
	entries []entry // In the order of their first arrival.
	places  map[name]int32
}

func (t *table) find(n name) (at int64, found bool) {
	if i, found := t.places[n]; found {
		return t.entries[i].at, true
	}
	return 0, false
}

// put reports whether the table has grown, which it does not for a key that is back after its window.
func (t *table) put(e entry) bool {
	if i, found := t.places[e.name]; found {
		t.entries[i].at = e.at
		return false
	}
	if t.places == nil {
		t.places = map[name]int32{}
	}
	t.places[e.name] = int32(len(t.entries))
	t.entries = append(t.entries, e)
	return true
}

func (t *table) keep(wanted func(entry) bool) {
	kept := t.entries[:0]
	for i, e := range t.entries {
		if !wanted(e) {
			delete(t.places, e.name)
			continue
		}
		if i != len(kept) {
			t.places[e.name] = int32(len(kept))
		}
		kept = append(kept, e)
	}
	t.entries = kept
}

func (t *table) clear() {
	t.entries = t.entries[:0]
	clear(t.places)
}

// code codes a list of: key, 16 bytes | set | time less the one before.
func (t *table) code(c *codec.Coder) {
	var previous int64
	entries := t.entries
	codec.List(c, &entries, func(e *entry) {
		if c.Reading() {
			copy(e.key[:], c.In.Take(uint64(len(e.key))))
		} else {
			c.Out = append(c.Out, e.key[:]...)
		}
		codec.Uints(c, &e.set)
		if codeTime(c, &e.at, &previous); c.Reading() {
			c.Require(t.put(*e))
		}
	})
}
