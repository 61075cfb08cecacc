package replica

import (
	"errors"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/raftstore"
)

// Stopped rebuilds the replicas of a node that does not run, to be read. They serve no link, run
// no timer and take no checkpoint. Its calls must not overlap.
type Stopped struct {
	set      *Set
	raft     raftstore.Stopped
	replicas []*Replica
}

// OpenStopped needs Links, Dir, and for FS a disk.Overlay, since a replay writes message files.
func OpenStopped(o Options, raft raftstore.Stopped) *Stopped {
	return &Stopped{set: newSet(o), raft: raft}
}

// Classic returns the node's classic queues as its next start would find them.
func (s *Stopped) Classic() (*Replica, error) {
	j, err := openLocal(s.set)
	if err != nil {
		return nil, err
	}
	s.replicas = append(s.replicas, j.replica)
	return j.replica, errors.Join(j.log.Close(), j.replica.endReplay(wire.AppendRecovered))
}

// Shard returns a replica after the whole of its log, and where that ends: at zero if it is blank.
// Unless it was the only member, its messages count as delivered, as the others may have done that.
func (s *Stopped) Shard(id shard.ID, onlyMember bool) (*Replica, raftstore.Position, error) {
	r, err := newReplica(s.set, id, s.set.lanesDir(id))
	if err != nil {
		return nil, raftstore.Position{}, err
	}
	s.replicas = append(s.replicas, r)
	last, err := s.raft.Replay(id.String(), false, &raftLog{replica: r})
	if err == nil && !onlyMember {
		err = r.endReplay(wire.AppendLostTail)
	}
	return r, last, err
}

// endReplay applies one more item, at the time of the last entry.
func (r *Replica) endReplay(item func([]byte) []byte) error {
	entry := item(wire.StartEntry(nil, r.machine.Time()))
	return r.apply(r.Applied()+1, entry, func(queue.Result) error { return nil })
}

// Close releases the replicas' files.
func (s *Stopped) Close() (err error) {
	for _, r := range s.replicas {
		r.retire()
		err = errors.Join(err, r.store.Close())
	}
	return err
}
