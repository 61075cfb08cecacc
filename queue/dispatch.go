package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// dispatch delivers until the feed runs out of messages, or its consumers of room.
func (f *feed) dispatch() {
	if f.single {
		f.elect()
	}
	if f.queue.config.Paused && f != f.queue.outbox || f.awaitsLoans() {
		return
	}
	for f.ready.count > 0 {
		c := f.nextConsumer()
		if c == nil || !f.deliverNext(c) {
			return
		}
		f.endTurn(c)
	}
}

// endTurn sends a consumer to the back of those of its priority.
func (f *feed) endTurn(c *consumer) {
	c.turn = f.queue.machine.nextCount()
	if len(f.open) > 1 && c.openPosition != 0 {
		f.open.fix(c.openPosition)
	}
}

// elect picks the single active consumer. One that is outranked or has timed out
// keeps its place until it holds nothing, so that two never work at once.
func (f *feed) elect() {
	if a := f.active; a != nil && a.held.count > 0 && (!a.cancelled || a.timedOut) {
		return
	}
	f.active = nil
	if len(f.consumers) > 0 {
		f.active = f.consumers[0]
	}
}

func (f *feed) nextConsumer() *consumer {
	if f.single {
		if f.elect(); len(f.consumers) > 0 && f.active == f.consumers[0] && f.active.hasRoom() {
			return f.active
		}
		return nil
	}
	for len(f.open) > 0 {
		if c := f.open[0]; c.hasRoom() {
			return c
		}
		f.open.remove(1)
	}
	return nil
}

// deliverNext gives c the next message that may be delivered, if there is one.
func (f *feed) deliverNext(c *consumer) bool {
	q := f.queue
	grouped := q.config.MessageGroups && f.isMain()
	for {
		var r ref
		var data []byte
		var ok bool
		l, seq := f.nextWaiting(grouped)
		if f.returnedComesFirst(l, seq) {
			r = f.takeAside(f.returned[0].asideMessage)
			if data, ok = f.load(r.id); !ok {
				return false
			}
		} else if l == nil {
			return false
		} else if data, ok = f.peek(&r, l, seq); !ok {
			return false
		} else if grouped && !f.claimTurn(l, &r) {
			if !q.spend() {
				return false
			}
			continue
		} else {
			f.takeWaiting(l, &r)
		}
		if f.deadline(&r) >= q.machine.now {
			c.deliver(&r, data)
			return true
		}
		if f.kill(r, message.Expired); !q.spend() {
			return false
		}
	}
}

// nextWaiting returns the level to serve next and its first message, or nil.
func (f *feed) nextWaiting(skipBlocked bool) (best *level, first uint64) {
	aging := f.queue.config.PriorityAging
	var bestStart int64
	for _, l := range f.levels {
		var from uint64
		if skipBlocked {
			from = l.scan
		}
		seq, ok := l.waiting.Next(from)
		if !ok {
			continue
		}
		if aging == 0 || len(f.levels) == 1 {
			return l, seq
		}
		// One level is worth one interval of waiting, so a message ranks as if it had
		// arrived that much later for each level below the top.
		record, err := l.source.Read(seq)
		if !f.queue.machine.check(err) {
			return nil, 0
		}
		if start := record.At + int64(l.slot)*aging; best == nil || start <= bestStart {
			best, first, bestStart = l, seq, start
		}
	}
	return best, first
}

// returnedComesFirst reports whether a returned message goes before that waiting one.
// Only a classic queue lets a higher priority overtake it.
func (f *feed) returnedComesFirst(l *level, seq uint64) bool {
	if len(f.returned) == 0 {
		return false
	}
	config := &f.queue.config
	return l == nil || config.Kind != wire.Classic || config.PriorityAging > 0 || f.returned[0].id < wire.NewMessageID(l.slot, seq)
}

// head returns the first ready message, whatever its group. There must be one.
func (f *feed) head() wire.MessageID {
	l, seq := f.nextWaiting(false)
	if f.returnedComesFirst(l, seq) {
		return f.returned[0].id
	}
	if l == nil {
		return 0 // Only after a failed read, which stops the machine.
	}
	return wire.NewMessageID(l.slot, seq)
}
