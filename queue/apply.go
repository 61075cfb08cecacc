package queue

import (
	"encoding/binary"
	"fmt"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// run applies the commands of the epoch's next batch.
func (ep *epoch) run(commands []byte) {
	m := ep.machine
	in := codec.NewReader(commands)
	refusal := wire.Event{Kind: wire.Refused, Sequence: ep.applied, First: -1}
	for publishes := 0; in.Len() > 0 && m.err == nil; {
		if !m.bounded {
			m.effort = max(m.effort, 0) + effortPerCommand
		}
		switch op := in.Byte(); op {
		case wire.OpPublish:
			m.dispatchDirty()
			if !m.publish(&in) {
				ep.refuse(&refusal, publishes)
			}
			publishes++
		case wire.OpSettle:
			c, outcome, first := ep.consumer(in.Uint()), wire.Outcome(in.Uint()), in.Uint()
			if last := in.Take(8); last != nil && c != nil {
				c.settle(first, binary.LittleEndian.Uint64(last), outcome)
			}
		case wire.OpCredit:
			if c, bytes := ep.consumer(in.Uint()), int64(in.Uint()); c != nil {
				c.credit += bytes
				c.reopen()
			}
		case wire.OpReadAhead:
			if c, messages := ep.consumer(in.Uint()), uint32(in.Uint()); c != nil {
				c.setReadAhead(messages)
			}
		case wire.OpPollMore:
			request, c, sent, messages, bytes := wire.RequestID(in.Uint()), ep.consumer(in.Uint()), in.Uint(), uint32(in.Uint()), int64(in.Uint())
			ep.reply(request, c.pollMore(sent, messages, bytes))
		case wire.OpUnlessRefused:
			if last, length := int(in.Uint()), in.Uint(); refusal.First >= 0 && refusal.Last >= publishes-last {
				in.Take(length)
			}
		case wire.OpRecall:
			request, c, seen := wire.RequestID(in.Uint()), ep.consumer(in.Uint()), in.Uint()
			if c != nil {
				c.recall(seen)
			}
			ep.replyAfterTasks(c, request, wire.Reply{})
		case wire.OpClose:
			request, c, seen, outcome := wire.RequestID(in.Uint()), ep.consumer(in.Uint()), in.Uint(), wire.Outcome(in.Uint())
			ep.replyAfterTasks(c, request, c.leave(func() { c.close(seen, outcome) }))
		default:
			m.dispatchDirty()
			ep.runRequest(op, &in)
		}
	}
	if refusal.First >= 0 {
		ep.emit(&refusal)
	}
	m.check(in.Err())
}

// refuse extends the run of refused publishes, or reports it and starts another.
func (ep *epoch) refuse(run *wire.Event, publish int) {
	if run.First >= 0 && run.Last != publish-1 {
		ep.emit(run)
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
	data := wire.ReadSized(in)
	if !m.check(m.incoming.Decode(data)) {
		return true
	}
	if count > 1 {
		defer m.beginCopies(data, count).EndCopies()
	}
	accepted := true
	for range count {
		if q := m.living(wire.ID(targets.Uint())); q != nil {
			accepted = q.fundedPublish(data, &m.incoming) && accepted
		}
	}
	return accepted
}

// runRequest applies any command that is too rare to need speed.
func (ep *epoch) runRequest(op byte, shared *codec.Reader) {
	// The copy escapes to the heap, so that the reader of the busy commands need not.
	c := codec.Decoder(nil)
	c.In = *shared
	m, in := ep.machine, &c.In
	defer func() { *shared = *in }()
	switch op {
	case wire.OpConfigure, wire.OpConfigureSafekeeping:
		id, version := wire.ID(in.Uint()), in.Uint()
		var config wire.Config
		if config.Code(c); op == wire.OpConfigureSafekeeping {
			config.CodeSafekeeping(c)
		}
		if in.Err() == nil {
			m.configure(id, version, &config)
		}
	case wire.OpRaiseLevel:
		m.raiseLevel(in)
	case wire.OpSetPool:
		if p, prefetch := ep.pools[in.Uint()], uint32(in.Uint()); p != nil {
			p.setPrefetch(prefetch)
		}
	case wire.OpConsume, wire.OpGet, wire.OpPoll:
		request, id := wire.RequestID(in.Uint()), wire.ConsumerID(in.Uint())
		var sub wire.Subscription
		switch sub.Code(c); {
		case in.Err() != nil:
		case op == wire.OpConsume:
			ep.reply(request, ep.consume(id, &sub))
		case op == wire.OpGet:
			ep.reply(request, ep.get(id, &sub))
		default:
			ep.reply(request, ep.poll(id, &sub))
		}
		m.noteServed(sub.Queue)
	case wire.OpTake, wire.OpTakeParked:
		request, id, from := wire.RequestID(in.Uint()), wire.ConsumerID(in.Uint()), wire.ID(in.Uint())
		var messages []wire.MessageID
		wire.CodeMessageIDs(c, &messages)
		ep.reply(request, m.onMessages(from, func(q *queue) wire.Reply {
			switch {
			case op == wire.OpTake && q.awaitsPoller():
				return wire.Reply{Status: wire.Unfinished}
			case op == wire.OpTake:
				return ep.take(id, &q.main, messages)
			case q.parking == nil:
				return wire.Reply{Status: wire.Empty}
			}
			return ep.take(id, &q.parking.dispatcher, messages)
		}))
		m.noteServed(from)
	case wire.OpOfferToMany:
		request := wire.RequestID(in.Uint())
		ep.reply(request, m.offerToMany(in))
	case wire.OpLimitState:
		request, bytes := wire.RequestID(in.Uint()), int64(in.Uint())
		ep.limitState(bytes)
		ep.reply(request, wire.Reply{})
	case wire.OpYield:
		ep.consumer(in.Uint()).yield()
	case wire.OpCancel:
		request, consumer := wire.RequestID(in.Uint()), ep.consumer(in.Uint())
		ep.reply(request, consumer.leave(func() { consumer.cancel() }))
	case wire.OpInspect, wire.OpPurge, wire.OpSeal, wire.OpDelete, wire.OpRemove, wire.OpImport, wire.OpStream, wire.OpOffer, wire.OpForwarded, wire.OpRecallReadAhead, wire.OpAskForRoom, wire.OpSync:
		request, id := wire.RequestID(in.Uint()), wire.ID(in.Uint())
		ep.reply(request, m.runOnQueue(op, id, c))
	default:
		in.Fail(fmt.Errorf("%w: unknown command %d in a log entry", codec.ErrMalformed, op))
	}
}

func (m *Machine) runOnQueue(op byte, id wire.ID, c *codec.Coder) wire.Reply {
	in := &c.In
	switch op {
	case wire.OpInspect:
		use := in.Bool()
		return m.onQueue(id, func(q *queue) wire.Reply {
			if use {
				q.use()
			}
			reply := unfinishedIf(q.busy())
			if m.safekeeping() {
				reply.Count = q.counters.Delivered + q.counters.DeliveredNoAck
			}
			return reply
		})
	case wire.OpSync:
		return m.onQueue(id, func(q *queue) wire.Reply {
			q.needSync()
			return unfinishedIf(q.hasTasks())
		})
	case wire.OpPurge:
		return m.runPurge(id)
	case wire.OpRecallReadAhead:
		return m.onIdleQueue(id, func(q *queue) wire.Reply { return unfinishedIf(!q.recallReadAhead()) })
	case wire.OpAskForRoom:
		size := int(in.Uint())
		return m.onQueue(id, func(q *queue) wire.Reply { return wire.Reply{Data: []wire.Verdict{q.judge(wire.InOrder, size, size)}} })
	case wire.OpOffer:
		return m.offer(id, in)
	case wire.OpForwarded:
		var list []wire.Forwarded
		wire.CodeForwarded(c, &list)
		return m.forwarded(id, list)
	case wire.OpSeal:
		ifUnused, ifEmpty := in.Bool(), in.Bool()
		return m.onIdleQueue(id, func(q *queue) wire.Reply { return q.seal(ifUnused, ifEmpty) })
	case wire.OpRemove:
		which := wire.MessageID(in.Uint())
		return m.onMessages(id, func(q *queue) wire.Reply { return q.remove(which) })
	case wire.OpImport:
		batch := in.Bytes()
		return m.onQueue(id, func(q *queue) wire.Reply { return q.importBatch(batch) })
	case wire.OpStream:
		return m.onStream(id, in.Bytes())
	default:
		return m.deleteQueue(id)
	}
}

// onQueue runs a request on a queue that is fit for use, and adds its counts to the reply.
func (m *Machine) onQueue(id wire.ID, request func(*queue) wire.Reply) wire.Reply {
	q := m.living(id)
	if q == nil {
		return wire.Reply{Status: wire.NotFound}
	}
	if q.deleting {
		return wire.Reply{Status: wire.Deleting}
	}
	reply := request(q)
	info := q.info()
	reply.Ready, reply.Consumers = uint64(info.Ready), uint64(info.Consumers)
	return reply
}

// onIdleQueue is onQueue for requests that must find earlier commands done, and that take effort.
func (m *Machine) onIdleQueue(id wire.ID, request func(*queue) wire.Reply) wire.Reply {
	return m.onQueue(id, func(q *queue) wire.Reply {
		if q.busy() || m.exhausted() {
			return wire.Reply{Status: wire.Unfinished}
		}
		return request(q)
	})
}

// onMessages is onIdleQueue for requests that take messages out, which a stream never does.
func (m *Machine) onMessages(id wire.ID, request func(*queue) wire.Reply) wire.Reply {
	return m.onIdleQueue(id, func(q *queue) wire.Reply {
		if q.stream != nil {
			return wire.Reply{Status: wire.Unsupported}
		}
		return request(q)
	})
}

func unfinishedIf(unfinished bool) (reply wire.Reply) {
	if unfinished {
		reply.Status = wire.Unfinished
	}
	return reply
}
