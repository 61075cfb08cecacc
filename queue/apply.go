package queue

import (
	"encoding/binary"
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
)

// run applies the commands of the session's next batch.
func (s *session) run(commands []byte) {
	m := s.machine
	in := codec.NewReader(commands)
	refusal := Event{Kind: Refused, Sequence: s.applied, First: -1}
	for publishes := 0; in.Len() > 0 && m.err == nil; {
		m.effort = max(m.effort, 0) + effortPerCommand
		switch op := in.Byte(); op {
		case opPublish:
			m.dispatchDirty()
			if !m.publish(&in) {
				s.refuse(&refusal, publishes)
			}
			publishes++
		case opSettle:
			c, outcome, first := s.consumers[ConsumerID(in.Uint())], Outcome(in.Uint()), in.Uint()
			if last := in.Take(8); last != nil && c != nil {
				c.settle(first, binary.LittleEndian.Uint64(last), outcome)
			}
		case opCredit:
			if c, bytes := s.consumers[ConsumerID(in.Uint())], int64(in.Uint()); c != nil {
				c.credit += bytes
				c.reopen()
			}
		case opReserve:
			if c, messages := s.consumers[ConsumerID(in.Uint())], uint32(in.Uint()); c != nil {
				c.setReserve(messages)
			}
		case opRecall:
			request, c, seen := RequestID(in.Uint()), s.consumers[ConsumerID(in.Uint())], in.Uint()
			if c != nil {
				c.recall(seen)
			}
			s.reply(request, Reply{})
		case opClose:
			request, c, seen, outcome := RequestID(in.Uint()), s.consumers[ConsumerID(in.Uint())], in.Uint(), Outcome(in.Uint())
			s.reply(request, c.leave(func() { c.close(seen, outcome) }))
		default:
			m.dispatchDirty()
			s.runRequest(op, &in)
		}
	}
	if refusal.First >= 0 {
		s.emit(&refusal)
	}
	m.check(in.Err())
}

// refuse extends the run of refused publishes, or reports it and starts another.
func (s *session) refuse(run *Event, publish int) {
	if run.First >= 0 && run.Last != publish-1 {
		s.emit(run)
		run.First = -1
	}
	if run.First < 0 {
		run.First = publish
	}
	run.Last = publish
}

// publish reports whether no queue refused the message.
func (m *Machine) publish(in *codec.Reader) bool {
	count := in.Count()
	targets := *in
	for range count {
		in.Uint()
	}
	data := readSized(in)
	if !m.check(m.incoming.Decode(data)) {
		return true
	}
	accepted := true
	for range count {
		if q := m.living(ID(targets.Uint())); q != nil {
			m.effort += effortPerCommand
			accepted = q.publish(data, &m.incoming) && accepted
		}
	}
	return accepted
}

// runRequest applies any command that is too rare to need speed.
func (s *session) runRequest(op byte, shared *codec.Reader) {
	// The copy escapes to the heap, so that the reader of the busy commands need not.
	c := codec.Decoder(nil)
	c.In = *shared
	m, in := s.machine, &c.In
	defer func() { *shared = *in }()
	switch op {
	case opConfigure, opConfigureSafekeeping:
		id, version := ID(in.Uint()), in.Uint()
		var config Config
		if config.code(c); op == opConfigureSafekeeping {
			config.codeSafekeeping(c)
		}
		if in.Err() == nil {
			m.configure(id, version, &config)
		}
	case opRaiseLevel:
		m.raiseLevel(in)
	case opSetPool:
		if p, prefetch := s.pools[in.Uint()], uint32(in.Uint()); p != nil {
			p.prefetch = prefetch
			p.markDirty()
		}
	case opConsume, opGet:
		request, id := RequestID(in.Uint()), ConsumerID(in.Uint())
		var sub Subscription
		if sub.code(c); in.Err() == nil && op == opConsume {
			s.reply(request, s.consume(id, &sub))
		} else if in.Err() == nil {
			s.reply(request, s.get(id, &sub))
		}
	case opTake, opTakeParked:
		request, id, from := RequestID(in.Uint()), ConsumerID(in.Uint()), ID(in.Uint())
		var messages []MessageID
		codeMessageIDs(c, &messages)
		s.reply(request, m.onMessages(from, func(q *queue) Reply {
			switch {
			case op == opTake:
				return s.take(id, &q.main, messages)
			case q.parking == nil:
				return Reply{Status: Empty}
			}
			return s.take(id, &q.parking.feed, messages)
		}))
	case opYield:
		s.consumers[ConsumerID(in.Uint())].yield()
	case opCancel:
		request, consumer := RequestID(in.Uint()), s.consumers[ConsumerID(in.Uint())]
		s.reply(request, consumer.leave(func() { consumer.cancel() }))
	case opInspect, opPurge, opSeal, opDelete, opRemove, opImport, opStream, opOffer, opForwarded, opRecallReadAhead, opAskForRoom:
		request, id := RequestID(in.Uint()), ID(in.Uint())
		s.reply(request, m.runOnQueue(op, id, c))
	default:
		in.Fail(fmt.Errorf("%w: unknown command %d in a log entry", codec.ErrMalformed, op))
	}
}

func (m *Machine) runOnQueue(op byte, id ID, c *codec.Coder) Reply {
	in := &c.In
	switch op {
	case opInspect:
		use := in.Bool()
		return m.onQueue(id, func(q *queue) Reply {
			if use {
				q.use()
			}
			return Reply{}
		})
	case opPurge:
		return m.onMessages(id, (*queue).purge)
	case opRecallReadAhead:
		return m.onQueue(id, func(q *queue) Reply {
			if !q.recallReserves() {
				return Reply{Status: Unfinished}
			}
			return Reply{}
		})
	case opAskForRoom:
		size := int(in.Uint())
		return m.onQueue(id, func(q *queue) Reply { return Reply{Data: []Verdict{q.judge(InOrder, size, size)}} })
	case opOffer:
		return m.offer(id, in)
	case opForwarded:
		var list []Forwarded
		codeForwarded(c, &list)
		return m.forwarded(id, list)
	case opSeal:
		ifUnused, ifEmpty := in.Bool(), in.Bool()
		return m.onQueue(id, func(q *queue) Reply { return q.seal(ifUnused, ifEmpty) })
	case opRemove:
		message := MessageID(in.Uint())
		return m.onMessages(id, func(q *queue) Reply { return q.remove(message) })
	case opImport:
		parcel := in.Bytes()
		return m.onQueue(id, func(q *queue) Reply { return q.importParcel(parcel) })
	case opStream:
		command := in.Bytes()
		return m.onQueue(id, func(q *queue) Reply {
			if q.stream == nil {
				return Reply{Status: Unsupported}
			}
			return q.stream.command(command)
		})
	default:
		return m.deleteQueue(id)
	}
}

// onQueue runs a request on a queue that is fit for use, and adds its counts to the reply.
func (m *Machine) onQueue(id ID, request func(*queue) Reply) Reply {
	q := m.living(id)
	if q == nil {
		return Reply{Status: NotFound}
	}
	if q.doomed {
		return Reply{Status: Deleting}
	}
	reply := request(q)
	info := q.info()
	reply.Ready, reply.Consumers = uint64(info.Ready), uint64(info.Consumers)
	return reply
}

// onMessages is onQueue for requests that take messages out, which a stream never does.
func (m *Machine) onMessages(id ID, request func(*queue) Reply) Reply {
	return m.onQueue(id, func(q *queue) Reply {
		if q.stream != nil {
			return Reply{Status: Unsupported}
		}
		return request(q)
	})
}
