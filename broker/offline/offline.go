// Package offline works on the data directory of a node that is stopped, and so needs no majority.
// It is for Warren's own command and tests: nothing here is promised to other programs.
//
// Invariant: only Directory.Recover changes the directory.
package offline

import (
	"errors"

	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore"
)

// Directory is a stopped node's data, as far as its logs go. No node can start on it until Close.
type Directory struct {
	path     string
	node     *cluster.Stopped
	replicas *replica.Stopped
	// shards has those of the layout, and then each node's classic queues.
	shards []*storedShard
}

// storedShard is what the directory has of one shard.
type storedShard struct {
	id topology.ShardID
	// replica is nil if there is none here, or if it is damaged.
	replica *replica.Replica
	damage  error
	last    raftstore.Position
	// catchingUp is a replica that may hold any part of the shard's history.
	catchingUp bool
}

// Open replays the logs in dir, which takes about as long as a start. It refuses a node that runs.
func Open(fs disk.FS, dir string) (*Directory, error) {
	node, err := cluster.OpenStopped(fs, dir)
	if err != nil {
		return nil, err
	}
	links := shard.NewManager(shard.Options{Node: uint64(node.Self.ID), Name: node.Self.Name})
	d := &Directory{path: dir, node: node, replicas: replica.OpenStopped(replica.Options{Links: links, FS: node.Files, Dir: node.QueuesDir}, node.Raft)}
	if err := d.readShards(); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

func (d *Directory) readShards() (err error) {
	layout, self := d.node.State.Layout, d.node.Self.ID
	for _, s := range layout.Shards() {
		m, member := s.Member(self)
		stored := &storedShard{id: s.ID}
		stored.catchingUp = !member || m.Role == topology.Joining || m.Role == topology.Lost || d.node.CatchingUp(shard.ID(s.ID).String())
		if stored.replica, stored.last, err = d.replicas.Shard(shard.ID(s.ID), member && len(s.Members) == 1); stored.last.Index == 0 {
			stored.replica = nil
		}
		if err := d.add(stored, err); err != nil {
			return err
		}
	}
	for _, n := range layout.Nodes() {
		stored := &storedShard{id: topology.LocalShard(n.ID)}
		if err = nil; n.ID == self {
			stored.replica, err = d.replicas.Classic()
		}
		if err := d.add(stored, err); err != nil {
			return err
		}
	}
	return nil
}

// add returns any error of a shard's replay but damage, which costs only that shard.
func (d *Directory) add(s *storedShard, replayErr error) error {
	d.shards = append(d.shards, s)
	if errors.Is(replayErr, disk.ErrCorrupt) {
		s.replica, s.damage = nil, replayErr
		return nil
	}
	return replayErr
}

// Recover makes the node a cluster of one, with all that its logs hold. It happens whole or not at all.
func (d *Directory) Recover() error {
	var kept []topology.ShardID
	for _, s := range d.shards {
		if _, classic := s.id.Local(); classic && s.damage != nil {
			return errors.Join(s.damage, errors.New("the node could not start: save the rest with `warren backup --stopped`"))
		} else if !classic && s.replica != nil {
			kept = append(kept, s.id)
		}
	}
	return d.node.Recover(kept)
}

// Close releases the directory.
func (d *Directory) Close() error { return errors.Join(d.replicas.Close(), d.node.Close()) }
