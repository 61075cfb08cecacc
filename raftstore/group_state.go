package raftstore

import (
	"context"
	"errors"
	"sync"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

const barrierRetry = 50 * time.Millisecond

// State is a replica's view of who leads.
type State struct {
	// Leader is empty while none is known.
	Leader string
	Term   uint64
	// Ready means that this replica leads and has applied all earlier entries. It
	// can go and return within a term, after a failed transfer or a stalled disk.
	Ready bool
}

// Status describes a replica.
type Status struct {
	State
	LastIndex uint64
	LogBytes  int64
	// Abstaining means that the replica started blank or stale and has yet to catch up.
	// It neither votes nor campaigns, so the group tolerates one failure less.
	Abstaining bool
	// Stale is an abstainer that does so in an election that all members attend.
	Stale bool
	// Absent names the members that such an election waits for.
	Absent  []string
	Members []Member
}

// Member describes one replica. Only the leader knows more than Name and Voter.
type Member struct {
	Name  string
	Voter bool
	// Lag is how many of the leader's entries follow its last durable one.
	Lag         uint64
	LastContact time.Time
	Abstaining  bool
}

// leadership is the published State, and the proposals that depend on it.
type leadership struct {
	review   wake.Signal
	changed  wake.Broadcast
	slots    chan struct{} // One per pending proposal.
	order    lock.Mutex    // Keeps pending in the order of Raft's queue.
	proposed uint64        // The number of the last proposal. It needs order.

	mu           sync.Mutex
	state        State
	instance     *instance // The one that state describes.
	pending      []proposal
	barrierTerm  uint64 // Of the last barrier applied since the replica was last unable to serve.
	transferring bool
	electedTerm  uint64
}

// State returns the replica's current view.
func (g *Group) State() State {
	g.leadership.mu.Lock()
	defer g.leadership.mu.Unlock()
	return g.leadership.state
}

// VerifyLeader returns nil if a majority confirms, after the call began, that this
// replica still leads.
func (g *Group) VerifyLeader(ctx context.Context) error {
	in, term, err := g.ready()
	if err == nil {
		err = in.net.Verify(ctx, term)
	}
	if errors.Is(err, transport.ErrDeposed) {
		return ErrNotLeader
	}
	return err
}

// Status describes the replica.
func (g *Group) Status() Status {
	in := g.instance.Load()
	status := Status{LastIndex: in.LastIndex(), LogBytes: g.store.BytesAfter(0), Abstaining: g.failover.abstaining.Load(), State: g.State()}
	status.Stale = g.failover.stale.Load()
	if absent := g.failover.absent.Load(); absent != nil {
		status.Absent = *absent
	}
	for _, server := range in.net.Members() {
		member := Member{Name: string(server.ID), Voter: server.Suffrage == raft.Voter}
		if status.Leader == g.self {
			p := in.net.Progress(member.Name)
			if member.Name == g.self {
				p.Match, p.Contact = status.LastIndex, time.Now()
			}
			member.LastContact, member.Abstaining = p.Contact, p.Abstaining
			member.Lag = status.LastIndex - min(p.Match, status.LastIndex)
		}
		status.Members = append(status.Members, member)
	}
	return status
}

func (g *Group) ready() (in *instance, term uint64, err error) {
	g.leadership.mu.Lock()
	defer g.leadership.mu.Unlock()
	return g.readyLocked()
}

func (g *Group) readyLocked() (in *instance, term uint64, err error) {
	l := &g.leadership
	if g.ctx.Err() != nil {
		return nil, 0, ErrClosed
	}
	if !l.state.Ready || l.transferring || l.instance.CurrentTerm() != l.state.Term {
		return nil, 0, ErrNotLeader
	}
	return l.instance, l.state.Term, nil
}

// publishStates is the only goroutine that changes the State.
func (g *Group) publishStates() {
	var barrierSent uint64 // The term in which one is on its way.
	var retry <-chan time.Time
	for stopped := false; !stopped; {
		retrying := false
		select {
		case <-g.leadership.review:
		case <-retry:
			retrying = true
		case <-g.ctx.Done():
			stopped = true
		}
		in := g.instance.Load()
		state, needBarrier := g.publish(in)
		if retry = nil; !needBarrier {
			barrierSent = 0
			continue
		}
		// Raft drops proposals for a moment after a failed transfer.
		if barrierSent != state.Term || retrying && g.store.lastBarrier.Load() <= g.Applied() && g.store.writing.elapsed() == 0 {
			in.Apply(nil, barrierRetry)
			barrierSent = state.Term
		}
		retry = time.After(barrierRetry)
	}
}

// observe reads the leader and term from Raft, which has no call that gives both.
func (g *Group) observe(in *instance) State {
	for {
		term := in.CurrentTerm()
		_, id := in.LeaderWithID()
		leader := string(id)
		if in.ctx.Err() != nil {
			return State{Term: term}
		}
		if leader == g.self && (in.State() != raft.Leader || in.net.Muted()) {
			leader = ""
		}
		// Raft's loop may be waiting for the disk, and know nothing of a new leader.
		if heard := g.failover.lastLeader(); heard.Term > term {
			return heard
		}
		if in.CurrentTerm() == term {
			return State{Leader: leader, Term: term}
		}
	}
}

func (g *Group) publish(in *instance) (state State, needBarrier bool) {
	l := &g.leadership
	state = g.observe(in)
	leads := state.Leader == g.self

	l.mu.Lock()
	old := l.state
	var lost []proposal
	if !leads || state.Term != old.Term {
		lost, l.pending = l.pending, nil
	}
	if !leads || l.transferring {
		l.barrierTerm = 0
	}
	state.Ready = leads && l.barrierTerm == state.Term
	needBarrier = leads && !state.Ready && !l.transferring
	elected := state.Leader != "" && state.Term > l.electedTerm
	if elected {
		l.electedTerm = state.Term
	}
	l.state, l.instance = state, in
	l.mu.Unlock()

	reason := ErrLeadershipLost
	if g.ctx.Err() != nil {
		reason = ErrClosed
	}
	for _, p := range lost {
		l.finish(p, nil, reason)
	}
	if state == old {
		return state, needBarrier
	}
	if elected && len(in.net.Members()) > 1 {
		g.log.Info("the group has a leader", "leader", state.Leader, "term", state.Term)
	}
	if old.Leader == g.self && !leads && in.net.Muted() {
		g.log.Warn("giving up leadership: the disk has stalled", "for", g.host.config.StallTimeout)
	}
	g.failover.review.Raise()
	if g.config.OnChange != nil {
		g.config.OnChange(state)
	}
	l.changed.Raise()
	return state, needBarrier
}
