// Package pmap is a persistent hash map: a change returns a new map that shares
// all but a few nodes with the old one, which stays valid.
//
// Invariant: outside a Draft, no node is written after it is reachable from a Map,
// so any number of goroutines may read without locks. The order of iteration
// differs between processes, and replicated state must never depend on it.
package pmap

import (
	"hash/maphash"
	"iter"
	"math/bits"
	"slices"
)

// seed is random so that no client can choose names that collide.
var seed = maphash.MakeSeed()

const (
	levelBits = 4
	levelMask = 1<<levelBits - 1
	hashBits  = 64
)

// Map maps K to V. The zero value is empty.
type Map[K comparable, V any] struct {
	root *node[K, V]
	size int
}

// A node is one level of a hash trie. Each of its 16 slots is empty, an entry or
// a child. Below the last level, entries are a plain list of full collisions.
type node[K comparable, V any] struct {
	entrySlots, childSlots uint16
	entries                []entry[K, V]
	children               []*node[K, V]
	draft                  *Draft // That which made the node, if any.
}

type entry[K comparable, V any] struct {
	key   K
	value V
}

func hashOf[K comparable](key K) uint64 { return maphash.Comparable(seed, key) }

func slotOf(hash uint64, shift uint) uint16 { return 1 << (hash >> shift & levelMask) }

func indexOf(slots, slot uint16) int { return bits.OnesCount16(slots & (slot - 1)) }

// Len returns the number of keys.
func (m Map[K, V]) Len() int { return m.size }

// Get returns the value of key, and whether it is present.
func (m Map[K, V]) Get(key K) (V, bool) {
	if m.root == nil {
		var none V
		return none, false
	}
	return m.root.get(key, hashOf(key), 0)
}

// At returns the value of key, or the zero value.
func (m Map[K, V]) At(key K) V {
	v, _ := m.Get(key)
	return v
}

// Set returns a map in which key has the given value.
func (m Map[K, V]) Set(key K, value V) Map[K, V] { return m.SetIn(nil, key, value) }

// A Draft makes a long run of changes cheap, by letting each overwrite the nodes
// that earlier ones made. Only the latest map of the run stays valid, and once that
// has been shared the Draft must not be used again.
type Draft struct{ _ byte } // Not empty, so that each has an address of its own.

// SetIn is Set as part of a draft.
func (m Map[K, V]) SetIn(d *Draft, key K, value V) Map[K, V] {
	root, added := m.root.set(d, entry[K, V]{key, value}, hashOf(key), 0)
	if added {
		m.size++
	}
	return Map[K, V]{root, m.size}
}

// Delete returns a map without key.
func (m Map[K, V]) Delete(key K) Map[K, V] {
	if _, present := m.Get(key); !present {
		return m
	}
	if m.size == 1 {
		return Map[K, V]{}
	}
	return Map[K, V]{m.root.delete(key, hashOf(key), 0), m.size - 1}
}

// All yields every key and value.
func (m Map[K, V]) All() iter.Seq2[K, V] {
	return func(yield func(K, V) bool) { m.root.each(yield) }
}

// Values yields every value.
func (m Map[K, V]) Values() iter.Seq[V] {
	return func(yield func(V) bool) {
		m.root.each(func(_ K, v V) bool { return yield(v) })
	}
}

func (n *node[K, V]) get(key K, hash uint64, shift uint) (value V, present bool) {
	for ; n != nil; shift += levelBits {
		if shift >= hashBits {
			if i := n.collision(key); i >= 0 {
				return n.entries[i].value, true
			}
			break
		}
		slot := slotOf(hash, shift)
		if n.entrySlots&slot != 0 {
			if e := &n.entries[indexOf(n.entrySlots, slot)]; e.key == key {
				return e.value, true
			}
			break
		}
		n = n.child(slot)
	}
	return value, false
}

func (n *node[K, V]) collision(key K) int {
	return slices.IndexFunc(n.entries, func(e entry[K, V]) bool { return e.key == key })
}

func (n *node[K, V]) child(slot uint16) *node[K, V] {
	if n.childSlots&slot == 0 {
		return nil
	}
	return n.children[indexOf(n.childSlots, slot)]
}

func (n *node[K, V]) set(d *Draft, e entry[K, V], hash uint64, shift uint) (next *node[K, V], added bool) {
	next = n.writable(d)
	if shift >= hashBits {
		if i := next.collision(e.key); i >= 0 {
			next.entries = replaced(d, next.entries, i, e)
			return next, false
		}
		next.entries = inserted(next.entries, 0, e)
		return next, true
	}
	slot := slotOf(hash, shift)
	at, childAt := indexOf(next.entrySlots, slot), indexOf(next.childSlots, slot)
	switch {
	case next.childSlots&slot != 0:
		child, added := next.children[childAt].set(d, e, hash, shift+levelBits)
		next.children = replaced(d, next.children, childAt, child)
		return next, added
	case next.entrySlots&slot == 0:
		next.entrySlots |= slot
		next.entries = inserted(next.entries, at, e)
	case next.entries[at].key == e.key:
		next.entries = replaced(d, next.entries, at, e)
		return next, false
	default:
		var child *node[K, V]
		resident := next.entries[at]
		child, _ = child.set(d, resident, hashOf(resident.key), shift+levelBits)
		child, _ = child.set(d, e, hash, shift+levelBits)
		next.entrySlots &^= slot
		next.entries = removed(next.entries, at)
		next.childSlots |= slot
		next.children = inserted(next.children, childAt, child)
	}
	return next, true
}

// writable returns a node like n whose fields may be set. With a draft, so may
// the items of its slices.
func (n *node[K, V]) writable(d *Draft) *node[K, V] {
	switch {
	case n == nil:
		return &node[K, V]{draft: d}
	case d == nil:
		return &node[K, V]{n.entrySlots, n.childSlots, n.entries, n.children, nil}
	case n.draft == d:
		return n
	}
	return &node[K, V]{n.entrySlots, n.childSlots, slices.Clone(n.entries), slices.Clone(n.children), d}
}

// delete removes a key that is present.
func (n *node[K, V]) delete(key K, hash uint64, shift uint) *node[K, V] {
	next := n.writable(nil)
	if shift >= hashBits {
		next.entries = removed(n.entries, n.collision(key))
		return next
	}
	slot := slotOf(hash, shift)
	at, childAt := indexOf(n.entrySlots, slot), indexOf(n.childSlots, slot)
	if n.entrySlots&slot != 0 {
		next.entrySlots &^= slot
		next.entries = removed(n.entries, at)
		return next
	}
	child := n.children[childAt].delete(key, hash, shift+levelBits)
	if len(child.children) > 0 || len(child.entries) > 1 {
		next.children = replaced(nil, n.children, childAt, child)
		return next
	}
	// A lone entry moves up, so that churn leaves no chains behind.
	next.childSlots &^= slot
	next.children = removed(n.children, childAt)
	next.entrySlots |= slot
	next.entries = inserted(n.entries, at, child.entries[0])
	return next
}

func (n *node[K, V]) each(yield func(K, V) bool) bool {
	if n == nil {
		return true
	}
	for i := range n.entries {
		if !yield(n.entries[i].key, n.entries[i].value) {
			return false
		}
	}
	for _, child := range n.children {
		if !child.each(yield) {
			return false
		}
	}
	return true
}

func replaced[T any](d *Draft, list []T, i int, v T) []T {
	if d == nil {
		list = slices.Clone(list)
	}
	list[i] = v
	return list
}

func inserted[T any](list []T, i int, v T) []T { return slices.Concat(list[:i], []T{v}, list[i:]) }

func removed[T any](list []T, i int) []T { return slices.Concat(list[:i], list[i+1:]) }
