package replica

import (
	"context"
	"errors"
	"fmt"
	"io"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/raftstore"
)

const maxEntriesInFlight = 32

// raftLog is the journal of a replica in a Raft group. It proposes what the inbox holds.
type raftLog struct {
	replica  *Replica
	inFlight atomic.Int32
	cancel   context.CancelFunc
	stopped  chan struct{}
	// given is the last entry that Raft has handed over. A replica that has copied a state may be further.
	given uint64
}

var _ raftstore.BulkMachine = (*raftLog)(nil)

func openReplicated(s *Set, id shard.ID, founders []string, preferred string) error {
	r, err := newReplica(s, id, s.lanesDir(id))
	if err != nil {
		return err
	}
	ctx, cancel := context.WithCancel(context.Background())
	j := &raftLog{replica: r, cancel: cancel, stopped: make(chan struct{})}
	r.journal = j
	r.removeCopy()
	registered := make(chan struct{})
	var ledTerm uint64
	group, err := s.options.Host.Open(raftstore.GroupConfig{
		Name: id.String(), Machine: j, Founders: founders, NeverRan: len(founders) > 1, Preferred: preferred,
		CheckpointBytes: s.options.CheckpointBytes, RetainBytes: s.options.RetainBytes,
		OnStored: j.review,
		OnFatal: func(err error) {
			<-registered
			r.halt(err)
		},
		OnChange: func(state raftstore.State) {
			<-registered // This node's link must be able to find the leader that it hears of.
			if state.Ready && state.Term != ledTerm {
				ledTerm = state.Term
				s.options.Meter.Elections.Add(1)
			}
			r.role.set(state.Ready, state.Term)
		},
	})
	defer close(registered)
	if err != nil {
		cancel()
		r.retire()
		return errors.Join(err, r.store.Close())
	}
	pool := s.options.Budget.Pool(budget.Log)
	group.UseBudget(pool)
	r.inbox.useBudget(pool)
	r.group.Store(group)
	s.replicas.Put(id, r)
	r.repairer.start()
	go j.propose(ctx, group)
	return nil
}

func (j *raftLog) propose(ctx context.Context, group *raftstore.Group) {
	defer close(j.stopped)
	r, done := j.replica, j.done
	for {
		select {
		case <-r.inbox.ready:
		case <-ctx.Done():
			return
		}
		for j.inFlight.Load() < maxEntriesInFlight {
			taken := r.inbox.take(j.leastEntry(group))
			if taken == nil {
				break
			}
			j.inFlight.Add(1)
			if err := group.Propose(ctx, stamp(taken, r.entryTime()), done); err != nil {
				done(nil, err)
			}
		}
	}
}

// leastEntry returns the size that an entry needs in order to be proposed now.
func (j *raftLog) leastEntry(group *raftstore.Group) int {
	switch {
	case group.WorthProposing():
		return 0
	case j.inFlight.Load() < 2: // One is stored while the other is applied.
		return smallEntryBytes
	}
	return entryBytes
}

func (j *raftLog) done(_ any, err error) {
	in := &j.replica.inbox
	if err != nil {
		in.noteLoss()
	}
	in.done()
	j.inFlight.Add(-1)
	j.review()
}

func (j *raftLog) review() {
	if in := &j.replica.inbox; !in.empty() {
		in.ready.Raise()
	}
}

// Apply implements raftstore.Machine.
func (j *raftLog) Apply(entries []raftstore.Entry) error {
	r := j.replica
	if group := r.Group(); group != nil && r.Leading() {
		if r.followed.Load() > 0 {
			group.AnnounceCommit()
		}
		r.inbox.answering(len(entries), group.CommitTime())
	}
	r.fetching.Store(false)
	for i := range entries {
		if j.given = entries[i].Index; j.given <= r.Applied() {
			continue
		}
		err := r.apply(entries[i].Index, entries[i].Data, func(result queue.Result) error {
			r.release(result)
			return nil
		})
		if err != nil {
			return err
		}
	}
	r.rest()
	return nil
}

// Snapshot implements raftstore.Machine.
func (j *raftLog) Snapshot() (raftstore.Snapshot, error) {
	if j.given < j.replica.Applied() {
		return nil, errors.New("the log has yet to reach the state that was copied")
	}
	return j.replica.capture()
}

// Restore implements raftstore.Machine.
func (j *raftLog) Restore(from io.Reader) error {
	r := j.replica
	saved, err := r.restore(from)
	if err != nil {
		return fmt.Errorf("%s cannot restore its snapshot over %s: %w", r.id, r.dir, err)
	}
	j.given = saved.index
	if r.fetching.Store(false); r.Group() != nil { // A start deletes nothing: it may yet be refused.
		r.commit(saved)
	}
	r.rest()
	return nil
}

// Offer implements raftstore.BulkMachine.
func (j *raftLog) Offer(snapshot io.Reader) (raftstore.Offer, error) {
	saved, err := readImage(snapshot)
	if err != nil {
		return nil, err
	}
	files, err := j.replica.store.Offer(saved.store)
	if err != nil {
		return nil, err
	}
	if j.replica.FeatureLevel() >= feature.Safekeeping {
		files.AllowGaps()
	}
	return offer{files, j.replica}, nil
}

type offer struct {
	*queue.Offer
	replica *Replica
}

// Serve halts a leader whose manifest does not fit its files, so that a sound replica takes over.
func (o offer) Serve(request []byte) ([]byte, error) {
	response, err := o.Offer.Serve(request)
	o.replica.haltIfDamaged(err)
	return response, err
}

// Fetch implements raftstore.BulkMachine. Ask fails once the context has ended.
func (j *raftLog) Fetch(_ context.Context, snapshot io.Reader, ask func([]byte) ([]byte, error)) error {
	j.replica.fetching.Store(true)
	return j.fetch(snapshot, ask)
}

func (j *raftLog) fetch(snapshot io.Reader, ask func([]byte) ([]byte, error)) error {
	wanted, err := readImage(snapshot)
	if err == nil {
		err = j.replica.store.Fetch(wanted.store, ask)
	}
	j.replica.haltIfDamaged(err)
	return err
}

func (j *raftLog) checkpoint() error { return j.replica.Group().Checkpoint() }

func (j *raftLog) close() error {
	j.cancel()
	err := j.replica.Group().Close()
	<-j.stopped
	return err
}
