package topology

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/lists"
	"github.com/warrenmq/warren/internal/refusal"
)

// recoveryGap is skipped in queue ids and in the versions of configurations. The survivor's shards
// may know later ones than its topology does, and a new queue must not inherit a lost one's
// messages, nor a new configuration be taken for an old one.
const recoveryGap = 1 << 32

// Recover makes one node the whole of a new cluster. Queues whose messages were only on other
// nodes move to it, empty: deleting them would make publishes to them vanish as unroutable.
// The other nodes' names are not retired, so that empty nodes can join under them.
type Recover struct {
	Node            NodeID
	ClusterID, Disk string
	// Kept lists the shards of which the node has a replica to go on with.
	Kept []KeptReplica
}

// KeptReplica names the files that a node has of a shard.
type KeptReplica struct {
	Shard      ShardID `json:"shard"`
	Generation uint64  `json:"generation"`
}

func (r *Recover) fields(c *codec.Coder) {
	codec.Ints(c, &r.Node)
	c.Texts(&r.ClusterID, &r.Disk)
	codec.List(c, &r.Kept, func(k *KeptReplica) {
		codec.Ints(c, &k.Shard)
		codec.Ints(c, &k.Generation)
	})
}

// EndsWithItsNode reports whether the queue is gone once its node has stopped.
func (q *Queue) EndsWithItsNode() bool { return q.Home != 0 && q.goesWith(ScopeTransient) }

func (r *Recover) apply(t *txn) *refusal.Error {
	if t.Layout.ClusterID == r.ClusterID {
		return nil
	}
	if _, member := t.Layout.Node(r.Node); !member {
		return refuse("node %d is not a member of this cluster", r.Node)
	}
	for q := range t.Queues() {
		if q.EndsWithItsNode() {
			t.deleteQueue(q)
		}
	}
	layout := t.Layout.draft()
	moved := layout.shrinkTo(r)
	t.Layout, t.delegations, t.changed = *layout, nil, true
	t.lastQueueID += recoveryGap
	for _, old := range slices.Collect(t.Queues()) {
		q := *old
		if to, moves := moved[q.Shard]; moves {
			q.Shard = to
			q.Home, _ = to.Local()
		}
		q.ConfigVersion += recoveryGap
		t.putQueue(&q)
	}
	return nil
}

// shrinkTo leaves only the survivor, and returns where the queues of each shard that ends go.
func (l *Layout) shrinkTo(r *Recover) (moved map[ShardID]ShardID) {
	moved = map[ShardID]ShardID{}
	survivor, _ := l.Node(r.Node)
	for _, n := range l.nodes {
		if n != survivor {
			survivor.ClassicQueues += n.ClassicQueues
			moved[LocalShard(n.ID)] = LocalShard(r.Node)
		}
	}
	survivor.Disk, survivor.Leaving, survivor.Awaited = r.Disk, false, false
	l.ClusterID, l.nodes = r.ClusterID, []*Node{survivor}

	var staying, lacking []*Shard
	for _, s := range l.shards {
		if k, kept := lists.Find(r.Kept, func(k KeptReplica) bool { return k.Shard == s.ID }); kept {
			s.Members = []Member{{Node: r.Node, Role: Voter, Generation: k.Generation}}
			s.Founders, s.Founded, s.Preferred = []NodeID{r.Node}, k.Generation, r.Node
			staying = append(staying, s)
		} else {
			lacking = append(lacking, s)
		}
	}
	// A large cluster has more shards than one node may hold, so one begins again only for a size that is missing.
	for _, s := range lacking {
		if alike := lists.Filter(staying, func(other *Shard) bool { return other.Size == s.Size }); len(alike) > 0 {
			to := slices.MinFunc(alike, func(a, b *Shard) int { return a.Queues - b.Queues })
			to.Queues += s.Queues
			moved[s.ID] = to.ID
		} else {
			l.found(s, []NodeID{r.Node})
			staying = append(staying, s)
		}
	}
	l.shards = slices.DeleteFunc(l.shards, func(s *Shard) bool { return !slices.Contains(staying, s) })
	return moved
}
