package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/wake"
)

// All of these count from the moment that a node asked for its last freshness grant.
const (
	renewalInterval = 2 * clock.Beat
	// grantTime is how long the node may route by its own copy of the topology.
	grantTime = 2 * time.Second
	// grantMargin covers clocks that run at different rates.
	grantMargin = 50 * time.Millisecond
	// isolationLimit is when the node sends its clients elsewhere.
	isolationLimit = 5 * time.Second
	// silenceLimit is when the leader declares it down.
	silenceLimit = 6 * time.Second
)

// freshness holds this node's freshness grant: the leader's promise that, for a while, no change
// of the topology is answered before this node has it. The node may then route by its own copy.
type freshness struct {
	origin time.Time
	// expiry is a duration since origin, on the monotonic clock.
	expiry atomic.Int64
	// cutOff is set from isolationLimit until the cluster has taken the node back.
	cutOff  atomic.Bool
	changed wake.Broadcast

	mu         sync.Mutex
	onIsolated []func(reason string)
}

func (f *freshness) left() time.Duration {
	return time.Duration(f.expiry.Load()) - time.Since(f.origin)
}

// Current reports whether State has every change that has been answered. A
// publisher asks once per batch, before it reads State.
func (c *Cluster) Current() bool {
	return c.mesh == nil || c.freshness.left() > 0 && !c.freshness.cutOff.Load() && !c.State().MissesDelegated(c.self)
}

// AwaitCurrent waits until Current, or fails once the node is cut off.
func (c *Cluster) AwaitCurrent(ctx context.Context) error {
	for !c.Current() {
		changed, delegationsChanged := c.freshness.changed.Next(), c.machine.view.delegationsChanged.Next()
		if c.Current() {
			return nil
		} else if c.freshness.cutOff.Load() {
			return ErrUnavailable
		}
		select {
		case <-changed:
		case <-delegationsChanged:
		case <-c.ctx.Done():
			return ErrUnavailable
		case <-ctx.Done():
			return ctx.Err()
		}
	}
	return nil
}

// Outage says why this node takes no clients, or returns "" if it does.
func (c *Cluster) Outage() string {
	switch n, member := c.State().Layout.Node(c.self); {
	case !member || n.Leaving:
		return "this node is leaving the cluster"
	case c.freshness.cutOff.Load():
		return ErrUnavailable.Error()
	case n.Draining:
		return "this node is drained for maintenance"
	}
	return ""
}

// Isolated reports whether new clients must be refused.
func (c *Cluster) Isolated() bool { return c.Outage() != "" }

// OnIsolated registers f, which closes every client, for each time that the
// node becomes Isolated.
func (c *Cluster) OnIsolated(f func(reason string)) {
	c.freshness.mu.Lock()
	defer c.freshness.mu.Unlock()
	c.freshness.onIsolated = append(c.freshness.onIsolated, f)
}

func (c *Cluster) dismissClients(reason string) {
	c.freshness.mu.Lock()
	defer c.freshness.mu.Unlock()
	c.log.Warn("Closing client connections", "reason", reason)
	for _, f := range c.freshness.onIsolated {
		f(reason)
	}
}

func (c *Cluster) cutOff() {
	if c.freshness.cutOff.CompareAndSwap(false, true) {
		c.freshness.changed.Raise()
		c.dismissClients(ErrUnavailable.Error())
	}
}

// askForGrant gets a grant, waits until State has caught up with it, and returns the time of the
// request. A node whose disk hangs stops here, and so stops holding others up.
func (c *Cluster) askForGrant(ctx context.Context) (asked time.Time, err error) {
	asked = time.Now()
	limited, cancel := context.WithTimeout(ctx, grantTime)
	defer cancel()
	answer, err := c.callLeader(limited, callRenew, nil)
	if err != nil {
		return asked, err
	}
	index, err := readIndex(answer)
	if err != nil {
		return asked, err
	}
	return asked, c.group.Load().WaitApplied(ctx, index)
}

func (c *Cluster) extendGrant(asked time.Time) {
	c.freshness.expiry.Store(int64(asked.Sub(c.freshness.origin) + grantTime))
	c.freshness.changed.Raise()
}

// stayCurrent renews the grant until ctx ends.
func (c *Cluster) stayCurrent(ctx context.Context) {
	alarm := time.AfterFunc(isolationLimit, c.cutOff)
	defer alarm.Stop()
	for {
		changed := c.raftChanged.Next()
		delay := retryDelay
		if asked, err := c.askForGrant(ctx); err == nil {
			delay = clock.UntilBeat(renewalInterval)
			if n, member := c.State().Layout.Node(c.self); member && n.Down {
				c.cutOff()
			}
			alarm.Reset(isolationLimit - time.Since(asked))
			c.extendGrant(asked)
			if c.freshness.cutOff.Load() {
				c.rejoin(ctx)
			}
		} else if c.Isolated() {
			delay = renewalInterval
			// A node that is out of the group hears of that only if it asks.
			if c.greetPeers(ctx).removed {
				c.Fail(ErrRemoved)
			}
		}
		if !clock.SleepOrWake(ctx, delay, changed) {
			return
		}
	}
}

// rejoin ends a cut-off. The node reports its own silence first, in case the
// leader has not: the exclusive queues of the clients that it closed must go.
func (c *Cluster) rejoin(ctx context.Context) {
	err := c.change(ctx,
		topology.LayoutChange{Event: topology.NodeSilent, Node: c.self, Incarnation: c.incarnation},
		topology.LayoutChange{Event: topology.NodeBack, Node: c.self, Incarnation: c.incarnation},
	)
	if err == nil && c.freshness.left() > 0 {
		c.freshness.cutOff.Store(false)
		c.freshness.changed.Raise()
		c.log.Info("Back in touch with a majority of the cluster")
	}
}
