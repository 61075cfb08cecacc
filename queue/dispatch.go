package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// dispatch delivers until the dispatcher runs out of messages, its consumers of room, or the
// entry of effort.
func (d *dispatcher) dispatch() {
	if d.heldUp() {
		return
	}
	if d.single {
		d.elect()
	}
	if d.queue.config.Paused && d != d.queue.outbox || d.awaitsLoans() {
		return
	}
	for d.ready.count > 0 {
		c := d.nextConsumer()
		if c != nil && d.queue.machine.exhausted() {
			d.queue.continueLater()
			return
		}
		if c == nil || !d.deliverNext(c) {
			return
		}
		c.endTurn()
	}
}

// elect picks the single active consumer. One that is outranked or has timed out
// keeps its place until it holds nothing, so that two never work at once.
func (d *dispatcher) elect() {
	if a := d.active; a != nil && a.held.count > 0 && (!a.cancelled || a.timedOut) {
		return
	}
	d.active = nil
	if len(d.consumers) > 0 {
		d.active = d.consumers[0].consumer
	}
}

func (d *dispatcher) nextConsumer() *consumer {
	if d.single {
		if d.elect(); len(d.consumers) > 0 && d.active == d.consumers[0].consumer && d.active.hasRoom() && d.active.share.mayReceive() {
			return d.active
		}
		return nil
	}
	for len(d.open) > 0 {
		if c := d.open[0].open[0]; !c.hasRoom() {
			c.leaveOrder()
		} else if c.share.mayReceive() {
			return c
		}
	}
	return nil
}

// deliverNext gives c the next message that may be delivered, if there is one.
func (d *dispatcher) deliverNext(c *consumer) bool {
	q := d.queue
	grouped := q.config.MessageGroups && d.isMain()
	for {
		var r ref
		var data []byte
		var ok bool
		l, seq := d.nextWaiting(grouped)
		if l != nil && d.throttled() {
			if l = nil; len(d.returned) == 0 {
				d.retryLater()
			}
		}
		if d.returnedComesFirst(l, seq) {
			if !c.mayHave(&d.returned[0].ref) {
				return false
			}
			r = d.takeAside(d.returned[0].asideMessage)
			if data, ok = d.load(r.id); !ok {
				return false
			}
		} else if l == nil {
			return false
		} else if data, ok = d.peek(&r, l, seq); !ok || !c.mayHave(&r) {
			return false
		} else if grouped && !d.claimTurn(l, &r) {
			if q.machine.charge(len(data)); !q.spend() {
				return false
			}
			continue
		} else {
			d.takeWaiting(l, &r)
		}
		if d.deadline(&r) >= q.machine.now {
			c.deliver(&r, data, wire.Waited)
			return true
		}
		if d.kill(r, message.Expired); !q.spend() {
			return false
		}
	}
}

// nextWaiting returns the level to serve next and its first message, or nil.
func (d *dispatcher) nextWaiting(skipBlocked bool) (best *level, first uint64) {
	aging := d.queue.config.PriorityAging
	var bestStart int64
	for _, l := range d.levels {
		var from uint64
		if skipBlocked {
			from = l.scan
		}
		seq, ok := l.waiting.Next(from)
		if !ok {
			continue
		}
		if aging == 0 || len(d.levels) == 1 {
			return l, seq
		}
		// One level is worth one interval of waiting, so a message ranks as if it had
		// arrived that much later for each level below the top.
		record, err := l.source.Read(seq)
		if !d.queue.machine.check(err) {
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
func (d *dispatcher) returnedComesFirst(l *level, seq uint64) bool {
	if len(d.returned) == 0 {
		return false
	}
	config := &d.queue.config
	return l == nil || config.Kind != wire.Classic || config.PriorityAging > 0 || d.returned[0].id < wire.NewMessageID(l.slot, seq)
}

// head returns the first ready message, whatever its group. There must be one.
func (d *dispatcher) head() wire.MessageID {
	l, seq := d.nextWaiting(false)
	if d.returnedComesFirst(l, seq) {
		return d.returned[0].id
	}
	if l == nil {
		return 0 // Only after a failed read, which stops the machine.
	}
	return wire.NewMessageID(l.slot, seq)
}
