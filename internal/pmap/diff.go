package pmap

// Diff calls changed for each key whose value differs between two maps, with the
// zero value for an absent one. It skips the nodes that the maps share, so when
// one was derived from the other it costs about as much as the changes did.
func Diff[K, V comparable](old, now Map[K, V], changed func(key K, old, now V)) {
	diff(old.root, now.root, 0, changed)
}

func diff[K, V comparable](old, now *node[K, V], shift uint, changed func(K, V, V)) {
	if old == now {
		return
	}
	var none V
	// gone and present report the entries of one side by looking at the other.
	gone := func(key K, was V) bool {
		if _, kept := now.get(key, hashOf(key), shift); !kept {
			changed(key, was, none)
		}
		return true
	}
	present := func(key K, is V) bool {
		if was, had := old.get(key, hashOf(key), shift); !had || was != is {
			changed(key, was, is)
		}
		return true
	}
	if old == nil || now == nil {
		old.each(gone)
		now.each(present)
		return
	}
	for _, e := range old.entries {
		gone(e.key, e.value)
	}
	for _, e := range now.entries {
		present(e.key, e.value)
	}
	for slot := uint16(1); slot != 0; slot <<= 1 {
		if a, b := old.child(slot), now.child(slot); a != nil && b != nil {
			diff(a, b, shift+levelBits, changed)
		} else {
			a.each(gone)
			b.each(present)
		}
	}
}
