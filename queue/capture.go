package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// A capture writes the machine's snapshot as of one entry, while later ones are applied. What an entry
// is about to change must be kept for it first, and so these are the ways into the state:
//
//   - A queue: Machine.find, or beforeChange where one is reached by a timer, a job, a dispatch or a
//     consumer. That covers all of the queue but the items of the collections below.
//   - A consumer: epoch.consumer, or its beforeChange. Likewise a share and a pool.
//   - A held message, one that is aside, a group and a stream's name: the saving field beside their collection.
//   - Sets of sequences and paged lists look after themselves, and the epochs are encoded at once.
//
// The tests' rig applies every entry in the middle of a capture, and compares the bytes.

// Capture is a snapshot that is being written. Its methods are called between entries.
type Capture = codec.Capture

// capturePace makes a draft take microseconds, and a stride about half a millisecond.
var capturePace = codec.Pace{DraftItems: 64, StrideWork: 1 << 15}

// Capture starts a snapshot of the present state, in a time that does not grow with it. The snapshot
// of a small state is complete at once.
func (m *Machine) Capture() *Capture { return m.captureAt(capturePace) }

func (m *Machine) captureAt(pace codec.Pace) *Capture {
	m.finishCapture()
	m.measureChanged()
	m.captures++
	m.capture = codec.NewCapture(pace, m.code)
	m.capture.Stride()
	return m.capture
}

func (m *Machine) finishCapture() {
	if m.capture != nil {
		m.capture.Finish()
		m.capture = nil
	}
}

// beforeChangingAll is for the rare entries that go through the whole state, or change its format.
func (m *Machine) beforeChangingAll() {
	m.finishCapture()
	for _, q := range m.queues {
		q.beforeChange()
	}
}

// find returns the queue, which may be a deleted one, or nil. An entry may change it.
func (m *Machine) find(id wire.ID) *queue {
	q := m.queues[id]
	if q != nil && m.applying {
		q.beforeChange()
	}
	return q
}

func (q *queue) beforeChange() {
	if !q.changed {
		q.noteChange()
	}
}

func (q *queue) noteChange() {
	m := q.machine
	q.changed, m.changed = true, append(m.changed, q)
	m.savingQueues.BeforeChange(q.id)
}

// consumer returns the consumer for a command to change, or nil.
func (ep *epoch) consumer(id uint64) *consumer {
	c := ep.consumers[wire.ConsumerID(id)]
	if c != nil {
		c.beforeChange()
	}
	return c
}

func (c *consumer) beforeChange() {
	d := c.dispatcher
	if d.queue.beforeChange(); d.savingMembers != nil {
		d.savingMembers.keep(c)
	}
}

func (s *share) beforeChange() {
	d := s.dispatcher
	if d.queue.beforeChange(); d.savingMembers != nil {
		d.savingMembers.keepShare(s)
	}
}

func (p *pool) beforeChange() { p.epoch.savingPools.BeforeChange(p.id) }

// beforeChange has nothing to do, since a capture encodes the epochs as it starts.
func (ep *epoch) beforeChange() {}
