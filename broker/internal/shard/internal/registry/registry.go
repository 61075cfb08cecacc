// Package registry holds a small map that is read often and changed rarely.
package registry

import (
	"maps"
	"sync/atomic"
)

// Map is read without a lock, and copied to be changed. The zero value is empty.
type Map[K comparable, V any] struct{ current atomic.Pointer[map[K]V] }

// All returns the map, which the caller must not change.
func (r *Map[K, V]) All() map[K]V {
	if m := r.current.Load(); m != nil {
		return *m
	}
	return nil
}

// Change replaces the map with an edited copy. Edit runs again if another change came first.
func (r *Map[K, V]) Change(edit func(map[K]V)) {
	for {
		old, next := r.current.Load(), map[K]V{}
		if old != nil {
			maps.Copy(next, *old)
		}
		if edit(next); r.current.CompareAndSwap(old, &next) {
			return
		}
	}
}

// Put sets the value of a key.
func (r *Map[K, V]) Put(key K, value V) { r.Change(func(m map[K]V) { m[key] = value }) }
