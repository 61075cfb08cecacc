package replica

import (
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/shard/internal/tick"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// silentTicks is how long a leader keeps the epoch of a node that it cannot hear.
	silentTicks = 5 * tick.PerSecond
	// followTicks is how long one request for prompt commits lasts.
	followTicks = 3 * tick.PerSecond
	// idleTicks is the pause after which a replica gives back memory and disk.
	idleTicks = 2 * tick.PerSecond
	// largeEntry is the size from which an entry must not stay the log's last. An idle
	// Raft leader reads that one again and again, for its term.
	largeEntry = 64 << 10
	// busyTicks is how often a replica that is never idle gives back disk.
	busyTicks = 10 * tick.PerSecond
)

// upkeep is a replica's periodic work. It belongs to the set's ticker.
type upkeep struct {
	replica     *Replica
	ticks, idle int
	lastApplied uint64
	silence     silence
}

// tick must not wait for the machine, whose disk may hang: the ticker serves all shards.
func (u *upkeep) tick() {
	r := u.replica
	if r.Err() != nil {
		return
	}
	u.ticks++
	if u.idle++; r.Applied() != u.lastApplied {
		u.idle, u.lastApplied = 0, r.Applied()
	}
	if r.followed.Load() > 0 {
		r.followed.Add(-1)
	}
	if r.watchers.Load() > 0 && (u.ticks%tick.PerSecond == 0 || u.idle == 0) {
		r.askForCommits()
	}
	if r.inbox.takeLoss() {
		r.role.ifLeading(func(term uint64) { r.set.transport.Announce(r.id, term) })
	}
	r.alarm.check()
	r.repairer.save()
	r.losses.logVerdict(u.ticks%tick.PerSecond == 0)
	r.limitState(u.ticks%tick.PerSecond == 0)
	u.silence.tick(r)
	if u.idle == 1 && r.Group() != nil && r.lastEntryBytes.Load() > largeEntry {
		r.inbox.poke()
	}
	if u.idle == idleTicks {
		r.inbox.trim()
		r.viewIfFree(func(machine *queue.Machine) {
			if !r.reporting.Load() {
				machine.Trim()
			}
		})
	}
	if u.idle >= idleTicks && u.idle%tick.PerSecond == 0 || u.ticks%busyTicks == 0 {
		r.checkpoints.reclaim(u.idle >= idleTicks)
	}
}

// silence ends the epochs of nodes that a leader cannot hear, which requeues what their
// consumers hold.
type silence struct {
	ticks map[wire.Epoch]int // How long each has been silent.

	// A busy machine is rarely free for the ticker, so whoever holds it next leaves the list.
	wanted atomic.Bool
	epochs atomic.Pointer[[]wire.Epoch]
}

func (s *silence) list(machine *queue.Machine) {
	if s.wanted.Load() {
		s.wanted.Store(false)
		s.epochs.Store(new(machine.Epochs()))
	}
}

func (s *silence) tick(r *Replica) {
	before := s.ticks
	if s.ticks = nil; !r.Leading() {
		return
	}
	s.wanted.Store(true)
	r.viewIfFree(s.list)
	epochs := s.epochs.Load()
	if epochs == nil {
		return
	}
	for _, epoch := range *epochs {
		if r.set.transport.Hears(epoch.Node) {
			continue
		}
		if s.ticks == nil {
			s.ticks = map[wire.Epoch]int{}
		}
		if s.ticks[epoch] = before[epoch] + 1; s.ticks[epoch]%silentTicks == 0 {
			r.set.options.Log.Info("ending the epoch of a silent node", "shard", r.id, "node", epoch.Node)
			r.inbox.add(0, func(b []byte) []byte { return wire.AppendEndEpoch(b, epoch) })
		}
	}
}
