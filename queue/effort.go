package queue

import (
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// Effort is how a machine keeps one entry from stalling its shard. An entry has the same
// amount for each of three things: jobs that earlier entries left over, timers, and its own
// commands. It is counted and never timed, so replicas stop at the same place.
//
// The first feature level counts only what a queue does on its own account, such as expiring
// messages. From feature.Safekeeping on, all work counts.
const (
	// effortPerEntry is in steps. A step is about what it takes to expire a small message.
	effortPerEntry = 8192
	// effortPerCommand is what each command adds at the first level.
	effortPerCommand = 4
	// effortPerPublish pays for delivering a message, or for dropping another in its place.
	effortPerPublish = 2
	// effortPerSettle pays for about 250 acks, or a few other outcomes.
	effortPerSettle = 8
	// deepestDebt is how far an entry overspends for the messages that cannot wait.
	deepestDebt = 4 * effortPerEntry
)

// Costs are in bytes, so that a large message counts for more than a small one.
const (
	bytesPerEffort = 1024

	costOfVisit    = 8 // Looking at one item of a list.
	costOfAck      = 32
	costOfDelivery = 256
	costOfRelease  = 256 // Freeing one run of messages in a lane.
	costOfStep     = bytesPerEffort
	costOfReturn   = 2 * costOfStep // Any outcome but an ack.
)

// charge counts work that has been done. It must not depend on whether the machine leads.
func (m *Machine) charge(cost int) {
	if m.bounded {
		total := uint(m.oddCost + cost)
		m.effort -= int(total / bytesPerEffort)
		m.oddCost = int(total % bytesPerEffort)
	}
}

// exhausted reports whether further work has to wait for another entry.
func (m *Machine) exhausted() bool { return m.effort <= 0 && m.bounded }

// spend takes one step of the entry's effort. With none left it asks for another entry.
func (q *queue) spend() bool {
	m := q.machine
	if m.effort <= 0 || m.err != nil {
		q.wakeBy(m.now)
		return false
	}
	m.effort--
	return true
}

// due reports whether it is time for something, and there is effort left to do it.
// If it is too early, the queue wakes then.
func (q *queue) due(at int64) bool {
	if at > q.machine.now {
		q.wakeBy(at)
		return false
	}
	return q.spend()
}

// fundedPublish is publish with effort of its own, so that deliveries and length limits keep up
// with any rate of publishing. No other command gets what it leaves.
func (q *queue) fundedPublish(data []byte, msg *message.Message) bool {
	m := q.machine
	if !m.bounded {
		m.effort += effortPerCommand
		return q.publish(data, msg)
	}
	before, start, own := m.effort, m.effort, effortPerPublish
	if q.cannotWait(msg) {
		// Dead-lettering a message of the same size handles its bytes three times.
		if own += 3 * len(data) / bytesPerEffort; before > -deepestDebt {
			start = max(before, 0)
		}
	}
	m.effort = start + own
	accepted := q.publish(data, msg)
	m.effort = before + min(m.effort-start, 0)
	return accepted
}

// settleOnDebt lets a small settle finish in an entry that other commands have exhausted, and reports
// whether it did. As a task it would hold up its queue, and messages that cannot wait would be dropped
// or refused. Acks are cheap, so they need not know whether such messages will come.
func (c *consumer) settleOnDebt(t *task) (done bool) {
	q, m := c.dispatcher.queue, c.epoch.machine
	before := m.effort
	if t.kind != settleTask || before <= -deepestDebt || t.outcome != wire.Ack && !q.cannotWait(&message.Message{}) {
		return false
	}
	m.effort = effortPerSettle
	done = c.settleSome(t)
	m.effort += before - effortPerSettle
	return done
}

// cannotWait reports whether putting off a message's delivery could get a message dropped or refused.
func (q *queue) cannotWait(msg *message.Message) bool {
	const shortTTL = 1000
	ttl := &q.config.MessageTTL
	return q.config.HasLengthLimit() || ttl.Set && ttl.Value < shortTTL || msg.TTL.Set && msg.TTL.Value < shortTTL
}
