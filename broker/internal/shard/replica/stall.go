package replica

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue"
)

// shortStall is as long as a repair takes when nothing stands in its way.
const shortStall = 2 * time.Second

// errCopied ends an entry that the replica passes by taking another member's state.
var errCopied = errors.New("another member's state is ready to be restored")

// stall is a replica's wait in an entry that it cannot finish. It ends in one of three ways.
//
//   - A member supplies the damaged records.
//   - A member has finished the entry, and the replica copies its state.
//   - All members have answered, and none has done either. The furthest takes a verdict: it fences
//     the entry on all of them, and goes on without the records. The others then copy its state.
//
// Invariant: of the replicas that have a fence, only the one with the latest verdict applies that
// entry itself. So no two go on from it by different courses.
//
// The machine's lock guards the fields. It is free during the wait, for others to use the store.
type stall struct {
	replica *Replica
	entry   uint64 // The one being applied, or 0.
	fenced  bool   // That entry needs a verdict or a copy, whatever can be read.
	failure error  // Why the machine is of no more use.

	waiting, deciding bool
	since             time.Time
	ended             wake.Broadcast
	reason            atomic.Pointer[string] // Set once the wait is no longer short.
}

// apply gives the machine an entry. The replica may be further on afterwards. The caller holds the lock.
func (s *stall) apply(index uint64, entry []byte) (result queue.Result, copied bool, err error) {
	r := s.replica
	s.entry, s.fenced = index, r.meetFences(index)
	defer func() { s.entry, s.failure = 0, nil }()
	if s.fenced {
		err = s.wait(queue.StoredSpan{})
	}
	if err == nil {
		result, err = r.machine.Apply(entry)
	}
	if err == nil {
		return result, false, nil
	}
	if errors.Is(err, queue.ErrVerdictMissed) {
		if others, _ := r.otherHolders(); len(others) == 0 {
			return queue.Result{}, false, disk.Corrupt(r.dir, "%v", err)
		}
		s.failure, s.fenced = err, true
		if err = r.store.Distrust(); err == nil {
			err = s.wait(queue.StoredSpan{})
		}
	}
	if !errors.Is(err, errCopied) {
		return queue.Result{}, false, err
	}
	s.failure = err
	r.store.KeepSnapshot()
	return queue.Result{}, true, s.unlocked(r.restoreCopy)
}

// overcome is called by the store when a record cannot be read.
func (s *stall) overcome(record queue.StoredSpan, damage *queue.Damage) error {
	if s.entry == 0 || s.replica.machine.FeatureLevel() < feature.Safekeeping {
		return damage
	}
	if s.failure == nil {
		s.failure = s.wait(record)
	}
	return s.failure
}

// unlocked runs f without the lock, while nobody may look at the machine.
func (s *stall) unlocked(f func() error) error {
	r := s.replica
	s.waiting, s.since = true, time.Now()
	r.mu.Unlock()
	defer func() {
		r.mu.Lock()
		s.waiting = false
		s.reason.Store(nil)
		s.ended.Raise()
	}()
	return f()
}

// wait returns nil once the machine can go on.
func (s *stall) wait(record queue.StoredSpan) error {
	for {
		var taken *verdict
		err := s.unlocked(func() (err error) {
			taken, err = s.tryUntilDone(record)
			return err
		})
		if taken != nil {
			s.deciding, s.fenced = false, false
			s.replica.takeVerdict(taken)
		}
		if err != nil || !s.fenced {
			return err
		}
	}
}

// obstacle is a reason to try again later.
type obstacle struct{ error }

func (s *stall) tryUntilDone(record queue.StoredSpan) (*verdict, error) {
	r := s.replica
	for pause := firstRepairPause; ; pause = min(2*pause, longestRepairPause) {
		taken, err := s.try(record)
		why, blocked := errors.AsType[obstacle](err)
		if !blocked {
			return taken, err
		}
		if time.Since(s.since) > shortStall && s.reason.Swap(new(why.Error())) == nil {
			r.set.options.Log.Error("A replica waits for the repair of damaged messages, and its queues with it", "shard", r.id, "reason", why.Error())
		}
		if !clock.Sleep(r.open, pause) {
			return nil, context.Cause(r.open)
		}
	}
}

func (s *stall) try(record queue.StoredSpan) (*verdict, error) {
	r := s.replica
	damage, others, err := r.repairer.repair(record)
	if err != nil {
		return nil, err
	}
	if damage == nil {
		r.mu.Lock()
		fenced := s.fenced
		r.mu.Unlock()
		if !fenced {
			return nil, nil
		}
		others = r.poll(nil)
	}
	ahead := slices.DeleteFunc(slices.Clone(others.answers), func(a memberAnswer) bool { return a.applied < s.entry })
	if len(ahead) > 0 || s.failure != nil {
		return nil, s.copyFrom(ahead)
	}
	if err = others.missing; damage != nil {
		err = r.repairer.mayGiveUp(damage, &others, s.entry)
	}
	if err != nil {
		return nil, obstacle{err}
	}
	return s.decide(damage, others.answers)
}

func (s *stall) copyFrom(ahead []memberAnswer) error {
	why := errors.New("no member that is further on can be copied")
	for _, a := range ahead {
		if a.stalled {
			continue
		}
		err := s.replica.fetchCopy(a.name, s.entry)
		if err == nil {
			return errCopied
		} else if errors.Is(err, disk.ErrCorrupt) {
			return err
		}
		why = fmt.Errorf("copying from %s: %w", a.name, err)
	}
	return obstacle{why}
}

// verdict is the right to go on without some records.
type verdict struct {
	number   uint64
	span     queue.StoredSpan
	repeated bool // The log may hold answers to what the entry did with them.
}

// decide is called when no member has finished the entry. There is no damage at a fence.
func (s *stall) decide(damage *queue.Damage, others []memberAnswer) (*verdict, error) {
	r := s.replica
	own, err := r.answer(nil)
	if err != nil {
		return nil, err
	}
	_, own.name = r.set.transport.Mesh()
	v, led, oneTerm := &verdict{number: own.verdict + 1}, own.leads, true
	for _, a := range others {
		if a.decides && a.applied == own.applied && a.name < own.name {
			return nil, obstacle{fmt.Errorf("%s is to decide", a.name)}
		}
		v.number, led, oneTerm = max(v.number, a.verdict+1), led || a.leads, oneTerm && a.term == own.term
	}
	// A leader has applied all that came before its term. If it is still the leader, and has not
	// finished this entry, then no client has heard of it.
	if v.repeated = !led || !oneTerm; damage != nil {
		v.span = damage.Span
	}
	if err := s.fenceAll(v, others); err != nil {
		s.setDeciding(false)
		return nil, obstacle{err}
	}
	return v, nil
}

func (s *stall) setDeciding(deciding bool) {
	s.replica.mu.Lock()
	defer s.replica.mu.Unlock()
	s.deciding = deciding
}

func (s *stall) fenceAll(v *verdict, others []memberAnswer) error {
	r := s.replica
	s.setDeciding(true)
	for _, a := range others {
		if _, err := r.call(r.open, a.name, answerTimeout, callFence, codec.AppendUints(nil, s.entry, v.number)); err != nil {
			return fmt.Errorf("%s has not agreed to give them up: %w", a.name, err)
		}
	}
	return r.exclusively(func() error { return r.addFence(fence{s.entry, v.span}, max(v.number, r.fences.verdict)) })
}

// grantFence is a member's promise not to apply an entry by itself. The caller holds the lock.
func (s *stall) grantFence(entry, number uint64) error {
	r := s.replica
	if s.deciding || r.Applied() >= entry || number <= r.fences.verdict {
		return errors.New("it has moved on")
	}
	err := r.addFence(fence{entry: entry}, number)
	s.fenced = s.fenced || err == nil && s.entry == entry
	return err
}

func (r *Replica) takeVerdict(v *verdict) {
	if r.machine.TakeVerdict(v.number, v.span, v.repeated); v.repeated {
		r.set.options.Log.Error("Damage keeps the log from being replayed as it was: queues that had consumers get back what was consumed or purged since, flagged as redelivered",
			"shard", r.id, "entry", r.stall.entry)
	}
}

// awaitMachine waits out a stall. The caller holds the lock, which it gives up meanwhile.
func (s *stall) awaitMachine() error {
	r := s.replica
	for s.waiting {
		ended := s.ended.Next()
		r.mu.Unlock()
		<-ended
		r.mu.Lock()
	}
	return r.Err()
}
