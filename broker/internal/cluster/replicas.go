package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// follower makes this node follow the layout. One goroutine owns it.
type follower struct {
	*Cluster
	// running holds, for each replica that has been opened, what stops its reconciler.
	running   map[topology.ShardID]func()
	inService bool
}

func (c *Cluster) startReplicas() (err error) {
	s := c.settings
	if c.identity.get().Classic {
		if err := c.checkPresent(queuesDirName, replica.ClassicDir); err != nil {
			return err
		}
	}
	c.shards = shard.NewManager(shard.Options{
		Node: uint64(c.self), Name: c.name, Mesh: c.mesh, Members: c.hosts, Log: c.log, Meter: s.Meter, Budget: s.Budget,
		Level: func() feature.Level { return c.State().FeatureLevel() },
	})
	options := replica.Options{
		Links: c.shards, FS: s.FS, Dir: filepath.Join(s.DataDir, queuesDirName), Host: c.host, Life: c.ctx, OnFault: c.noteFault, Holders: c.holders,
		Clock: s.Clock, TimeOfDay: c.timeOfDay, Log: c.log, Meter: s.Meter, Budget: s.Budget,
		CheckpointBytes: s.Storage.CheckpointBytes, RetainBytes: s.Storage.RetainBytes, MemoryBytes: s.Storage.MemoryBytes,
	}
	if err := c.untilRoom(func() error { return c.flagCopiedClassic(options) }); err != nil {
		return err
	}
	err = c.untilRoom(func() (err error) {
		c.replicas, err = replica.Start(options)
		return err
	})
	if err != nil {
		return err
	}
	if err := c.updateIdentity(func(id *identity) { id.Classic = true }); err != nil {
		return err
	}
	c.replicas.Subscribe(replica.Observer{Leading: func(shard.ID, bool) { c.layoutChanged.Raise() }})
	f := &follower{Cluster: c, running: map[topology.ShardID]func(){}, inService: true}
	changed := c.layoutChanged.Next()
	if err := c.untilRoom(f.follow); err != nil {
		return err
	}
	if err := c.updateIdentity(func(id *identity) { id.Copied, id.Recovery = false, nil }); err != nil {
		return err
	}
	c.workers.Go(func() {
		for {
			select {
			case <-c.ctx.Done():
				return
			case <-changed:
			}
			changed = c.layoutChanged.Next()
			if err := c.untilRoom(f.follow); err != nil {
				c.Fail(err)
			}
		}
	})
	return nil
}

// hosts names the nodes that a shard can be reached on.
func (c *Cluster) hosts(id shard.ID) []string {
	layout := c.State().Layout
	if home, local := topology.ShardID(id).Local(); local {
		return names(layout, home)
	} else if s, ok := layout.Shard(topology.ShardID(id)); ok {
		return names(layout, s.Nodes()...)
	}
	return nil
}

func names(layout topology.Layout, ids ...topology.NodeID) []string {
	var list []string
	for _, id := range ids {
		if n, ok := layout.Node(id); ok {
			list = append(list, n.Name)
		}
	}
	return list
}

// nameOf names a node that the layout has.
func nameOf(layout topology.Layout, id topology.NodeID) string { return names(layout, id)[0] }

// noteFault hears that a replica has halted. Damage can be mended from other
// members; a disk that fails, or a classic queue, cannot.
func (c *Cluster) noteFault(id shard.ID, err error) {
	if _, local := topology.ShardID(id).Local(); local {
		c.Fail(fmt.Errorf("classic queues: %w", err))
	} else if !errors.Is(err, disk.ErrCorrupt) {
		c.Fail(fmt.Errorf("%s: %w", id, err))
	} else {
		c.damage.Store(topology.ShardID(id), err)
		c.layoutChanged.Raise()
	}
}

func (f *follower) follow() error {
	layout := f.State().Layout
	if _, member := layout.Node(f.self); !member {
		return ErrRemoved
	}
	if err := f.followLevel(); err != nil {
		return err
	}
	if err := f.followNodes(layout); err != nil {
		return err
	}
	wanted := func(id topology.ShardID, generation uint64) bool {
		s, ok := layout.Shard(id)
		if !ok {
			return false
		}
		m, ok := s.Member(f.self)
		return ok && m.Role != topology.Lost && m.Generation == generation
	}
	for id, generation := range f.identity.get().Replicas {
		if !wanted(id, generation) {
			if err := f.drop(id); err != nil {
				return err
			}
		}
	}
	for _, s := range layout.Shards() {
		m, _ := s.Member(f.self)
		if !wanted(s.ID, m.Generation) {
			continue
		}
		if _, running := f.running[s.ID]; !running {
			if err := f.open(layout, s, m); err != nil {
				return err
			}
		}
		if damage, damaged := f.damage.Load(s.ID); damaged {
			if err := f.requestRebuild(s.ID, m, damage.(error)); err != nil {
				return err
			}
		}
	}
	return nil
}

// followNodes keeps the address book, the mesh and the clients in step.
func (f *follower) followNodes(layout topology.Layout) error {
	book := addresses(layout)
	delete(book, f.name)
	if err := f.updateIdentity(func(id *identity) { id.Peers = book }); err != nil {
		return err
	}
	if f.mesh != nil {
		f.dialPeers(book)
		for _, p := range f.mesh.Peers() {
			if _, member := book[p.Name]; !member && layout.Retired(p.Name) {
				f.mesh.RemovePeer(p.Name)
			}
		}
	}
	self, _ := layout.Node(f.self)
	inService := !self.Draining && !self.Leaving
	if f.inService && !inService {
		f.workers.Go(func() { f.dismissClients(cmp.Or(f.Outage(), "this node was drained")) })
	}
	f.inService = inService
	return nil
}

func (f *follower) open(layout topology.Layout, s *topology.Shard, m topology.Member) error {
	id := shard.ID(s.ID)
	_, known := f.identity.get().Replicas[s.ID]
	founders := names(layout, s.Founders...)
	// A founder votes at once, so only a replica that has never run may be one:
	// any other may have lost what it promised. A group that has only ever been
	// this replica refuses by itself to begin again.
	alone := len(s.Founders) == 1 && len(s.Members) == 1
	if m.Generation != s.Founded || len(founders) != len(s.Founders) || known && !alone {
		founders = nil
	}
	err := f.prepareGroup(id.String(), wire.AppendLostTail(wire.StartEntry(nil, wire.Time{})))
	if err == nil && known {
		err = f.checkPresent(raftDirName, id.String())
	}
	if err == nil {
		err = f.replicas.Open(id, founders, nameOf(layout, s.Preferred))
	}
	stopReconciler := func() {}
	if errors.Is(err, disk.ErrCorrupt) {
		f.damage.Store(s.ID, err)
	} else if err != nil {
		return fmt.Errorf("%s: %w", id, err)
	} else if group := f.replicas.Group(id); f.mesh != nil && group != nil {
		ctx, cancel := context.WithCancel(f.ctx)
		stopReconciler = cancel
		f.workers.Go(func() { f.reconcileShard(ctx, s.ID, group) })
	}
	f.running[s.ID] = stopReconciler
	return f.updateIdentity(func(id *identity) { id.Replicas[s.ID] = m.Generation })
}

func (f *follower) drop(id topology.ShardID) error {
	// A crash part-way leaves the record, so the next start finishes the job.
	if stopReconciler, running := f.running[id]; running {
		stopReconciler()
		delete(f.running, id)
	}
	if err := f.replicas.Drop(shard.ID(id)); err != nil {
		return fmt.Errorf("deleting this node's replica of %s: %w", shard.ID(id), err)
	}
	f.damage.Delete(id)
	return f.updateIdentity(func(identity *identity) { delete(identity.Replicas, id) })
}

// requestRebuild asks for a damaged replica to be rebuilt. The files stay as they are
// unless the cluster agrees that the other members can do without them.
func (f *follower) requestRebuild(id topology.ShardID, m topology.Member, damage error) error {
	err := f.change(f.ctx, topology.LayoutChange{Event: topology.ReplicaDamaged, Shard: id, Node: f.self, Generation: m.Generation})
	if why, refused := errors.AsType[*refusal.Error](err); refused {
		return fmt.Errorf("%s: %w (%s)", shard.ID(id), damage, why.Text)
	} else if err != nil {
		time.AfterFunc(time.Second, f.layoutChanged.Raise)
		return nil
	}
	f.log.Error("A replica is damaged, and will be copied again from the other members", "shard", id, "error", damage)
	return nil
}
