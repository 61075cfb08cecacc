package queue

import (
	"slices"

	"github.com/warrenmq/warren/queue/internal/seqset"
)

// markAhead is how many messages of a classic queue are delivered for one fsync, and
// so how many a crash may flag as redelivered although they were not.
const markAhead = 1024

// markDelivered keeps the promise of the redelivered flag on a local shard, whose log
// may lose the acks that led to a delivery. A message goes out only from below a mark
// that is on disk.
func (d *dispatcher) markDelivered(r *ref) {
	q := d.queue
	if r.transient || !q.config.Durable {
		return
	}
	if l := d.level(r.id.Slot()); r.id.Seq() >= l.mark {
		l.mark = r.id.Seq() + markAhead
		q.machine.marked[l] = struct{}{}
		q.needSync()
	}
}

func (m *Machine) clearMarks() {
	for l := range m.marked {
		l.dispatcher.queue.beforeChange()
		l.mark = 0
	}
	clear(m.marked)
}

// recover brings a local shard back after its node has stopped, cleanly or not. It takes
// one entry whatever the effort, since no client is served until it is done.
func (m *Machine) recover() {
	m.beforeChangingAll()
	m.result.NeedsSync, m.bounded = true, false
	defer func() { m.bounded = m.safekeeping() }()
	// What tasks give back may have gone out again in a lost tail, so they come before the flags.
	for _, q := range sortedValues(m.queues) {
		if q.hasTasks() {
			q.runTasks()
		}
	}
	for _, ep := range slices.Clone(m.ending) {
		ep.proceed()
	}
	for l := range m.marked {
		l.suspect = max(l.suspect, min(l.mark, l.lane.Next()))
		for _, a := range l.dispatcher.aside {
			// Its group's turn had reached it, so it may have gone out too.
			if a.acquired == 0 && a.id.Slot() == l.slot && a.id.Seq() < l.suspect {
				a.acquired = 1
			}
		}
	}
	m.clearMarks()
	for _, ep := range sortedValues(m.epochs) {
		ep.end(shardRestarted)
	}
	for _, q := range sortedValues(m.queues) {
		q.use() // Nobody could while the node was down.
		if !q.config.Durable {
			q.purge()
			continue
		}
		if q.main.dropTransient(); q.parking != nil {
			q.parking.dispatcher.dropTransient()
		}
		q.restartRecount()
	}
}

func (d *dispatcher) dropTransient() {
	for _, l := range d.levels {
		d.ready = d.ready.plus(tally{-int64(l.transient.Len()), -l.transientBytes})
		for from, to := range l.transient.Ranges() {
			l.source.ReleaseRange(from, to)
			for seq := from; seq < to; seq++ {
				l.waiting.Remove(seq)
			}
		}
		l.transient, l.transientBytes = seqset.Set{}, 0
	}
	for _, a := range sortedValues(d.aside) {
		if a.transient {
			d.finish(d.takeAside(a))
		}
	}
}
