package shard

import (
	"time"

	"github.com/warrenmq/warren/broker/internal/shard/internal/tick"
	"github.com/warrenmq/warren/queue"
)

// Waits are counted in ticks, so a node that was itself frozen blames nobody.
const (
	// patienceTicks is how long a link waits for a leader, or for its answer.
	patienceTicks = 10 * tick.PerSecond
	// homeTicks is how long it waits for the connection to a classic queue's node.
	homeTicks = 2 * tick.PerSecond
	// comebackGrace is how long a command waits for a shard that is known to be away.
	comebackGrace = 500 * time.Millisecond
)

// route is what a link knows of the shard's leader.
type route struct {
	leader string // Empty if unknown.
	term   uint64
	// resuming is set from a resume until the next report that is in step.
	resuming bool
	// stalled counts the ticks without a leader, or without an answer that is due.
	stalled int
	err     error
	failing bool
	closed  bool
}

// sawLeader records who leads. With again set, the leader may have dropped what it
// was sent, or what it said, even if it is the one that the link knew.
func (l *Link) sawLeader(name string, term uint64, again bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	known := name == l.leader && term == l.term
	if l.closed || known && !again || l.leader != "" && term < l.term {
		return
	}
	if l.err != nil && !known {
		l.err, l.stalled = nil, 0
	}
	if l.shard.Classic() && l.leader == "" {
		l.stalled = 0
	}
	l.leader, l.term = name, term
	l.resume()
}

// lostLeader forgets the leader, if it is the named node.
func (l *Link) lostLeader(name string) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.leader == name {
		l.leader = ""
		if l.shard.Classic() {
			l.renewIfUnused()
		}
	}
}

// renewIfUnused leaves a session that has nothing to lose and that the shard may be
// about to end. Otherwise the first publish after the outage could be nacked with it.
func (l *Link) renewIfUnused() {
	unused := len(l.pending)+l.open.Len()+len(l.requests)+len(l.consumers) == 0
	if l.established && unused && l.turn.TryLock() { // Not while a report is being handled.
		l.session = l.newSession(l.id + 1)
		l.turn.Unlock()
	}
}

// resume asks for the events that the link has missed, and repeats its batches.
func (l *Link) resume() {
	l.resuming = true
	l.send(0, func(b []byte) []byte { return queue.AppendResume(b, l.identity(), l.applied, l.seen) })
	if l.established {
		l.sendPending()
	}
}

func (l *Link) identity() queue.Session {
	return queue.Session{Node: l.manager.transport.node, ID: l.id}
}

func (l *Link) sendPending() {
	for i := range l.pending {
		l.sendBatch(i)
	}
}

func (l *Link) sendBatch(i int) {
	commands := &l.pending[i].Batch
	l.send(commands.Len(), func(b []byte) []byte {
		return queue.AppendBatch(b, l.identity(), l.applied+1+uint64(i), l.seen, commands)
	})
}

// send gives the leader an item with size bytes of commands. It may be lost: the
// next report, announcement or tick then makes the link resume.
func (l *Link) send(size int, write func([]byte) []byte) {
	switch m := l.manager.transport; l.leader {
	case "":
	case m.name:
		m.replicas.Submit(l.shard, size, write)
	default:
		l.item = write(l.item[:0])
		m.send(l.leader, envelope{kindItem, l.shard, m.node}, l.item)
		if cap(l.item) > 4*batchBytes {
			l.item = nil
		}
	}
}

// tick looks for a leader, repeats what is unanswered, and at last gives up.
func (l *Link) tick() {
	// Nobody else can take over from an only replica on this node, or judge this
	// node silent, so its clients are better off waiting for the disk.
	alone := l.manager.transport.replicas.HoldsOnlyCopy(l.shard)

	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	if l.leader != "" && !l.resuming && len(l.pending) == 0 {
		l.stalled = 0
		return
	}
	l.stalled++
	if l.leader == "" || l.stalled%tick.PerSecond == 0 {
		l.manager.transport.askWhoLeads(l.shard)
	}
	if l.leader == "" && l.stalled > tick.PerSecond {
		l.renewIfUnused()
	}
	if repeatDue(l.stalled) {
		l.resume()
	}
	patience := patienceTicks
	if l.shard.Classic() && l.leader == "" {
		patience = homeTicks
	}
	if l.stalled > patience && !alone {
		l.markUnavailable()
	}
}

// giveUp fails what is pending without waiting for a leader that cannot come.
func (l *Link) giveUp() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.markUnavailable()
}

func (l *Link) markUnavailable() {
	if l.err == nil {
		l.err = l.unavailable()
		l.manager.log.Warn("a shard is unavailable", "shard", l.shard, "error", l.err)
		l.failSoon()
	}
}

// repeatDue spaces out repeats, which only add to the work of a slow leader.
func repeatDue(stalled int) bool {
	return stalled == tick.PerSecond+1 || stalled%(4*tick.PerSecond) == 0
}

func (l *Link) unavailable() error {
	err := &UnavailableError{Shard: l.shard}
	if members := l.manager.members(l.shard); l.shard.Classic() && len(members) > 0 {
		err.Node = members[0]
	}
	return err
}

// drained flushes, and reports whether there is nothing more worth waiting for.
func (l *Link) drained() bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.flush()
	return l.err != nil || l.leader == "" || len(l.pending) == 0
}

func (l *Link) shutDown() {
	l.turn.Lock()
	defer l.turn.Unlock()
	l.refuseAll()
	l.mu.Lock()
	l.abandonAndUnlock(ErrClosed, 0)
}

func (l *Link) refuseAll() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.closed, l.err, l.leader = true, ErrClosed, ""
}
