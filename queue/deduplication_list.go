package queue

import "github.com/warrenmq/warren/internal/codec"

// maxListedKeys bounds the keys that a queue remembers at the first level, at about 70 bytes each.
const maxListedKeys = 1_000_000

// seenKeys is how the first feature level keeps a queue's deduplication keys: in memory, and
// whole in every snapshot. Once the level has risen they move to the shard's index.
type seenKeys struct {
	keys  map[seenKey]int64
	order []sighting // Oldest first, and never empty.
}

type sighting struct {
	key seenKey
	at  int64
}

func (s *seenKeys) find(key seenKey) (at int64, found bool) {
	if s != nil {
		at, found = s.keys[key]
	}
	return at, found
}

func (s *seenKeys) newest() int64 { return s.order[len(s.order)-1].at }

func (s *seenKeys) forgetOldest() {
	delete(s.keys, s.order[0].key)
	s.order = s.order[1:]
}

func (q *queue) listKey(key seenKey) {
	if q.seen == nil {
		q.seen = &seenKeys{keys: map[seenKey]int64{}}
		q.wakeBy(q.machine.now + q.config.DeduplicationWindow)
	}
	s := q.seen
	if len(s.order) == maxListedKeys {
		s.forgetOldest()
		q.counters.DeduplicationForgotten++
		q.machine.notify(q, DeduplicationFull, 0)
	}
	s.keys[key] = q.machine.now
	s.order = append(s.order, sighting{key, q.machine.now})
}

func (q *queue) trimKeyList() {
	s, window, now := q.seen, q.config.DeduplicationWindow, q.machine.now
	if s.newest()+window <= now {
		q.seen = nil
		return
	}
	for s.order[0].at+window <= now {
		s.forgetOldest()
	}
	q.wakeBy(s.newest() + window)
}

// startCarryingKeysOver is called when the level has risen. A queue with listed keys has a timer.
func (m *Machine) startCarryingKeysOver() {
	var listing []*queue
	for _, q := range m.timers {
		if q.seen != nil {
			listing = append(listing, q)
		}
	}
	for _, q := range listing {
		q.wakeBy(m.now)
	}
}

// carryKeysOver moves as many listed keys to the index as the entry has effort for. It pays no
// heed to the limits, since these keys have been promised.
func (q *queue) carryKeysOver() {
	m, s, set := q.machine, q.seen, q.openKeys(q.config.DeduplicationWindow)
	for len(s.order) > 0 && set.Covers(s.newest(), m.now) {
		if !q.spend() {
			return
		}
		if oldest := s.order[0]; set.Covers(oldest.at, m.now) {
			m.check(set.Add(oldest.key, oldest.at, m.now))
		}
		s.forgetOldest()
	}
	q.seen = nil
}

func (s *seenKeys) code(c *codec.Coder) {
	var previous int64
	codec.FixedList(c, &s.order, func(c *codec.Coder, item *sighting) {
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
		s.keys = make(map[seenKey]int64, len(s.order))
		for _, item := range s.order {
			s.keys[item.key] = item.at
		}
	}
}
