package keyset

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// bucketsPerWindow is how finely a set counts its keys by age.
const bucketsPerWindow = 8

// Set is the keys that one queue has seen within its window. Times are in milliseconds.
type Set struct {
	index  *Index
	number uint64
	window int64
	// floor is the latest time whose keys have expired. It never falls, so a longer window
	// brings back no key, whether or not a merge has removed it yet.
	floor   int64
	buckets []bucket // Oldest first.
	length  int64
}

// bucket counts keys that were added at about the same time.
type bucket struct{ newest, count int64 }

// Open returns an empty set.
func (x *Index) Open(window, now int64) *Set {
	if x.lastSet++; x.lastSet == 1 {
		x.salt = mix(uint64(now))
	}
	s := &Set{index: x, number: x.lastSet, window: window, floor: now - window}
	x.sets[s.number] = s
	return s
}

// Close forgets all of the set's keys. Their space comes back with later merges.
func (s *Set) Close() {
	delete(s.index.sets, s.number)
	s.index.shrink(s.length)
}

func (s *Set) floorAt(now int64) int64 { return max(s.floor, now-s.window) }

// SetWindow changes the window of the keys that have not expired, and of those to come.
func (s *Set) SetWindow(window, now int64) { s.floor, s.window = s.floorAt(now), window }

// Covers reports whether a key that was added at some time is still within the window.
func (s *Set) Covers(at, now int64) bool { return at > s.floorAt(now) }

// Has reports whether key was added within the window.
func (s *Set) Has(key Key, now int64) (bool, error) {
	return s.index.has(name{key, s.number}, s.floorAt(now))
}

// Len counts the keys. As of the last Expire, it may include some whose window ended up to
// an eighth of a window before.
func (s *Set) Len() int64 { return s.length }

// Full reports whether the set or its index has reached its limit. Add does not ask.
func (s *Set) Full() bool { return s.length >= s.index.Limits.Set || s.index.Full() }

// Full reports whether the sets together have reached the limit.
func (x *Index) Full() bool { return x.held >= x.Limits.Index }

// Add adds a key that the set does not have, as of a time that it covers and that is not after now.
func (s *Set) Add(key Key, at, now int64) error {
	s.count(at)
	return s.index.add(entry{name{key, s.number}, at}, now)
}

func (s *Set) count(at int64) {
	s.length++
	s.index.held++
	width := max(s.window/bucketsPerWindow, 1)
	slot, i := at/width, len(s.buckets)
	for i > 0 && s.buckets[i-1].newest/width > slot {
		i--
	}
	if i > 0 && s.buckets[i-1].newest/width == slot {
		b := &s.buckets[i-1]
		b.newest, b.count = max(b.newest, at), b.count+1
	} else {
		s.buckets = slices.Insert(s.buckets, i, bucket{at, 1})
	}
}

// Expire stops counting old keys, and returns when it should next be called, unless the set is empty.
func (s *Set) Expire(now int64) (next int64, more bool) {
	floor, expired, count := s.floorAt(now), 0, int64(0)
	for ; expired < len(s.buckets) && s.buckets[expired].newest <= floor; expired++ {
		count += s.buckets[expired].count
	}
	if expired > 0 {
		s.buckets = slices.Delete(s.buckets, 0, expired)
		s.length -= count
		s.index.shrink(count)
	}
	if len(s.buckets) == 0 {
		return 0, false
	}
	return s.buckets[0].newest + s.window, true
}

// CodeSet codes a set that is open, or nil.
//
//	present | number | window | floor | { newest less the one before | count }...
func (x *Index) CodeSet(c *codec.Coder, set **Set) {
	if !c.Present(*set != nil) {
		return
	}
	if c.Reading() {
		*set = &Set{index: x}
	}
	s := *set
	codec.Uints(c, &s.number)
	codec.Ints(c, &s.window, &s.floor)
	previous := s.floor
	codec.List(c, &s.buckets, func(b *bucket) {
		codeTime(c, &b.newest, &previous)
		codec.Ints(c, &b.count)
	})
	if !c.Reading() {
		return
	}
	c.Require(s.number <= x.lastSet && x.sets[s.number] == nil)
	for _, b := range s.buckets {
		s.length += b.count
	}
	x.sets[s.number] = s
	x.held += s.length
}

// codeTime codes a time as its distance from the previous one.
func codeTime(c *codec.Coder, at, previous *int64) {
	distance := *at - *previous
	if codec.Ints(c, &distance); c.Reading() {
		*at = *previous + distance
	}
	*previous = *at
}
