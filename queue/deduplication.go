package queue

import (
	"crypto/sha256"

	"github.com/warrenmq/warren/queue/internal/keyset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// Past these many deduplication keys, a message with a new one is refused.
const (
	maxKeysPerQueue = 100_000_000
	maxKeysPerShard = 250_000_000
)

// seenKey is a digest, so that a key's cost does not depend on its length. A weaker
// hash would let one publisher's message suppress another's.
type seenKey = keyset.Key

var noKey seenKey

func newKeyIndex(store *Store) *keyset.Index {
	return keyset.NewIndex(store.Store, store.filters, keyset.Limits{Set: maxKeysPerQueue, Index: maxKeysPerShard})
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
	m := q.machine
	if q.forgetKeys(); key == noKey {
		return false
	}
	if at, listed := q.seen.find(key); listed && (!m.safekeeping() || q.keys.Covers(at, m.now)) {
		return true
	}
	if q.keys == nil {
		return false
	}
	found, err := q.keys.Has(key, m.now)
	return m.check(err) && found
}

// remember reports whether there was room for the key. If not, its message must be refused.
func (q *queue) remember(key seenKey) bool {
	m := q.machine
	if !m.safekeeping() {
		q.listKey(key)
		return true
	}
	if m.keys.Full() || q.keys != nil && q.keys.Full() {
		q.counters.Refused++
		m.notify(q, DeduplicationRefused, 0)
		return false
	}
	m.check(q.openKeys(q.config.DeduplicationWindow).Add(key, m.now, m.now))
	q.wakeBy(m.now + q.config.DeduplicationWindow)
	return true
}

func (q *queue) openKeys(window int64) *keyset.Set {
	if q.keys == nil {
		q.keys = q.machine.keys.Open(window, q.machine.now)
	}
	return q.keys
}

// forgetKeys lets go of the keys whose window has ended. Every publish does so first, so
// the timer is only for a queue that has gone quiet.
func (q *queue) forgetKeys() {
	if q.seen != nil && q.machine.safekeeping() {
		q.carryKeysOver()
	} else if q.seen != nil {
		q.trimKeyList()
	}
	if q.keys == nil {
		return
	}
	if next, more := q.keys.Expire(q.machine.now); more {
		q.wakeBy(next)
	} else if q.seen == nil {
		q.dropKeys()
	}
}

func (q *queue) reconfigureKeys(old *wire.Config) {
	switch window := q.config.DeduplicationWindow; {
	case window == 0 || old.DeduplicationHeader != q.config.DeduplicationHeader:
		q.dropKeys()
	case q.keys != nil || q.seen != nil && q.machine.safekeeping():
		q.openKeys(old.DeduplicationWindow).SetWindow(window, q.machine.now)
	}
}

func (q *queue) dropKeys() {
	if q.keys != nil {
		q.keys.Close()
	}
	q.seen, q.keys = nil, nil
}

func (q *queue) keyCount() (count int64) {
	if q.seen != nil {
		count = int64(len(q.seen.order))
	}
	if q.keys != nil {
		count += q.keys.Len()
	}
	return count
}
