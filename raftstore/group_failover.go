package raftstore

import (
	"context"
	"errors"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// Raft by itself takes two seconds to replace a leader. The hint is quicker: a voter
// that misses its leader polls the others, and campaigns at once if a majority
// misses it too and none of those has a better claim. A wrong hint costs an
// election and nothing else, and Raft's timers remain as the fallback.
const (
	leaderSilence = 450 * time.Millisecond // Heartbeats come every 250 ms.
	pollTimeout   = 100 * time.Millisecond
	// fullPollTimeout is longer, since a full election cannot do without its most distant member.
	fullPollTimeout = 400 * time.Millisecond
	minPollDelay    = 5 * time.Millisecond
	maxPollDelay    = 200 * time.Millisecond
	// A timer that fires this late shows that this process was not running. The
	// leader may have been paused with it, and is given time to speak.
	pausedAfter = 100 * time.Millisecond
	pauseGrace  = 200 * time.Millisecond
	// Frames that were on their way can arrive this long after a connection's loss.
	straggling = 50 * time.Millisecond
)

// failover is what a replica knows about its leader's health, and its right to vote.
type failover struct {
	review     wake.Signal
	abstaining atomic.Bool
	stale      atomic.Bool              // Set only with abstaining.
	absent     atomic.Pointer[[]string] // From the poll for a full election, while one is needed.
	// fullElectionEnd is the index after the log of the last candidate in a full election, or 0.
	fullElectionEnd atomic.Uint64
	abstention      lock.Mutex // Held to end it, and while an instance is made that depends on it.

	mu      sync.Mutex
	leader  State     // The last that was heard.
	started time.Time // Of the instance.
	// calmUntil is pushed back by each sign of a leader or of an election.
	calmUntil time.Time
	lostAt    time.Time // Of the connection to the leader; zero if it is not lost.
	timer     *time.Timer
}

func (f *failover) restart() {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.started = time.Now()
	if !f.calmUntil.IsZero() {
		f.calmUntil = f.started.Add(leaderSilence)
	}
}

func (f *failover) lastLeader() State {
	f.mu.Lock()
	defer f.mu.Unlock()
	return f.leader
}

// heard reports whether the leader is a new one.
func (f *failover) heard(leader State) bool {
	f.mu.Lock()
	defer f.mu.Unlock()
	if leader.Term < f.leader.Term {
		return false
	}
	now, changed := time.Now(), leader != f.leader
	if changed || now.Sub(f.lostAt) > straggling {
		f.leader, f.lostAt = leader, time.Time{}
		f.calmLocked(now, leaderSilence)
	}
	return changed
}

// calm holds off suspicion, to let an election end.
func (f *failover) calm(d time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	f.lostAt = time.Time{}
	f.calmLocked(time.Now(), d)
}

func (f *failover) calmLocked(now time.Time, d time.Duration) {
	f.calmUntil = now.Add(d)
	if f.timer != nil {
		f.timer.Reset(d) // So that the watcher of a healthy leader never wakes.
	}
}

func (f *failover) connectionChanged(name string, connected bool) {
	f.mu.Lock()
	defer f.mu.Unlock()
	if name == f.leader.Leader && !connected {
		f.lostAt = time.Now()
		f.calmUntil = f.lostAt
	}
	f.review.Raise()
}

// times returns for how long the leader has been missed, which is negative while
// it is not, and the age of the instance.
func (f *failover) times() (missed, age time.Duration) {
	f.mu.Lock()
	defer f.mu.Unlock()
	age = time.Since(f.started)
	if f.calmUntil.IsZero() {
		return age, age
	}
	return time.Since(f.calmUntil), age
}

func (g *Group) opinion() transport.Opinion {
	in := g.instance.Load()
	missed, age := g.failover.times()
	// A replica that is writing may be storing a vote. Another election would
	// undo that one, and on slow disks none would ever finish.
	busy, _ := g.diskHealth()
	busy = busy || g.store.writing.elapsed() > 0
	o := transport.Opinion{Last: g.store.lastPosition(), Preferred: g.config.Preferred == g.self, Abstaining: g.failover.abstaining.Load()}
	o.Stale = g.failover.stale.Load()
	o.Leaderless = missed >= 0 && !busy && in.ctx.Err() == nil && in.State() != raft.Leader && (!o.Abstaining || o.Stale || o.Last == foundingEntry())
	voters := in.net.Voters()
	givesWay := age < leaderSilence && !o.Preferred && slices.Contains(voters, g.config.Preferred)
	o.Willing = o.Leaderless && !givesWay && slices.Contains(voters, g.self)
	return o
}

func (g *Group) watchLeader() {
	f := &g.failover
	if mesh := g.host.config.Mesh; mesh != nil {
		defer mesh.Watch(f.connectionChanged)()
	}
	silence := time.NewTimer(0)
	f.mu.Lock()
	f.timer = silence
	f.mu.Unlock()
	var again <-chan time.Time
	for delay := minPollDelay; ; {
		select {
		case <-f.review:
		case <-again:
		case <-silence.C:
			if missed, age := f.times(); missed > pausedAfter && missed < age {
				f.calm(pauseGrace)
			}
		case <-g.ctx.Done():
			return
		}
		again = nil
		in := g.instance.Load()
		switch missed, _ := f.times(); {
		case in.State() == raft.Leader || !slices.Contains(in.net.Voters(), g.self):
			delay = minPollDelay
			f.absent.Store(nil)
		case missed < 0:
			delay = minPollDelay
			f.absent.Store(nil)
			silence.Reset(-missed)
		case !g.campaignIfDue(in):
			again, delay = time.After(delay), min(delay+delay/2, maxPollDelay)
		}
	}
}

// campaignIfDue polls the voters, and reports whether this replica has begun to campaign.
func (g *Group) campaignIfDue(in *instance) bool {
	own := g.opinion()
	if !own.Willing {
		return false
	}
	due, needsStale := false, own.Stale
	if !own.Stale {
		due, needsStale = g.electionIsDue(in, own)
	}
	if needsStale {
		due = g.fullElectionIsDue(in, own)
	} else {
		g.failover.absent.Store(nil)
	}
	if due {
		g.failover.calm(leaderSilence)
		if needsStale {
			g.failover.fullElectionEnd.Store(own.Last.Index + 1)
		}
		// No member has more than a stale winner of a full poll, so it has caught up.
		if g.endAbstention() == nil {
			in.net.Campaign(needsStale)
		}
	}
	return due
}

// yieldsTo reports whether another member has the better claim to lead.
func (g *Group) yieldsTo(name string, o, own transport.Opinion) bool {
	outranks := o.Preferred && !own.Preferred || o.Preferred == own.Preferred && name < g.self
	return o.Last.After(own.Last) || o.Last == own.Last && o.Willing && outranks
}

// electionIsDue reports whether this replica should campaign, or else whether stale ones would
// have to vote for there to be a majority.
func (g *Group) electionIsDue(in *instance, own transport.Opinion) (due, needsStale bool) {
	voters := in.net.Voters()
	opinions, complete := g.poll(in, voters)
	// Blank abstainers may be new or wiped. They count only if nobody has any data,
	// and those out of reach get a moment to say that they do.
	_, age := g.failover.times()
	founding := own.Last == foundingEntry() && (complete || age >= leaderSilence)
	for _, o := range opinions {
		founding = founding && !o.Last.After(foundingEntry())
	}
	if own.Abstaining && !founding {
		return false, false
	}
	agreed := 1
	for name, o := range opinions {
		if needsStale = needsStale || o.Stale; o.Stale || !o.Leaderless || o.Abstaining && !founding {
			continue
		}
		if agreed++; g.yieldsTo(name, o, own) {
			return false, false
		}
	}
	if agreed <= len(voters)/2 {
		return false, needsStale
	}
	return g.opinion().Willing, false
}

// poll gathers the other voters' opinions. It waits for the missing leader's only
// if the rest make no majority.
func (g *Group) poll(in *instance, voters []string) (opinions map[string]transport.Opinion, complete bool) {
	type answer struct {
		name    string
		opinion transport.Opinion
		err     error
	}
	ctx, cancel := context.WithTimeout(in.ctx, pollTimeout)
	defer cancel()
	answers := make(chan answer, len(voters))
	missing, awaited := g.failover.lastLeader().Leader, 0
	for _, name := range voters {
		if name == g.self {
			continue
		}
		if name != missing {
			awaited++
		}
		go func() {
			opinion, err := g.port.Poll(ctx, name)
			answers <- answer{name, opinion, err}
		}()
	}
	opinions, answered := map[string]transport.Opinion{}, 1
	for left := len(voters) - 1; left > 0 && (awaited > 0 || len(opinions) < len(voters)/2); left-- {
		a := <-answers
		if a.name != missing {
			awaited--
		}
		if a.err == nil {
			opinions[a.name] = a.opinion
		}
		if a.err == nil || errors.Is(a.err, transport.ErrNoReplica) {
			answered++
		}
	}
	return opinions, answered == len(voters)
}

// Vote lets Raft decide, unless the replica abstains. Then it only helps to found
// the group, at the request of a blank replica that has polled the others, or if it is
// stale, takes part in a full election.
func (p replicaPort) Vote(c transport.Candidacy, preVote bool, decide func() bool) bool {
	g := p.g
	stale := g.failover.stale.Load()
	if stale && !g.isFullElection(c) {
		return false
	} else if !stale && g.failover.abstaining.Load() {
		if !c.Forced || c.Last != foundingEntry() || g.store.lastPosition() != foundingEntry() {
			return false
		}
	}
	if !decide() {
		return false
	}
	if preVote {
		// Raft grants one even for a term in which it is itself a candidate, and so splits the vote.
		missed, _ := g.failover.times()
		return missed >= 0
	}
	g.failover.calm(leaderSilence)
	if stale || c.Attendance == transport.AttendanceFull {
		g.failover.fullElectionEnd.Store(c.Last.Index + 1)
	}
	// A stale voter has yet to get the candidate's entries, and the candidate may fail first.
	return stale || g.endAbstention() == nil
}

func (g *Group) endAbstention() error {
	f := &g.failover
	if !f.abstaining.Load() {
		return nil
	}
	f.abstention.Lock()
	defer f.abstention.Unlock()
	if err := g.updateBallot(func(b *boltstore.Ballot) { b.Abstaining, b.Stale = false, false }); err != nil {
		return err
	}
	f.abstaining.Store(false)
	f.stale.Store(false)
	in := g.instance.Load()
	timeouts := in.ReloadableConfig()
	timeouts.HeartbeatTimeout, timeouts.ElectionTimeout = raftTimeout, raftTimeout
	return in.ReloadConfig(timeouts)
}

// diskHealth calls a disk slow well before it calls it stalled, so that a leader
// knows of its followers' trouble by the time it weighs its own.
func (g *Group) diskHealth() (slow, stalled bool) {
	busy := g.store.writing.elapsed()
	// A machine without files is only computing, which a successor would do no faster.
	if _, hasFiles := g.config.Machine.(BulkMachine); hasFiles {
		busy = max(busy, g.applier.applying.elapsed())
	}
	return busy > g.host.config.StallTimeout/2, busy > g.host.config.StallTimeout
}
