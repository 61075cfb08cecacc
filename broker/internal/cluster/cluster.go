// Package cluster makes a data directory a member of a cluster: it owns the
// node's identity, its replica of the topology, and the decision of which shard
// replicas run here. A node on its own is a cluster of one, without a mesh.
//
// Invariant: once Propose has returned, every node that is Current has the
// change in its State, whether it went through the log or under a delegation.
// A replica that has lost its files does not run again
// until its Raft group has let go of it.
//
// The topology's Layout says what should be; nothing else is shared. One
// goroutine makes this node's replicas follow it, and one reconciler per Raft
// group does the same for members and leadership wherever that group is led.
package cluster

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/clockpoll"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/founding"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/raftstore"
)

const (
	raftDirName   = "raft"
	queuesDirName = founding.QueuesDir
	topologyGroup = "topology"
)

// Cluster is this node's membership. It is safe for concurrent use.
type Cluster struct {
	settings *settings.Settings
	log      *slog.Logger
	// listed is the operator's list of peers, by name.
	listed map[string]string

	// These are set by Start, before joined.
	name, address string
	self          topology.NodeID
	incarnation   uint64
	lock          io.Closer
	identity      *identityFile
	mesh          *peer.Mesh // Nil on a node on its own.
	host          *raftstore.Host
	clocks        atomic.Pointer[clockpoll.Poll] // Nil on a node on its own.
	shards        *shard.Manager
	replicas      *replica.Set
	joined        atomic.Bool

	machine    *machine
	group      atomic.Pointer[raftstore.Group]
	leadership atomic.Pointer[leadership]
	pending    sequencer
	delegate   delegate
	freshness  freshness
	grants     grants
	emptyPeers atomic.Pointer[emptyPeers]
	damage     sync.Map // The error of each halted replica, by topology.ShardID, until it is dealt with.

	raftChanged   wake.Broadcast // The topology's leader.
	layoutChanged wake.Broadcast // Nodes, members, or which shards are led here.

	ctx          context.Context // Ends when the node stops or fails.
	stop         context.CancelCauseFunc
	workers      sync.WaitGroup
	stopRenewals func()
	failed       chan error
	failOnce     sync.Once
}

// leadership is the time during which one node leads the topology.
type leadership struct {
	leader string
	term   uint64
	ctx    context.Context
	end    context.CancelFunc
}

// Start opens the data directory and returns once the node is a member with a
// current topology and its replicas open. ctx ends the wait for other nodes.
func Start(ctx context.Context, s *settings.Settings) (*Cluster, error) {
	c := &Cluster{settings: s, log: s.Logger, failed: make(chan error, 1), stopRenewals: func() {}}
	c.ctx, c.stop = context.WithCancelCause(context.Background())
	c.machine = newMachine(c.layoutChanged.Raise)
	c.machine.onRecall = c.delegate.makeWayFor
	c.delegate.cluster, c.delegate.wanted = c, wake.NewSignal()
	c.freshness.origin = time.Now()
	c.leadership.Store(&leadership{end: func() {}})

	defer context.AfterFunc(ctx, func() { c.stop(ctx.Err()) })()
	err := c.open()
	if err == nil {
		err = c.join(c.ctx)
	}
	if err != nil {
		err = cmp.Or(context.Cause(c.ctx), err)
		_ = c.Close() // The cause matters more than what it made fail.
		return nil, err
	}
	return c, nil
}

func (c *Cluster) open() (err error) {
	s := c.settings
	if c.listed, err = checkSettings(s.Cluster); err != nil {
		return err
	}
	if err := c.untilRoom(c.openDirectory); err != nil {
		return err
	}
	if err := c.takeName(); err != nil {
		return err
	}
	if err := c.openMesh(); err != nil {
		return err
	}
	if err := c.noticeCopy(); err != nil {
		return err
	}
	return c.untilRoom(c.openHost)
}

func (c *Cluster) openDirectory() (err error) {
	s := c.settings
	if err := s.FS.Mkdir(s.DataDir); err != nil {
		return err
	}
	if c.lock == nil {
		if c.lock, err = s.FS.Lock(s.DataDir); err != nil {
			return err
		}
	}
	c.identity, err = openIdentity(s.FS, s.DataDir, cmp.Or(s.Cluster.Node, settings.DefaultNode))
	return err
}

func (c *Cluster) openHost() (err error) {
	s := c.settings
	c.host, err = raftstore.OpenHost(raftstore.HostConfig{
		Name: c.name, FormerName: c.identity.get().FormerName, Attendees: c.attendees,
		FS: s.FS, Dir: filepath.Join(s.DataDir, raftDirName), Mesh: c.mesh, Log: c.log,
	})
	return err
}

func (c *Cluster) join(ctx context.Context) error {
	founders, err := c.chooseFounders(ctx)
	if err != nil {
		return err
	}
	c.listenIfCopiedAlone(ctx)
	if err := c.untilRoom(func() error { return c.openTopology(ctx, founders) }); err != nil {
		return err
	}
	if c.mesh != nil {
		c.workers.Go(func() { c.explainAbsences(c.ctx) })
	}
	if err := c.catchUp(ctx); err != nil {
		return err
	}
	if err := c.commitRecovery(ctx); err != nil {
		return err
	}
	if err := c.announce(ctx); err != nil {
		return err
	}
	if c.mesh != nil {
		c.mesh.SetCluster(c.State().Layout.ClusterID)
		c.startRenewals()
		// This node may have to declare a dead one down, to end its delegation, before it is current itself.
		c.workers.Go(func() { c.watchSilence(c.ctx) })
	}
	// With other members, the topology's reconciler does this when they are ready.
	if len(c.State().Layout.Starts()) == 1 {
		if err := c.raiseLevel(ctx); err != nil && c.mesh == nil {
			return err
		}
	}
	if err := c.followLevel(); err != nil {
		return err
	}
	if err := c.startClockPoll(ctx); err != nil {
		return err
	}
	if err := c.startReplicas(); err != nil {
		return err
	}
	if err := founding.Forget(c.settings.FS, c.settings.DataDir); err != nil {
		return err
	}
	if err := c.updateIdentity(func(id *identity) { id.FormerName = "" }); err != nil {
		return err
	}
	if c.mesh == nil {
		if err := c.renewStampIfRoom(); err != nil {
			return err
		}
	}
	// A failure here means that the majority has gone again. The node is then
	// cut off like any other, and comes back like any other.
	_ = c.AwaitCurrent(ctx)
	// Whoever waits for this start may stop another node next, and count on this one's vote.
	for c.group.Load().Status().Abstaining && c.Current() && clock.Sleep(ctx, retryDelay/10) {
	}
	c.awaitStaleShards(ctx)
	c.joined.Store(true)
	c.workers.Go(func() { c.keepStampFresh(c.ctx) })
	c.workers.Go(func() { c.delegate.run(c.ctx) })
	if c.mesh != nil {
		c.workers.Go(func() { c.reconcileTopology(c.ctx) })
	}
	return context.Cause(ctx)
}

func (c *Cluster) startRenewals() {
	ctx, cancel := context.WithCancel(c.ctx)
	var keeper sync.WaitGroup
	keeper.Go(func() { c.stayCurrent(ctx) })
	c.stopRenewals = func() {
		cancel()
		keeper.Wait()
	}
}

// noteLeader is told of each change in the topology's leadership, in order.
func (c *Cluster) noteLeader(state raftstore.State) {
	if old := c.leadership.Load(); old.leader != state.Leader || old.term != state.Term {
		next := &leadership{leader: state.Leader, term: state.Term}
		next.ctx, next.end = context.WithCancel(c.ctx)
		c.leadership.Store(next)
		old.end()
		if state.Leader == c.name {
			c.settings.Meter.Elections.Add(1)
		}
	}
	c.raftChanged.Raise()
	c.layoutChanged.Raise()
}

// Self returns this node's id.
func (c *Cluster) Self() topology.NodeID { return c.self }

// Name returns this node's name.
func (c *Cluster) Name() string { return c.name }

// Incarnation grows with each start of this node, across a wiped disk too.
func (c *Cluster) Incarnation() uint64 { return c.incarnation }

// State returns this node's copy of the topology.
func (c *Cluster) State() *topology.State { return c.machine.view.state.Load() }

// Changed returns a channel that the next change of State closes, unless that is another
// node's, under its delegation. Take it before reading State.
func (c *Cluster) Changed() <-chan struct{} { return c.machine.view.changed.Next() }

// Mesh returns the connections to the other nodes, or nil on a node on its own.
func (c *Cluster) Mesh() *peer.Mesh { return c.mesh }

// Shards returns this node's links to shards.
func (c *Cluster) Shards() *shard.Manager { return c.shards }

// Replicas returns this node's replicas of shards.
func (c *Cluster) Replicas() *replica.Set { return c.replicas }

// Reachable reports whether a node is this one or is connected to it.
func (c *Cluster) Reachable(id topology.NodeID) bool {
	n, ok := c.State().Layout.Node(id)
	return ok && c.connected(n.Name)
}

func (c *Cluster) connected(name string) bool {
	return name == c.name || c.mesh != nil && c.mesh.Peer(name).Connected
}

// Fail reports an error that the node cannot go on after. Only the first counts.
func (c *Cluster) Fail(err error) {
	if c.ctx.Err() != nil {
		return
	}
	c.failOnce.Do(func() {
		c.failed <- err
		c.stop(err)
	})
}

// Failed yields the error given to Fail. The node must then be closed.
func (c *Cluster) Failed() <-chan error { return c.failed }

// Close stops every replica and releases the data directory.
func (c *Cluster) Close() error {
	c.stop(errors.New("the node is stopping"))
	c.stopRenewals()
	c.workers.Wait()
	var errs []error
	if c.replicas != nil {
		c.shards.Close()
		errs = append(errs, c.replicas.Close())
	}
	if c.host != nil {
		errs = append(errs, c.host.Close())
	}
	if c.mesh != nil {
		errs = append(errs, c.mesh.Close())
	} else if l := c.settings.Cluster.Listener; l != nil {
		_ = l.Close() // It never served.
	}
	if c.joined.Load() {
		_ = c.renewStamp() // The old one stays good.
	}
	if c.identity != nil {
		errs = append(errs, c.identity.close())
	}
	if c.lock != nil {
		errs = append(errs, c.lock.Close())
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("closing %s: %w", c.settings.DataDir, err)
	}
	return nil
}

// checkPresent refuses to begin again, empty, what has had files here.
func (c *Cluster) checkPresent(parent, name string) error {
	dir := filepath.Join(c.settings.DataDir, parent, name)
	_, err := c.settings.FS.List(dir)
	if disk.IsMissing(err) {
		return disk.Corrupt(dir, "it is missing")
	}
	return err
}
