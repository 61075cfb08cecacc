package raftstore

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/raftstore/internal/raftlog"
	"github.com/warrenmq/warren/raftstore/internal/transport"
	"github.com/warrenmq/warren/raftstore/internal/workaround"
)

var (
	// ErrNotLeader means that the replica is not a ready leader. Nothing was done.
	ErrNotLeader = errors.New("this replica is not the leader")
	// ErrLeadershipLost means that the outcome is unknown: the next leader may commit it.
	ErrLeadershipLost = errors.New("leadership was lost before the outcome was known")
	// ErrClosed means that the replica has stopped. A pending outcome is unknown.
	ErrClosed = errors.New("the replica has stopped")
)

const (
	// Shorter timeouts depose healthy leaders under load; the failover hint is what is quick.
	raftTimeout       = time.Second
	raftCommitTimeout = 500 * time.Millisecond
	raftNever         = 100_000 * time.Hour
)

// GroupConfig configures one replica of a group.
type GroupConfig struct {
	Name    string
	Machine Machine
	// Bolt keeps the log in raft-boltdb, which suits a small one, and not in segments.
	Bolt bool
	// Founders are the group's first voters, the same on each of them, and are used
	// only by a replica with nothing on disk. One that is not among them waits to
	// be added. Several found the group once a majority is blank and none within
	// reach has data; a single founder does so at once.
	Founders []string
	// NeverRan is the caller's word that this founder has never been part of the
	// group, so that being blank is no reason to abstain. If that is false,
	// committed entries can be lost.
	NeverRan bool
	// Preferred is the first to campaign when the replicas start.
	Preferred string
	// CheckpointBytes of log lead to a checkpoint. Zero means 64 MiB, or 1 MiB with Bolt.
	CheckpointBytes int64
	// RetainBytes of log are kept for an absent follower, and 16 times as many for
	// one that is catching up. Zero means 256 MiB, or 16 MiB with Bolt.
	RetainBytes int64
	// OnChange is told each new State, in order, possibly before Open returns. It
	// may propose, but must not block for long or close the group.
	OnChange func(State)
	// OnStored follows the storing of a proposal, if another may overlap it. It must not block.
	OnStored func()
	// OnFatal is called once, on its own goroutine, if storage or the machine has
	// failed. The replica has stopped, and is to be closed.
	OnFatal func(error)
}

// Group is this node's replica of a Raft group. It is safe for concurrent use.
//
// Raft's own goroutines store and apply entries. Three more belong to the group:
// one publishes its State, one watches the leader, and one takes checkpoints.
type Group struct {
	host      *Host
	config    GroupConfig
	self      string
	log       *slog.Logger
	store     *guardedLog
	snapshots *Snapshots
	port      *transport.Port
	pool      atomic.Pointer[budget.Pool] // Nil until UseBudget.

	ctx       context.Context // Ends at Close or at the first fatal error.
	cancel    context.CancelFunc
	workers   sync.WaitGroup
	failOnce  sync.Once
	closeOnce func() error

	// maintenance orders checkpoints, log trimming and the replacement of the instance.
	maintenance lock.Mutex
	instance    atomic.Pointer[instance] // Never nil once open, but may be stopped.

	applier      applier
	storeTimes   storeTimes
	leadership   leadership
	failover     failover
	checkpointer checkpointer
	installer    installer
	// reconfiguring admits one membership change, and handingOver one transfer.
	reconfiguring, handingOver chan struct{}
}

// instance is one life of the Raft library's state. An install starts another.
type instance struct {
	*raft.Raft
	net     *transport.Endpoint
	ctx     context.Context
	cancel  context.CancelFunc
	feeding sync.WaitGroup
}

func openGroup(h *Host, config GroupConfig) (*Group, error) {
	if config.Machine == nil {
		return nil, errors.New("it has no state machine")
	}
	class, checkpointBytes, retainBytes := peer.Data, int64(64<<20), int64(256<<20)
	if config.Bolt {
		class, checkpointBytes, retainBytes = peer.Calls, 1<<20, 16<<20
	}
	config.CheckpointBytes = cmp.Or(config.CheckpointBytes, checkpointBytes)
	config.RetainBytes = cmp.Or(config.RetainBytes, retainBytes)
	g := &Group{
		host: h, config: config, self: h.config.Name, log: h.config.Log.With("group", config.Name),
		reconfiguring: make(chan struct{}, 1), handingOver: make(chan struct{}, 1),
	}
	g.ctx, g.cancel = context.WithCancel(context.Background())
	g.applier.group = g
	g.leadership.review, g.leadership.slots = wake.NewSignal(), make(chan struct{}, maxPendingProposals)
	g.failover.review, g.checkpointer.due = wake.NewSignal(), wake.NewSignal()
	if err := g.openStorage(); err != nil {
		g.cancel()
		return nil, err
	}
	g.port = h.network.Open(config.Name, class, replicaPort{g})
	g.closeOnce = lock.OnceValue(g.shutDown)
	err := g.recoverState()
	if err == nil {
		err = g.startInstance()
	}
	if err != nil {
		g.cancel()
		g.port.Close()
		return nil, errors.Join(err, g.store.Close())
	}
	g.workers.Go(g.publishStates)
	g.workers.Go(g.watchLeader)
	g.workers.Go(g.takeCheckpoints)
	return g, nil
}

func (g *Group) raftConfig() *raft.Config {
	timeout := raftTimeout
	if g.failover.abstaining.Load() {
		timeout = raftNever // It may even be the only voter of an old configuration.
	}
	return &raft.Config{
		ProtocolVersion:    raft.ProtocolVersionMax,
		LocalID:            raft.ServerID(g.self),
		Logger:             raftlog.New(g.log),
		HeartbeatTimeout:   timeout,
		ElectionTimeout:    timeout,
		LeaderLeaseTimeout: raftTimeout,
		CommitTimeout:      raftCommitTimeout,
		MaxAppendEntries:   transport.MaxBatchEntries,
		BatchApplyCh:       true,
		NoLegacyTelemetry:  true,
		// The group takes, restores and installs snapshots itself. Raft's way counts
		// entries and not bytes, and needs its loop, which may be waiting for space.
		SnapshotInterval:         raftNever,
		NoSnapshotRestoreOnStart: true,
	}
}

func (g *Group) startInstance() error {
	in := &instance{}
	in.ctx, in.cancel = context.WithCancel(g.ctx)
	in.net = g.port.NewEndpoint(in.ctx)
	g.failover.abstention.Lock()
	defer g.failover.abstention.Unlock()
	r, err := raft.NewRaft(g.raftConfig(), &g.applier, g.store, g.stableStore(), workaround.UnopenedSnapshots{SnapshotStore: g.snapshots}, in.net)
	if err != nil {
		in.cancel()
		return err
	}
	in.Raft = r
	if err := g.store.failure(); err != nil {
		in.stop()
		return err
	}
	r.RegisterObserver(raft.NewObserver(nil, false, func(o *raft.Observation) bool {
		if change, ok := o.Data.(raft.PeerObservation); ok && change.Removed {
			in.net.Forget(string(change.Peer.ID))
		}
		g.leadership.review.Raise()
		return false
	}))
	g.failover.restart()
	in.net.Attach(r)
	g.instance.Store(in)
	in.net.Listen()
	in.feeding.Go(in.net.Run)
	g.leadership.review.Raise()
	g.failover.review.Raise()
	return nil
}

func (in *instance) stop() {
	in.cancel()
	_ = in.Shutdown().Error() // Always nil; it waits for Raft's goroutines.
	in.feeding.Wait()
}

// fail stops the replica for good. Ending the context cuts it off from the other
// replicas and from its machine at once, whatever Raft goes on to do.
func (g *Group) fail(err error) {
	if g.ctx.Err() != nil {
		return
	}
	g.failOnce.Do(func() {
		g.cancel()
		if g.instance.Load() == nil {
			return // Open reports it.
		}
		g.log.Error("the replica has stopped", "error", err)
		if g.config.OnFatal != nil {
			go g.config.OnFatal(err)
		}
	})
}

// Close stops the replica. It takes no checkpoint and does not hand over leadership.
func (g *Group) Close() error { return g.closeOnce() }

func (g *Group) shutDown() error {
	g.cancel()
	g.port.Close()
	g.workers.Wait()
	g.installer.turn.Lock()
	defer g.installer.turn.Unlock()
	g.maintenance.Lock()
	defer g.maintenance.Unlock()
	g.instance.Load().stop()
	defer g.host.release(g.config.Name)
	return g.store.Close()
}
