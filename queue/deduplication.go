package queue

import (
	"crypto/sha256"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
)

// maxDeduplicationKeys bounds the keys that a queue remembers, at about 60 bytes each.
const maxDeduplicationKeys = 1_000_000

// seenKey is a digest, so that a key's cost does not depend on its length. A weaker
// hash would let one publisher's message suppress another's.
type seenKey [16]byte

var noKey seenKey

type seenKeys struct {
	keys  map[seenKey]struct{}
	order []sighting // Oldest first.
}

type sighting struct {
	key seenKey
	at  int64
}

// keyOf returns noKey for a message that has none, and for one that the broker itself
// brings back, which a retry loop or a redrive would otherwise lose.
func (q *queue) keyOf(msg *message.Message) seenKey {
	if msg.DeadLettered || msg.Moved {
		return noKey
	}
	text := q.machine.formats.DeduplicationKey(msg, q.config.DeduplicationHeader)
	if len(text) == 0 {
		return noKey
	}
	sum := sha256.Sum256(text)
	return seenKey(sum[:len(noKey)])
}

func (q *queue) hasSeen(key seenKey) bool {
	if q.forgetKeys(); q.seen == nil {
		return false
	}
	_, seen := q.seen.keys[key]
	return seen
}

func (q *queue) remember(key seenKey) {
	if q.seen == nil {
		q.seen = &seenKeys{keys: map[seenKey]struct{}{}}
		q.wakeBy(q.machine.now + q.config.DeduplicationWindow)
	}
	s := q.seen
	if len(s.order) == maxDeduplicationKeys {
		s.forgetOldest()
		q.counters.DeduplicationForgotten++
		q.machine.notify(q, DeduplicationFull, 0)
	}
	s.keys[key] = struct{}{}
	s.order = append(s.order, sighting{key, q.machine.now})
}

func (s *seenKeys) forgetOldest() {
	delete(s.keys, s.order[0].key)
	s.order = s.order[1:]
}

// forgetKeys drops the keys whose window has ended. Every publish does so first, so
// the timer is only for a queue that has gone quiet.
func (q *queue) forgetKeys() {
	s := q.seen
	if s == nil {
		return
	}
	window, now := q.config.DeduplicationWindow, q.machine.now
	newest := s.order[len(s.order)-1].at
	if newest+window <= now {
		q.seen = nil
		return
	}
	for s.order[0].at+window <= now {
		s.forgetOldest()
	}
	q.wakeBy(newest + window)
}

func (s *seenKeys) code(c *codec.Coder) {
	var previous int64
	codec.List(c, &s.order, func(item *sighting) {
		difference := item.at - previous
		codec.Ints(c, &difference)
		item.at = previous + difference
		previous = item.at
		if c.Reading() {
			copy(item.key[:], c.In.Take(uint64(len(item.key))))
		} else {
			c.Out = append(c.Out, item.key[:]...)
		}
	})
	if c.Require(len(s.order) > 0); c.Reading() {
		s.keys = make(map[seenKey]struct{}, len(s.order))
		for _, item := range s.order {
			s.keys[item.key] = struct{}{}
		}
	}
}
