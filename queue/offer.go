package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// Terms says what a queue may do with the messages that the broker itself brings it.
type Terms uint8

// The terms. The numbers are stored: only add to them.
const (
	// AsPublished treats each message as a client's publish.
	AsPublished Terms = iota
	// InOrder stops at the first message that is refused, so that it can be offered again
	// before those behind it. One that the queue could never hold is parked there.
	InOrder
	// NoEviction stops at the first message that would push another out. One that the
	// queue could never hold is passed over, unless that could upset an ordered group.
	NoEviction
)

// Verdict is what became of one offered message.
type Verdict = byte

// The verdicts. The numbers are stored: only add to them.
const (
	Accepted Verdict = iota
	NoRoom
	// NeverFits is for a message that is larger than the queue's whole limit.
	NeverFits
)

// Offer gives a queue messages that are still held elsewhere. Unlike a publish, it fails if
// the queue is gone. Reply.Data has a Verdict for each message up to where it stopped.
// The caller bounds their size. It needs feature.Safekeeping.
func (b *Batch) Offer(request RequestID, id ID, terms Terms, messages []*Message) {
	b.add(opOffer, uint64(request), uint64(id), uint64(terms), uint64(len(messages)))
	const usualOverhead = 64
	size := 0
	for _, m := range messages {
		size += usualOverhead + len(m.Properties) + len(m.Body)
	}
	b.data = slices.Grow(b.data, size)
	for _, m := range messages {
		b.data = appendSized(b.data, m)
	}
}

// AskForRoom replies with the one Verdict that a body of that size would get on the terms
// InOrder, without sending it. It needs feature.Safekeeping.
func (b *Batch) AskForRoom(request RequestID, id ID, size int) {
	b.add(opAskForRoom, uint64(request), uint64(id), uint64(size))
}

func (m *Machine) offer(id ID, in *codec.Reader) Reply {
	terms, messages := Terms(in.Uint()), make([][]byte, in.Count())
	for i := range messages {
		messages[i] = readSized(in)
	}
	return m.onQueue(id, func(q *queue) (reply Reply) {
		for _, data := range messages {
			if !m.check(m.incoming.Decode(data)) {
				break
			}
			m.effort = max(m.effort, 0) + 2*effortPerCommand
			verdict := q.consider(terms, data, &m.incoming)
			reply.Data = append(reply.Data, verdict)
			if terms != AsPublished && (verdict == NoRoom || verdict == NeverFits && q.config.MessageGroups) {
				break
			}
			m.dispatchDirty()
		}
		return reply
	})
}

func (q *queue) consider(terms Terms, data []byte, msg *Message) Verdict {
	if terms == NoEviction {
		q.use() // Or x-expires could delete the queue just after it has been filled.
	}
	switch verdict := q.judge(terms, len(msg.Body), len(data)); {
	case verdict == NeverFits && terms == InOrder:
		q.needSync()
		q.parkCopy(*msg, TooLarge)
	case verdict != Accepted:
		// It is not the queue's to count as refused, or to dead-letter: it may be back.
		return verdict
	case !q.publish(data, msg):
		return NoRoom
	}
	return Accepted
}

// judge looks only at the limits, and changes nothing.
func (q *queue) judge(terms Terms, bodyBytes, storedBytes int) Verdict {
	config, full := &q.config, false
	switch {
	case terms == AsPublished:
	case q.stream != nil:
		full = terms == NoEviction && config.MaxLengthBytes.exceededBy(q.stream.bytes+int64(storedBytes))
	case config.MaxLengthBytes.exceededBy(int64(bodyBytes)):
		return NeverFits
	case config.Overflow != DropHead:
		full = q.wouldOverflow(bodyBytes)
	case terms == NoEviction:
		full = q.exceedsWith(q.occupiedOnReturn(), bodyBytes)
	}
	if full {
		return NoRoom
	}
	return Accepted
}
