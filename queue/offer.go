package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

func (m *Machine) offer(id wire.ID, in *codec.Reader) wire.Reply {
	terms, messages := wire.Terms(in.Uint()), make([][]byte, in.Count())
	for i := range messages {
		messages[i] = wire.ReadSized(in)
	}
	return m.onQueue(id, func(q *queue) (reply wire.Reply) {
		for _, data := range messages {
			if !m.check(m.incoming.Decode(data)) {
				break
			}
			verdict := q.consider(terms, data, &m.incoming)
			reply.Data = append(reply.Data, verdict)
			if q.endsOffer(terms, verdict) {
				break
			}
			m.dispatchDirty()
		}
		return reply
	})
}

func (q *queue) consider(terms wire.Terms, data []byte, msg *message.Message) wire.Verdict {
	if terms == wire.NoEviction {
		q.use() // Or x-expires could delete the queue just after it has been filled.
	}
	switch verdict := q.judge(terms, len(msg.Body), len(data)); {
	case verdict == wire.NeverFits && terms == wire.InOrder:
		q.needSync()
		q.parkCopy(*msg, message.TooLarge)
	case verdict != wire.Accepted:
		// It is not the queue's to count as refused, or to dead-letter: it may be back.
		return verdict
	case !q.fundedPublish(data, msg):
		return wire.NoRoom
	}
	return wire.Accepted
}

// judge looks only at the limits, and changes nothing.
func (q *queue) judge(terms wire.Terms, bodyBytes, storedBytes int) wire.Verdict {
	config, full := &q.config, false
	switch {
	case terms == wire.AsPublished:
	case q.stream != nil:
		full = terms == wire.NoEviction && config.MaxLengthBytes.ExceededBy(q.stream.bytes+int64(storedBytes))
	case config.MaxLengthBytes.ExceededBy(int64(bodyBytes)):
		return wire.NeverFits
	case config.Overflow != wire.DropHead:
		full = q.wouldOverflow(bodyBytes)
	case terms == wire.NoEviction:
		full = q.exceedsWith(q.occupiedOnReturn(), bodyBytes)
	}
	if full {
		return wire.NoRoom
	}
	return wire.Accepted
}
