package cluster

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/wake"
)

// peerPatience is how long a change waits for another node before it takes the way through the log.
const peerPatience = 250 * time.Millisecond

// delegate makes this node's changes under its topology.Delegation: it applies each to its own
// view, sends it to every other running node, and answers once they all have it. If anything goes
// wrong it returns the delegation. That commits the outcome, and like any commit is answered only
// when every node with a freshness grant has applied it.
type delegate struct {
	cluster *Cluster
	// wanted says that clients declare enough queues for a delegation to be worth its commits.
	wanted wake.Signal
	// notBefore, unless it is nil, is the earliest time to ask for a delegation.
	notBefore atomic.Pointer[time.Time]

	mu   sync.Mutex // Orders the changes.
	held *holding   // Nil without a delegation.
	// demand counts the declares since demandSince that a delegation would have kept from the log.
	demand      int
	demandSince time.Time
}

// holding is this node's use of one delegation.
type holding struct {
	*topology.Delegation // As it was given.
	broadcast            broadcast
	// closed is set once it takes no more changes. stop asks run to return it early.
	closed atomic.Bool
	stop   wake.Signal
	failed atomic.Bool // A peer may lack a change.
	// returned is closed once every node that is Current has the outcome.
	returned chan struct{}
}

func (h *holding) close() {
	h.closed.Store(true)
	h.stop.Raise()
}

func (h *holding) fail() {
	h.failed.Store(true)
	h.close()
}

// try carries out a batch under the delegation, if it can. If it cannot, none of the queues that
// the batch names is left uncommitted.
func (d *delegate) try(ctx context.Context, commands []topology.Command) (result topology.Result, done bool, err error) {
	if claim := d.claimFor(commands); claim != nil {
		// If the claim is not granted, or its delegation ends first, the declare goes through the log.
		if _, err := d.cluster.propose(ctx, claim); err != nil {
			return result, true, err
		}
	}
	for {
		h, sent, result := d.start(commands)
		if h == nil {
			return result, result.Err != nil, nil
		}
		if err := d.await(ctx, h, sent); err != nil || sent != nil {
			return result, true, err
		}
	}
}

// claimFor returns the claim to commit before a batch, or nil.
func (d *delegate) claimFor(commands []topology.Command) *topology.ClaimName {
	d.mu.Lock()
	defer d.mu.Unlock()
	state := d.cluster.State()
	if given := state.Delegation(d.cluster.self); given != nil && d.held != nil {
		return state.Claim(given, commands)
	}
	return nil
}

// start has one of three outcomes:
//
//   - No holding: the batch needs the log, or result refuses it.
//   - A holding and sent: the change is made, and sent is closed when all peers have it.
//   - A holding alone: it is being returned, and the batch is to be tried again after that.
func (d *delegate) start(commands []topology.Command) (h *holding, sent chan struct{}, result topology.Result) {
	d.mu.Lock()
	defer d.mu.Unlock()
	c := d.cluster
	state := c.State()
	given := state.Delegation(c.self)
	if h = d.held; h == nil || given == nil {
		if state.Delegable(commands) {
			d.noteDemand()
		}
		return nil, nil, result
	}
	change := state.Delegate(given, commands)
	if change == nil && !state.Touches(given, commands) {
		return nil, nil, result
	}
	if change == nil && len(commands) == 1 {
		// A client's mistake, such as a binding to a missing exchange, must not end the delegation.
		if _, trial := state.Check(commands...); trial.Err != nil {
			return nil, nil, trial
		}
	}
	if change == nil || h.closed.Load() || given.First != h.First || given.Full() || !c.Current() {
		h.close()
		return h, nil, result
	}
	if result = c.machine.view.applyOwn(change); result.Err != nil {
		return nil, nil, result
	}
	sent = h.broadcast.add(change)
	c.machine.view.changed.Raise()
	return h, sent, result
}

// noteDemand is called with mu held.
func (d *delegate) noteDemand() {
	if time.Since(d.demandSince) > delegationTime {
		d.demand, d.demandSince = 0, time.Now()
	}
	if d.demand++; d.demand >= leastDemand {
		d.wanted.Raise()
	}
}

// await waits until sent, which may be nil, is closed or the holding has been returned.
func (d *delegate) await(ctx context.Context, h *holding, sent chan struct{}) error {
	timer := time.NewTimer(peerPatience)
	defer timer.Stop()
	for late := false; ; late = true {
		select {
		case <-sent:
			return nil
		case <-h.returned:
			return nil
		case <-ctx.Done():
			return ctx.Err()
		case <-d.cluster.ctx.Done():
			return ErrUnavailable
		case <-timer.C:
		}
		if late {
			return ErrUnavailable
		}
		h.fail()
		timer.Reset(proposeTimeout)
	}
}
