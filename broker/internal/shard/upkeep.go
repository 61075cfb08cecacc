package shard

import (
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/queue"
)

const (
	// silentTicks is how long a leader keeps the session of a node that it cannot hear.
	silentTicks = 5 * ticksPerSecond
	// followTicks is how long one request for prompt commits lasts.
	followTicks = 3 * ticksPerSecond
	// idleTicks is the pause after which a replica gives back memory and disk.
	idleTicks = 2 * ticksPerSecond
	// idleLogBytes is the log that is not worth an idle replica's checkpoint.
	idleLogBytes = 1 << 20
	// largeEntry is the size from which an entry must not stay the log's last. An idle
	// Raft leader reads that one again and again, for its term.
	largeEntry = 64 << 10
	// busyTicks is how often a replica that is never idle gives back disk.
	busyTicks = 10 * ticksPerSecond
	// checkpointRest is how many times its own length a checkpoint that only gives
	// back disk stays away after the last one.
	checkpointRest = 10
)

// upkeep is a replica's periodic work.
type upkeep struct {
	// Owned by the manager's ticker.
	ticks, idle int
	lastApplied uint64
	silent      map[queue.Session]int

	wantsSessions atomic.Bool
	sessions      atomic.Pointer[[]queue.Session]

	reclaimed reclaimState // Owned by the attempt in progress.

	mu        sync.Mutex
	running   chan struct{} // Closed when the checkpoint in progress ends.
	notBefore time.Time
	failed    bool
	closed    bool
}

// reclaimState is what the last checkpoint for the sake of disk space started from.
// Another from the same state would achieve nothing.
type reclaimState struct {
	applied     uint64
	reclaimable int64
}

// tick must not wait for the machine, whose disk may hang: it serves all shards.
func (r *Replica) tick() {
	if r.Err() != nil {
		return
	}
	u := &r.upkeep
	u.ticks++
	if u.idle++; r.Applied() != u.lastApplied {
		u.idle, u.lastApplied = 0, r.Applied()
	}
	if r.followed.Load() > 0 {
		r.followed.Add(-1)
	}
	if r.watched.Load() && (u.ticks%ticksPerSecond == 0 || u.idle == 0) {
		r.askForCommits()
	}
	if r.inbox.takeLoss() {
		r.ifLeading(func(term uint64) { r.manager.announce(r.id, term) })
	}
	r.endSilentSessions()
	if u.idle == 1 && r.Group() != nil && r.lastEntryBytes.Load() > largeEntry {
		r.inbox.poke()
	}
	if u.idle == idleTicks {
		r.trim()
	}
	if u.idle >= idleTicks && u.idle%ticksPerSecond == 0 || u.ticks%busyTicks == 0 {
		r.reclaim(u.idle >= idleTicks)
	}
}

func (r *Replica) askForCommits() {
	if group := r.Group(); group != nil {
		if leader := group.State().Leader; leader != "" && leader != r.manager.name {
			r.manager.send(leader, envelope{kind: kindFollow, shard: r.id}, nil)
		}
	}
}

func (r *Replica) endSilentSessions() {
	u := &r.upkeep
	if !r.Leading() {
		u.silent = nil
		return
	}
	// A busy machine is rarely free, so it leaves the list for the next tick itself.
	u.wantsSessions.Store(true)
	if r.mu.TryLock() {
		r.listSessions()
		r.mu.Unlock()
	}
	sessions := u.sessions.Load()
	if sessions == nil {
		return
	}
	var silent map[queue.Session]int
	for _, s := range *sessions {
		if r.manager.hears(s.Node) {
			continue
		}
		if silent == nil {
			silent = map[queue.Session]int{}
		}
		if silent[s] = u.silent[s] + 1; silent[s]%silentTicks == 0 {
			r.manager.log.Info("ending the session of a silent node", "shard", r.id, "node", s.Node)
			r.inbox.add(0, func(b []byte) []byte { return queue.AppendEndSession(b, s) })
		}
	}
	u.silent = silent
}

// listSessions needs the machine's lock.
func (r *Replica) listSessions() {
	if u := &r.upkeep; u.wantsSessions.Load() && r.Err() == nil {
		u.wantsSessions.Store(false)
		sessions := r.machine.Epochs()
		u.sessions.Store(&sessions)
	}
}

func (r *Replica) trim() {
	r.inbox.trim()
	if r.mu.TryLock() {
		defer r.mu.Unlock()
		if !r.reporting.Load() && r.Err() == nil {
			r.machine.Trim()
		}
	}
}

// reclaim starts a checkpoint if that gives back disk. Asking may touch the disk.
func (r *Replica) reclaim(idle bool) {
	u := &r.upkeep
	r.inBackground(false, func(retry bool) (bool, error) {
		state := reclaimState{r.Applied(), r.store.Reclaimable()}
		worthwhile := state.reclaimable > r.manager.checkpointBytes/4 ||
			idle && (state.reclaimable > 0 || r.unsaved.Load() > min(idleLogBytes, r.manager.checkpointBytes))
		if !worthwhile || state == u.reclaimed && !retry {
			return false, nil
		}
		u.reclaimed = state
		return true, r.journal.checkpoint()
	})
}

// startCheckpoint starts one for the sake of the log's length, unless one runs.
func (r *Replica) startCheckpoint() {
	r.inBackground(true, func(bool) (bool, error) { return true, r.journal.checkpoint() })
}

// inBackground runs one attempt at a checkpoint at a time. The attempt is told
// whether the last one failed, and says whether it did anything.
func (r *Replica) inBackground(urgent bool, attempt func(retry bool) (bool, error)) {
	u := &r.upkeep
	u.mu.Lock()
	defer u.mu.Unlock()
	start, retry := time.Now(), u.failed
	if u.closed || u.running != nil || (retry || !urgent) && start.Before(u.notBefore) {
		return
	}
	running := make(chan struct{})
	u.running = running
	go func() {
		defer close(running)
		tried, err := attempt(retry)
		if err != nil && !retry && r.Err() == nil {
			r.manager.log.Warn("a checkpoint failed, and will be tried again", "shard", r.id, "error", err)
		}
		u.mu.Lock()
		defer u.mu.Unlock()
		u.running = nil
		if tried {
			u.failed = err != nil
			u.notBefore = time.Now().Add(min(max(checkpointRest*time.Since(start), time.Second/2), 10*time.Second))
		}
	}()
}

func (u *upkeep) awaitCheckpoint() {
	u.mu.Lock()
	running := u.running
	u.mu.Unlock()
	if running != nil {
		<-running
	}
}

// wait lets the checkpoint in progress end, and allows no more.
func (u *upkeep) wait() {
	u.mu.Lock()
	u.closed = true
	u.mu.Unlock()
	u.awaitCheckpoint()
}
