// Package core is what a client can do, in no protocol's words: declare and delete, publish,
// subscribe, and commit. It acts for a principal, and refuses with a *refusal.Error.
//
// Invariant: the topology alone says which queues exist and how they are
// configured. A shard may lag behind it, and its leader's reconciler closes the gap.
//
// Core and Session are safe for concurrent use. The core calls a protocol back only
// through its sinks, which copy bytes and never wait.
package core

import (
	"context"
	"errors"
	"log/slog"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/internal/spool"
)

// Cluster is this node's part in the replicated topology.
type Cluster interface {
	Self() topology.NodeID
	// Incarnation grows at each start of the node.
	Incarnation() uint64
	State() *topology.State
	// Changed is closed at the next change of State, except for another node's uncommitted ones.
	Changed() <-chan struct{}
	// Current reports whether State has every change that any node has answered.
	Current() bool
	// AwaitCurrent returns once it has, or fails if the node is cut off.
	AwaitCurrent(context.Context) error
	// Propose returns once every serving node has applied the batch.
	Propose(context.Context, ...topology.Command) (topology.Result, error)
	// Behind names the nodes that keep the feature level from rising.
	Behind() []string
	// Outage says why the node should have no clients, or returns "".
	Outage() string
}

// Options are the parts of a node that a Core works with.
type Options struct {
	Cluster  Cluster
	Clients  *clients.Registry
	Shards   *shard.Manager
	Replicas *replica.Set
	Streams  *streams.Service
	Mesh     *peer.Mesh // Nil for a node on its own.
	Settings *settings.Settings
}

// Core is one node's broker, without any protocol.
type Core struct {
	cluster  Cluster
	clients  *clients.Registry
	shards   *shard.Manager
	replicas *replica.Set
	streams  *streams.Service
	mesh     *peer.Mesh
	settings *settings.Settings
	clock    clock.Clock
	log      *slog.Logger

	spool      *spool.Spool
	buffers    bufferPools
	replies    *replyTable
	exchanges  exchangeTable
	reconciler *reconciler
	// orphaned tells the reconciler that a closed session has left exclusive queues behind.
	orphaned atomic.Bool

	life    context.Context
	end     context.CancelFunc
	workers sync.WaitGroup
}

// Start seeds a new cluster, imports the configured definitions, and begins to
// reconcile. The topology must be able to commit.
func Start(ctx context.Context, o Options) (*Core, error) {
	c := &Core{
		cluster: o.Cluster, clients: o.Clients, shards: o.Shards, replicas: o.Replicas, streams: o.Streams, mesh: o.Mesh,
		settings: o.Settings, clock: o.Settings.Clock, log: o.Settings.Logger,
		replies: newReplyTable(o.Mesh, o.Settings.Logger), exchanges: exchangeTable{counters: map[exchangeKey]*exchangeCounter{}},
	}
	// The spool stays well clear of the disk alarm, which would keep spooled messages from leaving.
	c.spool = spool.Open(o.Settings.FS, o.Settings.DataDir, 2*max(0, o.Settings.DiskFreeLimit.Of(o.Settings.TotalMemory())))
	if err := c.boot(ctx); err != nil {
		return nil, err
	}
	c.life, c.end = context.WithCancel(context.WithoutCancel(ctx))
	c.reconciler = newReconciler(c)
	c.workers.Go(c.reconciler.run)
	c.workers.Go(c.revokeSessions)
	return c, nil
}

// Close stops the background work. Sessions should be closed first.
func (c *Core) Close() {
	c.end()
	c.workers.Wait()
}

// Spool returns where protocols keep the output that the budget has no room for.
func (c *Core) Spool() *spool.Spool { return c.spool }

func (c *Core) pool(kind budget.Kind) *budget.Pool { return c.settings.Budget.Pool(kind) }

// State returns the current topology.
func (c *Core) State() *topology.State { return c.cluster.State() }

// Changed is closed at the next change of State, except for another node's uncommitted ones.
func (c *Core) Changed() <-chan struct{} { return c.cluster.Changed() }

// Commit changes the topology, all or nothing, and checks no permission. A refusal
// is both the error and the result's Err.
func (c *Core) Commit(ctx context.Context, commands ...topology.Command) (topology.Result, error) {
	if err := c.cluster.AwaitCurrent(ctx); err != nil {
		return topology.Result{}, err
	}
	state := c.State()
	if d := state.Delegation(c.cluster.Self()); d != nil && len(commands) == 1 && state.Touches(d, commands) {
		return c.propose(ctx, commands...) // The delegation checks it, so a trial here would do that twice.
	}
	changes, result := state.Check(commands...)
	// What this node has applied, another may not have yet. Going through the log
	// makes the answer hold on all of them, even if it changes nothing.
	if result.Err == nil && (changes || len(state.Layout.Nodes()) > 1) {
		return c.propose(ctx, commands...)
	}
	return result, c.refusal(result.Err)
}

// declare is Commit for what clients repeat all day, and so must cost no fsync
// when it changes nothing.
func (c *Core) declare(ctx context.Context, command topology.Command) (topology.Result, error) {
	if changes, result := c.State().Check(command); !changes {
		return result, c.refusal(result.Err)
	}
	return c.propose(ctx, command)
}

func (c *Core) propose(ctx context.Context, commands ...topology.Command) (topology.Result, error) {
	if err := c.checkQuotas(commands); err != nil {
		return topology.Result{}, err
	}
	result, err := c.cluster.Propose(ctx, commands...)
	if err != nil {
		return result, err
	}
	return result, c.refusal(result.Err)
}

func errorOf(result topology.Result) error {
	if result.Err == nil {
		return nil
	}
	return result.Err
}

// Ref names a queue to its shard, which learns the queue's configuration from it.
func Ref(q *topology.Queue) shard.Queue {
	return shard.Queue{ID: q.ID, Version: q.ConfigVersion, Source: q}
}

// Link returns the link to a queue's shard.
func (c *Core) Link(q *topology.Queue) *shard.Link { return c.shards.Link(shard.ID(q.Shard)) }

// Unavailable turns the error of a queue's link into one for the client. A classic
// queue whose node is down closes only the channel, as in RabbitMQ.
func Unavailable(q *topology.Queue, err error) *refusal.Error {
	var down *shard.UnavailableError
	if q.Type == topology.Classic && errors.As(err, &down) {
		return refusal.Errorf(refusal.NotFound, "home node of %s is down or inaccessible: %s", q, err)
	}
	return refusal.Errorf(refusal.Unavailable, "%s is unavailable: %s", q, err)
}
