package shard

import (
	"github.com/warrenmq/warren/broker/internal/shard/internal/tick"
)

const (
	// patienceTicks is how long a link waits for a leader, or for its answer.
	patienceTicks = 10 * tick.PerSecond
	// busyTicks is how long it waits for a leader that answers, and has no room for its batches.
	busyTicks = 60 * tick.PerSecond
	// homeTicks is how long it waits for the connection to a classic queue's node.
	homeTicks = 2 * tick.PerSecond
)

// route is what a link knows of the shard's leader. It decides when to look for one, when to
// repeat what is unanswered, and when to give up.
type route struct {
	classic bool
	leader  string // Empty if unknown.
	term    uint64
	// resuming is set from a resume until the next report that is in step.
	resuming bool
	// stalled counts the ticks without a leader, or without an answer that is due.
	stalled int
	silent  int   // Those of them since the shard last said anything.
	err     error // Why the shard is unavailable.
	closed  bool
}

// found records who leads, and reports whether the link must resume. With again set, the leader
// may have dropped what it was sent, or what it said, even if it is the one that the link knew.
func (r *route) found(name string, term uint64, again bool) bool {
	known := name == r.leader && term == r.term
	if r.closed || known && !again || r.leader != "" && term < r.term {
		return false
	}
	if r.err != nil && !known {
		r.err, r.stalled, r.silent = nil, 0, 0
	}
	if r.classic && r.leader == "" {
		r.stalled, r.silent = 0, 0
	}
	r.leader, r.term = name, term
	return true
}

// answered records a report that was in step.
func (r *route) answered(progress bool) {
	r.resuming, r.err, r.silent = false, nil, 0
	if progress {
		r.stalled = 0
	}
}

// remedies is what a link must do about a shard that keeps it waiting.
type remedies struct{ ask, renew, resume, giveUp bool }

// tick counts a tick, during which batches were pending or not.
func (r *route) tick(pending bool) remedies {
	leaderless := r.leader == ""
	if !leaderless && !r.resuming && !pending {
		r.stalled, r.silent = 0, 0
		return remedies{}
	}
	r.stalled++
	r.silent++
	patience := patienceTicks
	if r.classic && leaderless {
		patience = homeTicks
	}
	return remedies{
		ask:   leaderless || r.stalled%tick.PerSecond == 0,
		renew: leaderless && r.stalled > tick.PerSecond,
		// Repeats are spaced out, since they only add to the work of a slow leader.
		resume: r.stalled == tick.PerSecond+1 || r.stalled%(4*tick.PerSecond) == 0,
		giveUp: (r.silent > patience || r.stalled > busyTicks) && r.err == nil,
	}
}

// sawLeader is told who leads. See route.found.
func (l *Link) sawLeader(name string, term uint64, again bool) {
	l.mu.Lock()
	defer l.unlock()
	same := name == l.route.leader && term == l.route.term
	switch {
	case !l.route.found(name, term, again):
	case same:
		l.probe()
	default:
		l.resume()
	}
}

// lostLeader forgets the leader, if it is the named node.
func (l *Link) lostLeader(name string) {
	l.mu.Lock()
	defer l.unlock()
	if l.route.leader == name {
		if l.route.leader = ""; l.route.classic {
			l.epoch.renewIfUnused()
		}
	}
}

// tick carries out the route's remedies.
func (l *Link) tick() {
	transport, cause := l.manager.transport, l.unavailable()
	// Nobody else can take over from an only replica on this node, or judge this
	// node silent, so its clients are better off waiting for the disk.
	alone := transport.replicas.HoldsOnlyCopy(l.shard)

	l.mu.Lock()
	l.flush()
	due := l.route.tick(len(l.epoch.batches.pending) > 0)
	if due.renew {
		l.epoch.renewIfUnused()
	}
	if due.resume {
		l.probe()
	}
	if due.giveUp && !alone {
		l.markUnavailable(cause)
	}
	l.unlock()
	if due.ask {
		transport.askWhoLeads(l.shard)
	}
}

// giveUp fails what is pending without waiting for a leader that cannot come.
func (l *Link) giveUp() {
	cause := l.unavailable()
	l.mu.Lock()
	defer l.unlock()
	l.markUnavailable(cause)
}

func (l *Link) markUnavailable(cause error) {
	if l.route.err == nil {
		l.route.err = cause
		l.manager.options.Log.Warn("a shard is unavailable", "shard", l.shard, "error", cause)
		l.failSoon()
	}
}

func (l *Link) unavailable() error {
	err := &UnavailableError{Shard: l.shard}
	if members := l.manager.options.Members(l.shard); l.shard.Classic() && len(members) > 0 {
		err.Node = members[0]
	}
	return err
}
