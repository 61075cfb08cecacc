package core

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/refusal"
)

// largestIdleList is how many entries an empty list may keep room for.
const largestIdleList = 4096

// delivery is a message that the client has to settle.
type delivery struct {
	tag      uint64    // The subscriber's name for it.
	number   uint64    // The consumer's name for it.
	consumer *Consumer // Nil once it has been taken from its list.
}

// unackedList holds a subscriber's unsettled deliveries in tag order. Its size
// follows their number, however long the oldest has been waiting.
type unackedList struct {
	entries []delivery
	head    int // All entries before it are taken.
	live    int
}

func (l *unackedList) add(d delivery) {
	if len(l.entries) == cap(l.entries) && l.live <= len(l.entries)/2 {
		l.compact()
	}
	l.entries = append(l.entries, d)
	l.live++
}

func (l *unackedList) compact() {
	l.entries = slices.DeleteFunc(l.entries, func(d delivery) bool { return d.consumer == nil })
	l.head = 0
}

// find returns the position of an unsettled tag.
func (l *unackedList) find(tag uint64) (int, bool) {
	rest := l.entries[l.head:]
	if len(rest) > 0 && rest[0].tag == tag {
		return l.head, true
	}
	i, found := slices.BinarySearchFunc(rest, tag, func(d delivery, tag uint64) int { return cmp.Compare(d.tag, tag) })
	return l.head + i, found && rest[i].consumer != nil
}

// takeTagged removes one delivery or, with multiple, all up to it, and visits each.
// With multiple, tag 0 stands for the newest.
func (l *unackedList) takeTagged(tag uint64, multiple bool, visit func(delivery)) error {
	if tag == 0 && multiple {
		l.takeAll(visit)
		return nil
	}
	at, found := l.find(tag)
	switch {
	case !found:
		return refusal.Errorf(refusal.Invalid, "unknown delivery tag %d", tag)
	case multiple:
		l.take(l.head, at+1, visit)
	default:
		l.take(at, at+1, visit)
	}
	return nil
}

func (l *unackedList) takeAll(visit func(delivery)) { l.take(l.head, len(l.entries), visit) }

// take removes the deliveries in positions from up to end, and visits each.
func (l *unackedList) take(from, end int, visit func(delivery)) {
	for i := from; i < end; i++ {
		if d := l.entries[i]; d.consumer != nil {
			l.entries[i].consumer = nil
			l.live--
			visit(d)
		}
	}
	if l.live == 0 {
		if l.entries, l.head = l.entries[:0], 0; cap(l.entries) > largestIdleList {
			l.entries = nil
		}
		return
	}
	for l.entries[l.head].consumer == nil {
		l.head++
	}
	if cap(l.entries) > largestIdleList && l.live < cap(l.entries)/8 {
		l.compact()
		l.entries = slices.Clone(l.entries)
	}
}

// restore puts back deliveries that were taken. They are usually in order, so merging them takes
// far less time under the lock than sorting the whole list.
func (l *unackedList) restore(taken []delivery) {
	slices.SortFunc(taken, func(a, b delivery) int { return cmp.Compare(a.tag, b.tag) })
	l.compact()
	kept := len(l.entries)
	l.entries = append(l.entries, taken...)
	l.live += len(taken)
	for left := len(taken); left > 0; {
		if to := &l.entries[kept+left-1]; kept > 0 && l.entries[kept-1].tag > taken[left-1].tag {
			*to, kept = l.entries[kept-1], kept-1
		} else {
			*to, left = taken[left-1], left-1
		}
	}
}
