package shard

import (
	"maps"
	"sync"
	"sync/atomic"
)

// registry is a small map that is read without a lock and copied to be changed.
type registry[K comparable, V any] struct {
	mu      sync.Mutex
	current atomic.Pointer[map[K]V]
}

// all returns the map, which the caller must not change.
func (r *registry[K, V]) all() map[K]V {
	if m := r.current.Load(); m != nil {
		return *m
	}
	return nil
}

func (r *registry[K, V]) change(edit func(map[K]V)) {
	r.mu.Lock()
	defer r.mu.Unlock()
	next := map[K]V{}
	maps.Copy(next, r.all())
	edit(next)
	r.current.Store(&next)
}

func (r *registry[K, V]) put(key K, value V) { r.change(func(m map[K]V) { m[key] = value }) }

func (r *registry[K, V]) remove(key K) { r.change(func(m map[K]V) { delete(m, key) }) }

// putIfAbsent returns the value that the key has afterwards.
func (r *registry[K, V]) putIfAbsent(key K, value V) V {
	r.change(func(m map[K]V) {
		if earlier, present := m[key]; present {
			value = earlier
		}
		m[key] = value
	})
	return value
}
