package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// leftover is what a queue has yet to do for commands that were applied.
//
// Invariant: tasks run in the order of their commands. Until the last has ended the queue
// delivers nothing, and answers Unfinished to requests that would see the difference. So
// clients find it as if each command had been done whole.
type leftover struct {
	job    job
	tasks  []task
	purged []*purged
}

type taskKind uint8

// The kinds of task. The numbers are stored: only add to them.
const (
	settleTask     taskKind = iota // Gives deliveries an outcome.
	delayTask                      // Takes them back for the queue's disconnected timeout.
	claimHeldTask                  // Gives them their groups' turns.
	claimAsideTask                 // Does so for the messages aside, from the id first on.
	replyTask                      // Answers the request numbered first.
)

// task is the rest of one command.
type task struct {
	epoch       wire.Epoch
	consumer    wire.ConsumerID
	first, last uint64 // The deliveries that are left.
	kind        taskKind
	outcome     wire.Outcome
	chosen      bool // See dispatcher.requeue.
	status      wire.Status
}

func (q *queue) hasTasks() bool { return q.leftover != nil && len(q.leftover.tasks) > 0 }

// busy reports whether messages are still on their way back from consumers.
func (q *queue) busy() bool { return q.hasTasks() || q.hasEndedMembers() || q.machine.damage.holding }

// heldUp reports whether the dispatcher must deliver nothing for now.
func (d *dispatcher) heldUp() bool {
	q := d.queue
	return (q.hasTasks() || q.dismissing) && d != q.outbox || q.hasEndedMembers() || q.machine.damage.holding && q.holdForDamage()
}

// divisible reports whether what the dispatcher's consumers give back may take several
// entries. The consumer of an outbox holds too little for that to be needed.
func (d *dispatcher) divisible() bool { return d.queue.machine.bounded && d != d.queue.outbox }

func (q *queue) newLeftover() *leftover { return &leftover{job: job{owner: q}} }

// continueLater makes sure that the queue gets a turn in a later entry.
func (q *queue) continueLater() *leftover {
	if q.leftover == nil {
		q.leftover = q.newLeftover()
	}
	q.machine.startJob(&q.leftover.job)
	return q.leftover
}

func (q *queue) addTask(t *task) {
	l := q.continueLater()
	l.tasks = append(l.tasks, *t)
}

// perform does as much of a task as it may now, and leaves the rest for later.
func (c *consumer) perform(t *task) {
	d := c.dispatcher
	if c.held.count == 0 || t.first > t.last {
		return
	}
	if d.queue.hasTasks() && d.divisible() || !c.advance(t) && !c.settleOnDebt(t) {
		t.epoch, t.consumer = c.epoch.Epoch, c.id
		d.queue.addTask(t)
	}
}

// advance reports whether it has finished the task.
func (c *consumer) advance(t *task) (done bool) {
	switch t.kind {
	case delayTask:
		return c.delaySome(t)
	case claimHeldTask:
		return c.claimHeldTurns(t)
	default:
		return c.settleSome(t)
	}
}

// replyAfterTasks answers a command on a consumer, which may be nil, once all of it is done.
func (ep *epoch) replyAfterTasks(c *consumer, request wire.RequestID, reply wire.Reply) {
	if c != nil && request != 0 && c.held.count > 0 && c.dispatcher.queue.hasTasks() {
		c.dispatcher.queue.addTask(&task{kind: replyTask, epoch: ep.Epoch, first: uint64(request), status: reply.Status})
	} else {
		ep.reply(request, reply)
	}
}

// proceed is the queue's turn as a job.
func (q *queue) proceed() {
	l := q.leftover
	if q.hasTasks() {
		q.runTasks()
	}
	q.releasePurged()
	if len(l.tasks)+len(l.purged) > 0 {
		q.continueLater()
	} else {
		q.dropLeftover()
	}
	q.markAllDirty()
}

func (q *queue) dropLeftover() {
	if q.leftover != nil {
		q.machine.stopJob(&q.leftover.job)
		q.leftover = nil
	}
}

func (q *queue) runTasks() {
	m, l := q.machine, q.leftover
	for ; len(l.tasks) > 0; l.tasks = l.tasks[1:] {
		if m.exhausted() || m.err != nil || !q.runTask(&l.tasks[0]) {
			return
		}
		m.charge(costOfRelease)
	}
	l.tasks = nil
	q.wakeBy(m.now) // Consumer timeouts and x-expires have waited for this.
}

func (q *queue) runTask(t *task) (done bool) {
	ep := q.machine.findEpoch(t.epoch)
	switch {
	case t.kind == claimAsideTask:
		return q.main.claimAsideTurns(t)
	case ep == nil:
	case t.kind == replyTask:
		ep.reply(wire.RequestID(t.first), wire.Reply{Status: t.status})
	case ep.consumers[t.consumer] != nil:
		return ep.consumers[t.consumer].advance(t)
	}
	return true
}

// markAllDirty starts at another dispatcher each time, since the first may use all the effort.
func (q *queue) markAllDirty() {
	all := slices.Collect(q.dispatchers())
	start := int(mix(q.machine.counter) % uint64(len(all)))
	for i := range all {
		all[(start+i)%len(all)].markDirty()
	}
	q.machine.charge(len(all) * costOfVisit)
}

func (l *leftover) code(c *codec.Coder, q *queue) {
	l.job.code(c, q.machine)
	codec.ChangingList(c, &l.tasks, func(c *codec.Coder, t *task) {
		codec.Uints(c, &t.kind)
		codec.Uints(c, &t.epoch.Node, &t.epoch.ID, &t.first, &t.last)
		codec.Uints(c, &t.consumer)
		codec.Uints(c, &t.outcome)
		codec.Uints(c, &t.status)
		c.Bools(&t.chosen)
	})
	codec.Pointers(c, &l.purged, func(p *purged) { p.code(c, q) })
}
