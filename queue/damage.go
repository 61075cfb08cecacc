package queue

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/wire"
)

// Records of which no sound copy is left are given up in one of two ways. Damage that no entry is
// waiting for becomes an item of the log. If an entry is waiting, one replica takes a verdict in
// the middle of it, and the others copy that replica's state.

// maxLosses bounds the queues that a shard names among its losses. The rest are counted together.
const maxLosses = 1000

// ErrVerdictMissed means that the log has gone on from a state that this machine does not have.
var ErrVerdictMissed = errors.New("the shard gave up damaged messages in a state that this replica lacks")

type (
	// StoredSpan is a range of records in a Store.
	StoredSpan = lane.Span
	// Damage is the error for records that a Store cannot read.
	Damage = lane.Damage
	// Scrubber looks for damage.
	Scrubber = lane.Scrubber
)

// Loss is what damage has cost one queue. One without a Queue stands for all beyond the limit.
type Loss struct {
	Queue       wire.ID
	VHost, Name string
	// Messages may include some that a consumer held, and went on to process.
	Messages uint64
	// Keys says that the queue may have forgotten deduplication keys.
	Keys bool
	// At is the time of the latest, in Unix milliseconds.
	At int64
}

// DamageStatus is what a machine knows of its losses.
type DamageStatus struct {
	// Verdict is the number of the latest. Until the log has an item for it, a leader must add one.
	Verdict  uint64
	Unlogged bool
	// Unacknowledged is replaced and never changed, so it may be kept.
	Unacknowledged []Loss
}

// Same reports whether a machine's status is still what it was.
func (s *DamageStatus) Same(was *DamageStatus) bool {
	now, before := s.Unacknowledged, was.Unacknowledged
	return s.Verdict == was.Verdict && s.Unlogged == was.Unlogged && len(now) == len(before) && (len(now) == 0 || &now[0] == &before[0])
}

// damage is the machine's part in dealing with damage.
type damage struct {
	DamageStatus
	frozen   bool
	served   map[wire.ID]struct{} // The queues that may have delivered since it froze.
	recounts map[wire.ID]*recount // Nil while there is none.

	// holding keeps messages where they are: while frozen, and until lost ones have been removed.
	holding bool
	lost    []lane.Loss
	noted   []Loss
}

// DamageStatus may be called between entries, and by the store's handler of damage.
func (m *Machine) DamageStatus() DamageStatus { return m.damage.DamageStatus }

// TakeVerdict gives up a span, which may be empty, just before an entry or in the middle of one.
// Its number exceeds that of any before. Repeated says that the entry may have been applied before.
func (m *Machine) TakeVerdict(number uint64, span StoredSpan, repeated bool) {
	d := &m.damage
	if d.Verdict, d.Unlogged = number, true; repeated {
		m.freeze()
	}
	m.lose(span)
}

func (m *Machine) lose(span StoredSpan) {
	m.damage.lost, m.damage.holding = append(m.damage.lost, m.store.Lose(span)...), true
}

// isLost reports whether a read has failed for records that were given up. Then no more is done
// that can wait, and a request that was cut short is answered Unfinished.
func (m *Machine) isLost(err error) bool {
	lost := errors.Is(err, lane.ErrLost)
	if lost {
		m.effort = min(m.effort, 0)
	}
	return lost
}

// applyDamageItem ignores what a frozen machine reads, which was meant for another course.
func (m *Machine) applyDamageItem(kind byte, payload []byte) {
	d, c := &m.damage, codec.Decoder(payload)
	m.result.NeedsSync = true
	switch kind {
	case wire.ItemVerdict:
		if number := c.In.Uint(); number > d.Verdict {
			m.check(ErrVerdictMissed)
		} else if number == d.Verdict {
			d.Unlogged = false
			m.thaw()
		}
	case wire.ItemAcknowledgeLosses:
		if !d.frozen {
			d.Unacknowledged = nil
		}
	default:
		var span StoredSpan
		if span.Code(c); c.Failed() {
			break
		} else if d.frozen {
			m.store.Suspect(span) // If it is still damaged, it is given up again.
		} else {
			m.lose(span)
			m.removeLost()
		}
	}
	m.check(c.In.Err())
}

// removeLost is called where nothing else is under way.
func (m *Machine) removeLost() {
	d := &m.damage
	removed := map[lane.ID][]*seqset.Set{}
	for len(d.lost) > 0 && m.err == nil {
		lost := d.lost[0]
		d.lost = d.lost[1:]
		for _, earlier := range removed[lost.Lane] { // A reference may be damaged, and its body too.
			lost.Seqs.Subtract(earlier)
		}
		removed[lost.Lane] = append(removed[lost.Lane], &lost.Seqs)
		m.removeLoss(&lost) // This can meet more damage.
	}
	m.dispatchDirty()
	m.store.ForgetLost()
	if len(d.noted) > 0 {
		d.Unacknowledged, m.result.NeedsSync = addLosses(d.Unacknowledged, d.noted), true
	}
	d.lost, d.noted, d.holding = nil, nil, d.frozen
}

// holdForDamage has the queue go on in a later entry, and reports true.
func (q *queue) holdForDamage() bool {
	if m := q.machine; !m.damage.frozen && m.queues[q.id] == q {
		q.continueLater()
	}
	return true
}

func (q *queue) noteLoss(messages uint64, keys bool) {
	m := q.machine
	m.damage.noted = append(m.damage.noted, Loss{q.id, q.config.VHost, q.config.Name, messages, keys, m.timeOfDay()})
}

func addLosses(before, added []Loss) []Loss {
	all, index := slices.Clone(before), map[wire.ID]int{}
	for i, loss := range all {
		index[loss.Queue] = i
	}
	for _, loss := range added {
		if _, known := index[loss.Queue]; !known && len(all) >= maxLosses {
			loss.Queue, loss.VHost, loss.Name = 0, "", ""
		}
		if i, known := index[loss.Queue]; known {
			loss.Messages, loss.Keys = loss.Messages+all[i].Messages, loss.Keys || all[i].Keys
			all[i] = loss
		} else {
			index[loss.Queue], all = len(all), append(all, loss)
		}
	}
	return all
}

// codeDamage needs no queue to have been read.
//
//	verdict | flags | [served queues] | losses | recounts
func (m *Machine) codeDamage(c *codec.Coder) {
	d := &m.damage
	codec.Uints(c, &d.Verdict)
	if c.Bools(&d.Unlogged, &d.frozen); d.frozen {
		m.codeFrozen(c)
	}
	losses := slices.Clone(d.Unacknowledged)
	codec.List(c, &losses, func(l *Loss) {
		codec.Uints(c, &l.Queue)
		c.Texts(&l.VHost, &l.Name)
		codec.Uints(c, &l.Messages)
		c.Bools(&l.Keys)
		codec.Ints(c, &l.At)
	})
	if c.Reading() {
		d.Unacknowledged = losses
	}
	recounts := sortedValues(d.recounts)
	codec.Pointers(c, &recounts, func(r *recount) { r.code(c, m) })
}
