package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/queue/internal/paged"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// deadline returns when a message expires: from that instant on, if it is not held.
func (d *dispatcher) deadline(r *ref) int64 {
	deadline := r.ownDeadline()
	if ttl := &d.queue.config.MessageTTL; ttl.Set && d.ownsMessages() {
		deadline = min(deadline, r.arrived+ttl.Value)
	}
	return deadline
}

func (r *ref) ownDeadline() int64 {
	if r.ttl == noTTL {
		return never
	}
	return r.arrived + r.ttl
}

// expiryRun stands for the waiting messages from one id up to another that have one
// and the same TTL of their own. They expire in order, so the run needs only the
// first one's deadline, however many they are and whatever lies between them.
type expiryRun struct {
	from, to wire.MessageID
	ttl      int64
	deadline int64 // Of from, which may have left since.
}

func (r expiryRun) Before(other expiryRun) bool {
	return cmp.Or(cmp.Compare(r.deadline, other.deadline), cmp.Compare(r.from, other.from),
		cmp.Compare(r.to, other.to), cmp.Compare(r.ttl, other.ttl)) < 0
}

type expiryRuns struct {
	pending paged.Heap[expiryRun] // It follows the runs that can grow: those started last, oldest first.
	pruneAt int                   // The size at which to prune all, or from feature.Safekeeping on where to prune next.
}

const (
	// maxGrowingRuns is how many different TTLs can be interleaved at no cost.
	maxGrowingRuns = 16
	// maxRunGap bounds the other messages that a run reads past to reach its next.
	maxRunGap = 64
)

// watchTTL makes sure that a waiting message expires on time, wherever it stands.
func (d *dispatcher) watchTTL(r *ref) {
	runs := &d.runs
	for _, i := range runs.pending.Followed {
		if run := runs.pending.At(i); run.ttl == r.ttl && r.id >= run.from && r.id < run.to+maxRunGap {
			run.to = max(run.to, r.id+1)
			runs.pending.Set(i, run)
			return
		}
	}
	if d.queue.machine.safekeeping() {
		d.pruneSomeRuns()
	} else if runs.pending.Len() > runs.pruneAt {
		d.pruneRuns()
	}
	if growing := &runs.pending.Followed; len(*growing) == maxGrowingRuns {
		*growing = slices.Delete(*growing, 0, 1)
	}
	runs.pending.PushFollowed(expiryRun{from: r.id, to: r.id + 1, ttl: r.ttl, deadline: r.arrived + r.ttl})
}

// firstWaiting returns the first message in the run's range that still waits.
func (d *dispatcher) firstWaiting(run expiryRun) (*level, uint64, bool) {
	l := d.level(run.from.Slot())
	seq, ok := l.waiting.Next(run.from.Seq())
	return l, seq, ok && seq < run.to.Seq()
}

// pruneSomeRuns forgets runs whose messages were consumed long before their deadline. It looks
// at a few for each new one, which keeps the spent ones in proportion to the rest.
func (d *dispatcher) pruneSomeRuns() {
	const looks = 4
	runs := &d.runs
	for i := 0; i < looks && runs.pending.Len() > 0; i++ {
		at := int(uint(runs.pruneAt) % uint(runs.pending.Len()))
		runs.pruneAt = at + 1
		if _, _, waits := d.firstWaiting(runs.pending.At(at)); !waits {
			runs.pending.Remove(at)
		}
	}
}

// pruneRuns is the first level's way, which looks at all of them at once.
func (d *dispatcher) pruneRuns() {
	d.runs.pending.Filter(func(run expiryRun) bool {
		_, _, waits := d.firstWaiting(run)
		return waits
	})
	d.runs.pruneAt = 2*d.runs.pending.Len() + 64
}

// expire kills the waiting messages whose time is up.
func (d *dispatcher) expire() {
	if ttl := d.queue.config.MessageTTL; ttl.Set {
		for _, l := range d.levels {
			d.expireHead(l, ttl.Value)
		}
	}
	runs := &d.runs
	for runs.pending.Len() > 0 && d.queue.due(runs.pending.At(0).deadline) {
		if run := runs.pending.At(0); d.advanceRun(&run) {
			runs.pending.Set(0, run)
			runs.pending.Fix(0)
		} else {
			runs.pending.Remove(0)
		}
	}
}

// expireHead applies the queue's own TTL, under which a level expires in order.
func (d *dispatcher) expireHead(l *level, ttl int64) {
	for seq, ok := l.waiting.Next(0); ok; seq, ok = l.waiting.Next(0) {
		var r ref
		if _, ok := d.peek(&r, l, seq); !ok || !d.queue.due(r.arrived+ttl) {
			return
		}
		d.takeWaiting(l, &r)
		d.kill(r, message.Expired)
	}
}

// advanceRun takes one step in a run that is due, and reports whether it goes on.
func (d *dispatcher) advanceRun(run *expiryRun) bool {
	l, seq, ok := d.firstWaiting(*run)
	if !ok {
		return false
	}
	var r ref
	if _, ok := d.peek(&r, l, seq); !ok {
		return true
	}
	run.from, run.deadline = r.id+1, r.arrived+run.ttl
	if r.ttl == run.ttl && run.deadline > d.queue.machine.now {
		run.from = r.id
	} else if r.ttl == run.ttl {
		d.takeWaiting(l, &r)
		d.kill(r, message.Expired)
	} else {
		d.queue.machine.charge(int(r.size))
	}
	return run.from < run.to
}
