package cluster

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/peer"
)

// A recovery makes a node a cluster of one, in two parts.
//
//  1. Stopped.Recover gives the identity a new cluster id and a note of what to keep, in one
//     transaction. From then on the mesh refuses the old members. It makes no file, so it does
//     not matter which user runs it.
//  2. At the next start, each replica makes itself its group's only member, and the topology
//     commits topology.Recover. Every step can be repeated, and the note goes last.
type recovery struct {
	Node topology.NodeID        `json:"node"`
	Kept []topology.KeptReplica `json:"kept"`
}

// Recover makes the node a cluster of one, which goes on with its replicas of the given shards.
// The files of any other are deleted when it starts.
func (s *Stopped) Recover(kept []topology.ShardID) error {
	file, err := openIdentity(s.fs, s.dir, "")
	if err != nil {
		return err
	}
	err = file.update(func(id *identity) {
		id.Recovery = &recovery{Node: s.Self.ID}
		for _, shard := range s.State.Layout.Shards() {
			// A crash may have left files that have no record yet. They get one, with a generation of 0.
			generation := id.Replicas[shard.ID]
			if id.Replicas[shard.ID] = generation; slices.Contains(kept, shard.ID) {
				id.Recovery.Kept = append(id.Recovery.Kept, topology.KeptReplica{Shard: shard.ID, Generation: generation})
			}
		}
		id.ClusterID, id.Peers = peer.RecoveredCluster(id.ClusterID), nil
		// The first release would ignore the note. A cluster of one leaves its level at once anyway.
		id.FormatVersion = max(id.FormatVersion, feature.Safekeeping)
	})
	if err = errors.Join(err, file.close()); err != nil || !s.votesDamaged {
		return err
	}
	return errors.Join(s.fs.Remove(s.Raft.VotesPath()), s.fs.SyncDir(s.Raft.Dir))
}

// commitRecovery runs once the node leads the topology, and before it acts on the layout.
func (c *Cluster) commitRecovery(ctx context.Context) error {
	id := c.identity.get()
	if id.Recovery == nil {
		return nil
	}
	command := &topology.Recover{Node: id.Recovery.Node, ClusterID: id.ClusterID, Disk: id.Disk, Kept: id.Recovery.Kept}
	if _, err := c.group.Load().Commit(ctx, proposal{commands: topology.Encode(command)}.encode()); err != nil {
		return fmt.Errorf("recovering the topology: %w", err)
	}
	c.log.Warn("This node was recovered, and is now a cluster of one. Its former peers can join it only with empty data directories", "cluster", id.ClusterID)
	return nil
}
