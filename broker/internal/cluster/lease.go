package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
)

// All of these count from the moment that a node asked for its last lease.
const (
	renewalInterval = 2 * clock.Beat
	// leaseTime is how long the node may route by its own copy of the topology.
	leaseTime = 2 * time.Second
	// leaseMargin covers clocks that run at different rates.
	leaseMargin = 50 * time.Millisecond
	// isolationLimit is when the node sends its clients elsewhere.
	isolationLimit = 5 * time.Second
	// silenceLimit is when the leader declares it down.
	silenceLimit = 6 * time.Second
)

// lease is this node's right to route by its own copy of the topology.
type lease struct {
	origin time.Time
	// expiry is a duration since origin, on the monotonic clock.
	expiry atomic.Int64
	// cutOff is set from isolationLimit until the cluster has taken the node back.
	cutOff  atomic.Bool
	changed signal

	mu         sync.Mutex
	onIsolated []func(reason string)
}

func (l *lease) left() time.Duration { return time.Duration(l.expiry.Load()) - time.Since(l.origin) }

// Current reports whether State has every change that has been answered. A
// publisher asks once per batch, before it reads State.
func (c *Cluster) Current() bool {
	return c.mesh == nil || c.lease.left() > 0 && !c.lease.cutOff.Load()
}

// AwaitCurrent waits until Current, or fails once the node is cut off.
func (c *Cluster) AwaitCurrent(ctx context.Context) error {
	for {
		changed := c.lease.changed.wait()
		if c.Current() {
			return nil
		} else if c.lease.cutOff.Load() {
			return ErrUnavailable
		}
		select {
		case <-changed:
		case <-c.ctx.Done():
			return ErrUnavailable
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}

// Outage says why this node takes no clients, or returns "" if it does.
func (c *Cluster) Outage() string {
	switch n, member := c.State().Layout.Node(c.self); {
	case !member || n.Leaving:
		return "this node is leaving the cluster"
	case c.lease.cutOff.Load():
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
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	c.lease.onIsolated = append(c.lease.onIsolated, f)
}

func (c *Cluster) dismissClients(reason string) {
	c.lease.mu.Lock()
	defer c.lease.mu.Unlock()
	c.log.Warn("Closing client connections", "reason", reason)
	for _, f := range c.lease.onIsolated {
		f(reason)
	}
}

func (c *Cluster) cutOff() {
	if c.lease.cutOff.CompareAndSwap(false, true) {
		c.lease.changed.raise()
		c.dismissClients(ErrUnavailable.Error())
	}
}

// askForLease returns when a lease was asked for, once State has caught up
// with it. A node whose disk hangs stops here, and so stops holding others up.
func (c *Cluster) askForLease(ctx context.Context) (asked time.Time, err error) {
	asked = time.Now()
	limited, cancel := context.WithTimeout(ctx, leaseTime)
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

func (c *Cluster) extendLease(asked time.Time) {
	c.lease.expiry.Store(int64(asked.Sub(c.lease.origin) + leaseTime))
	c.lease.changed.raise()
}

// keepLease renews the lease until ctx ends.
func (c *Cluster) keepLease(ctx context.Context) {
	alarm := time.AfterFunc(isolationLimit, c.cutOff)
	defer alarm.Stop()
	for {
		changed := c.raftChanged.wait()
		delay := retryDelay
		if asked, err := c.askForLease(ctx); err == nil {
			delay = clock.UntilBeat(renewalInterval)
			if n, member := c.State().Layout.Node(c.self); member && n.Down {
				c.cutOff()
			}
			alarm.Reset(isolationLimit - time.Since(asked))
			c.extendLease(asked)
			if c.lease.cutOff.Load() {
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
	if err == nil && c.lease.left() > 0 {
		c.lease.cutOff.Store(false)
		c.lease.changed.raise()
		c.log.Info("Back in touch with a majority of the cluster")
	}
}
