package cluster

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/wake"
)

const (
	// delegationTime is how long a node keeps one delegation. A node that does not renew it waits
	// as long again before it asks for the next, so that a change that recalled it can get through.
	delegationTime = time.Second
	// leastDemand is how many declares in that time it takes to ask for a delegation, or renew it.
	leastDemand = 16
)

// run asks for delegations while clients have use for them, and returns each.
func (d *delegate) run(ctx context.Context) {
	c := d.cluster
	for {
		changed := c.machine.view.delegationsChanged.Next()
		// A request that timed out may be granted later. Such a delegation is returned unused.
		unasked := c.State().Delegation(c.self) != nil
		if !unasked {
			select {
			case <-ctx.Done():
				return
			case <-changed:
				continue
			case <-d.wanted:
			}
		}
		if unasked || d.possible() {
			for h := d.replace(ctx, nil, !unasked); h != nil; {
				h = d.replace(ctx, h, d.hold(ctx, h))
			}
		}
		if !clock.Sleep(ctx, delegationTime) {
			return
		}
		select {
		case <-d.wanted: // Only the demand from now on counts.
		default:
		}
	}
}

// makeWayFor keeps this node from taking a delegation for as long as a batch of that size may
// need to reach the leader again. Otherwise a large import would meet a new one at each attempt.
func (d *delegate) makeWayFor(bytes int) {
	if until := time.Now().Add(timePerMiB / (1 << 20) * time.Duration(bytes)); d.mayAskAt(until) {
		d.notBefore.Store(&until)
	}
}

func (d *delegate) mayAskAt(t time.Time) bool {
	notBefore := d.notBefore.Load()
	return notBefore == nil || !t.Before(*notBefore)
}

// possible reports whether a delegation could be had now, and its changes reach every running node.
func (d *delegate) possible() bool {
	c := d.cluster
	state := c.State()
	return state.FeatureLevel() >= feature.Safekeeping && c.Current() && d.mayAskAt(time.Now()) &&
		!slices.ContainsFunc(state.Layout.Nodes(), func(n *topology.Node) bool { return n.Running() && !c.connected(n.Name) })
}

// hold waits until it is time to return a delegation, and reports whether to ask for the next.
func (d *delegate) hold(ctx context.Context, h *holding) (renew bool) {
	c := d.cluster
	timer := time.NewTimer(delegationTime)
	defer timer.Stop()
	for due := false; ; {
		changed := c.machine.view.delegationsChanged.Next()
		given := c.State().Delegation(c.self)
		if given == nil || given.Recalled {
			return false
		} else if due {
			return (given.Declared >= leastDemand || given.Full()) && !h.failed.Load() && d.possible()
		}
		select {
		case <-changed:
		case <-h.stop:
			due = true
		case <-timer.C:
			due = true
		case <-ctx.Done():
			return false
		}
	}
}

// replace returns the node's delegation, if it has one, and with renew asks for the next in the
// same commit. It does not give up while the node runs.
func (d *delegate) replace(ctx context.Context, old *holding, renew bool) (next *holding) {
	c := d.cluster
	if old != nil {
		d.mu.Lock() // So that no change is half made.
		old.closed.Store(true)
		d.mu.Unlock()
	}
	for {
		commands := []topology.Command{c.State().Return(c.self)}
		if renew {
			commands = append(commands, &topology.Delegate{Start: topology.Start{Node: c.self, Incarnation: c.incarnation}})
		}
		result, err := c.propose(ctx, commands...)
		if err == nil && result.Err == nil {
			if renew && result.Created {
				next = d.newHolding()
			}
			break
		}
		if renew = false; !clock.Sleep(ctx, retryDelay) {
			return nil
		}
	}
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.held = next; old != nil {
		close(old.returned)
	}
	return next
}

func (d *delegate) newHolding() *holding {
	c := d.cluster
	state := c.State()
	given := state.Delegation(c.self)
	if given == nil {
		return nil // The node has been declared down meanwhile.
	}
	h := &holding{Delegation: given, stop: wake.NewSignal(), returned: make(chan struct{})}
	h.broadcast.mesh, h.broadcast.failed = c.mesh, h.fail
	for _, n := range state.Layout.Nodes() {
		if n.ID != c.self && !slices.Contains(given.Absent, n.ID) {
			h.broadcast.peers = append(h.broadcast.peers, n.Name)
		}
	}
	return h
}

// awaitRecalled returns once the delegations that were in a change's way have ended.
func (c *Cluster) awaitRecalled(ctx context.Context) error {
	for {
		changed := c.machine.view.delegationsChanged.Next()
		if !c.State().Recalling() {
			return nil
		}
		select {
		case <-changed:
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
