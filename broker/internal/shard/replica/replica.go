package replica

import (
	"context"
	"errors"
	"fmt"
	"runtime"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/raftstore"
)

// journal is the log that a replica applies: a Raft group's, or a plain one.
type journal interface {
	checkpoint() error
	close() error
}

// Replica is this node's copy of one shard.
type Replica struct {
	set         *Set
	id          shard.ID
	dir         string
	store       *queue.Store
	journal     journal
	group       atomic.Pointer[raftstore.Group]
	inbox       inbox
	clock       shardClock
	alarm       alarm
	role        role
	upkeep      upkeep
	checkpoints checkpointer
	state       stateLimiter
	repairer    repairer
	scrub       scrub
	lender      lender
	losses      losses

	// open ends when the replica is to stop, and with it every wait for room on the disk.
	open    context.Context
	closing context.CancelCauseFunc

	applied        atomic.Uint64
	level          atomic.Uint64 // The machine's feature level, for those who must not wait for mu.
	unsaved        atomic.Int64  // Bytes of log that a restart would replay.
	lastEntryBytes atomic.Int64
	stopped        atomic.Pointer[error]
	// reporting is set while the machine's last Result is in use.
	reporting atomic.Bool
	// followed counts down the ticks for which followers want each commit at once.
	followed atomic.Int32
	watchers atomic.Int32
	// fetching is set while it copies the messages of a snapshot that it has yet to restore.
	fetching atomic.Bool

	// mu guards the machine and the owner's side of the store.
	mu       lock.Mutex
	machine  *queue.Machine
	speaking bool // What the machine was last told of leading.
	stall    stall
	fences   fences
}

func newReplica(s *Set, id shard.ID, dir string) (*Replica, error) {
	store, err := queue.OpenStore(s.options.FS, dir, s.budget)
	if err != nil {
		return nil, err
	}
	r := &Replica{set: s, id: id, dir: dir, store: store, machine: queue.NewMachine(store, format.Reader{})}
	r.open, r.closing = context.WithCancelCause(s.options.Life)
	r.inbox.ready, r.inbox.recycles = wake.NewSignal(), id.Classic()
	r.clock.clock, r.clock.timeOfDay = s.options.Clock, s.options.TimeOfDay
	r.alarm.clock, r.alarm.ring = &r.clock, r.inbox.poke
	r.role.replica, r.upkeep.replica, r.checkpoints.replica = r, r, r
	r.repairer.replica, r.scrub.replica, r.lender.replica, r.losses.replica, r.stall.replica = r, r, r, r, r
	r.repairer.found, r.scrub.turn = wake.NewSignal(), wake.NewSignal()
	r.losses.status.Store(new(queue.DamageStatus))
	store.WatchDamage(r.repairer.found.Raise, r.stall.overcome)
	if err := r.readSmallFile(fencesName, r.fences.code); err != nil {
		r.closing(err)
		return nil, errors.Join(err, store.Close())
	}
	return r, nil
}

// ID returns the replica's shard.
func (r *Replica) ID() shard.ID { return r.id }

// Leading reports whether the replica serves the shard's links.
func (r *Replica) Leading() bool { return r.role.leading.Load() }

// Applied returns the index of the last entry that the machine has had.
func (r *Replica) Applied() uint64 { return r.applied.Load() }

// FeatureLevel returns the level that the replica's log has raised it to.
func (r *Replica) FeatureLevel() feature.Level {
	return max(feature.Level(r.level.Load()), feature.First)
}

// Now returns the shard's time, as this replica would put it into an entry.
func (r *Replica) Now() time.Time { return r.clock.now() }

func (r *Replica) entryTime() wire.Time {
	t := r.clock.stamp()
	if r.FeatureLevel() < feature.Safekeeping {
		t.Ahead = 0
	}
	return t
}

// Group returns the replica's Raft group, or nil for classic queues.
func (r *Replica) Group() *raftstore.Group { return r.group.Load() }

// Err returns why the replica has stopped, or nil.
func (r *Replica) Err() error {
	if err := r.stopped.Load(); err != nil {
		return *err
	}
	return nil
}

// View runs f between two entries, so f should take a millisecond at most. If f
// returns damage that is worse than a block's, the replica halts.
func (r *Replica) View(f func(*queue.Machine) error) error {
	return r.exclusively(func() error {
		if err := r.stall.awaitMachine(); err != nil {
			return err
		}
		return f(r.machine)
	})
}

// exclusively is View for those who do not look at the machine, and so need not wait out a stall.
func (r *Replica) exclusively(f func() error) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.Err(); err != nil {
		return err
	}
	err := f()
	r.haltIfDamaged(err)
	return err
}

// Queues visits each queue until visit returns false. Entries are applied in
// between, so a queue that comes or goes meanwhile may be missed.
func (r *Replica) Queues(visit func(*queue.Machine, queue.Info) bool) error {
	const stride = 256
	return r.View(func(machine *queue.Machine) error {
		visited := 0
		for info := range machine.Queues() {
			if !visit(machine, info) {
				break
			}
			if visited++; visited%stride != 0 {
				continue
			}
			r.letOthersIn()
			if err := r.stall.awaitMachine(); err != nil {
				return err
			}
			if r.machine != machine {
				return fmt.Errorf("%s was replaced by its leader's copy while it was read", r.id)
			}
		}
		return nil
	})
}

func (r *Replica) letOthersIn() {
	r.mu.Unlock()
	defer r.mu.Lock()
	runtime.Gosched()
}

// Watch has the leader tell this replica of each commit at once, and not with its next append,
// until stop is called.
func (r *Replica) Watch() (stop func()) {
	if r.watchers.Add(1) == 1 {
		r.askForCommits()
	}
	return func() { r.watchers.Add(-1) }
}

func (r *Replica) askForCommits() {
	if group := r.Group(); group != nil {
		r.set.transport.AskForCommits(group.State().Leader, r.id)
	}
}

// apply gives the machine one entry, and passes what it says to report.
func (r *Replica) apply(index uint64, entry []byte, report func(queue.Result) error) error {
	defer r.reporting.Store(false)
	result, err := r.step(index, entry)
	if err != nil {
		return err
	}
	if err := report(result); err != nil {
		return err
	}
	// Spilling waits until the reports are out, so that confirms do not wait for it.
	if err := r.maintain(); !disk.IsFull(err) {
		return err
	}
	return r.untilRoom(r.maintain)
}

func (r *Replica) maintain() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.store.Maintain()
}

// untilRoom repeats a write while the disk is full. The machine can be read meanwhile.
func (r *Replica) untilRoom(write func() error) error {
	return disk.UntilRoom(r.open, r.set.options.Log, r.id.String(), write)
}

func (r *Replica) step(index uint64, entry []byte) (queue.Result, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if err := r.Err(); err != nil {
		return queue.Result{}, err
	}
	if leading := r.Leading(); leading != r.speaking {
		r.speaking = leading
		r.machine.SetLeading(leading)
	}
	r.reporting.Store(true)
	r.store.BeginEntry(r.adoptableLog(), index, entry)
	result, copied, err := r.stall.apply(index, entry)
	r.store.EndEntry()
	if err != nil {
		// The machine is half way through the entry: nobody may read or save it.
		err = fmt.Errorf("%s cannot apply entry %d of its log to %s: %w", r.id, index, r.dir, err)
		if r.open.Err() != nil { // It was told to stop while it waited for a repair.
			r.stopped.CompareAndSwap(nil, new(shard.ErrClosed))
		}
		r.halt(err)
		return queue.Result{}, err
	} else if copied {
		return queue.Result{}, nil
	}
	r.applied.Store(index)
	if r.losses.observe(r.machine) {
		r.repairer.unsaved.Store(true)
		r.repairer.found.Raise()
	}
	r.level.Store(uint64(r.machine.FeatureLevel()))
	r.unsaved.Add(int64(len(entry)))
	r.lastEntryBytes.Store(int64(len(entry)))
	return result, nil
}

// rest follows a burst of entries, and sets the alarm for the machine's next timer.
func (r *Replica) rest() {
	var at int64
	var due, resized bool
	_ = r.View(func(machine *queue.Machine) error { // A replica that has stopped needs no alarm.
		r.clock.observe(machine.Time(), r.Leading())
		r.upkeep.silence.list(machine)
		r.losses.observe(machine)
		resized = r.measureState(machine)
		if r.Leading() && r.set.timersStarted.Load() {
			at, due = machine.NextWake()
		}
		return nil
	})
	r.losses.logVerdict(false)
	if resized {
		r.limitState(false)
	}
	if due {
		r.alarm.set(at)
	}
}

// viewIfFree is View for the ticker, which must not wait for a machine whose disk may hang.
func (r *Replica) viewIfFree(f func(*queue.Machine)) {
	if r.mu.TryLock() {
		defer r.mu.Unlock()
		if r.Err() == nil && !r.stall.waiting {
			f(r.machine)
		}
	}
}

// release sends out what an entry had to say.
func (r *Replica) release(result queue.Result) {
	for _, out := range result.Reports {
		if !r.set.transport.Report(r.id, out.Node, out.Data) {
			r.inbox.noteLoss()
		}
	}
	if len(result.Notices) > 0 {
		r.set.observers.notify(r.id, slices.Clone(result.Notices))
	}
}

func (r *Replica) onlyCopy() bool {
	return r.id.Classic() || len(r.set.options.Links.Members(r.id)) <= 1
}

// haltIfDamaged leaves a damaged block to the repairer.
func (r *Replica) haltIfDamaged(err error) {
	if !errors.Is(err, disk.ErrCorrupt) {
		return
	}
	if _, block := errors.AsType[*queue.Damage](err); !block {
		r.halt(err)
	}
}

// halt stops the replica for good after a fault. The caller may hold the machine's lock.
func (r *Replica) halt(err error) {
	if !r.stopped.CompareAndSwap(nil, &err) {
		return
	}
	r.closing(err)
	r.set.options.Log.Error("a replica has halted", "shard", r.id, "error", err)
	go func() {
		r.role.set(false, 0)
		if r.onlyCopy() {
			r.set.transport.GiveUp(r.id)
		}
		r.set.onFault(r, err)
	}()
}

func (r *Replica) close() error {
	r.closing(shard.ErrClosed)
	err := r.journal.close()
	r.retire()
	r.repairer.running.Wait()
	r.lender.close()
	r.checkpoints.close()
	r.mu.Lock()
	defer r.mu.Unlock()
	return errors.Join(err, r.store.Close())
}

// retire stops the replica without a fault.
func (r *Replica) retire() {
	r.stopped.CompareAndSwap(nil, new(shard.ErrClosed))
	r.closing(shard.ErrClosed)
	r.role.set(false, 0)
}
