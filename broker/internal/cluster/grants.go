package cluster

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/raftstore"
)

// grants is the topology leader's record of the freshness grants that may be in force.
type grants struct {
	mu   sync.Mutex
	term uint64
	// since is when this node learnt that it leads in term. Any node may hold
	// a grant that an earlier leader gave up to then.
	since   time.Time
	granted map[string]grant
}

type grant struct {
	at       time.Time
	released bool
}

// enter forgets what was granted in an earlier term. The caller holds mu.
func (g *grants) enter(term uint64) {
	if term > g.term {
		g.term, g.since, g.granted = term, time.Now(), map[string]grant{}
	}
}

func (g *grants) grant(term uint64, node string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.enter(term)
	g.granted[node] = grant{at: time.Now()}
}

func (g *grants) release(node string) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.granted != nil {
		g.granted[node] = grant{at: time.Now(), released: true}
	}
}

// last returns the latest grant that a node may have, and whether it is known
// rather than assumed.
func (g *grants) last(term uint64, node string) (last grant, known bool) {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.enter(term)
	if last, known = g.granted[node]; known {
		return last, true
	}
	return grant{at: g.since}, false
}

// grantFreshness runs on the leader. It records the grant before it reads the
// index, so each change is either below that index or waits for the holder.
func (c *Cluster) grantFreshness(ctx context.Context, to string) ([]byte, error) {
	group := c.group.Load()
	state := group.State()
	if !state.Ready {
		return nil, raftstore.ErrNotLeader
	}
	if _, member := c.State().Layout.NodeNamed(to); !member && to != c.name {
		return nil, fmt.Errorf("node %s is not a member of this cluster", to)
	}
	if err := group.VerifyLeader(ctx); err != nil {
		return nil, err
	}
	c.grants.grant(state.Term, to)
	if group.State() != state {
		return nil, raftstore.ErrNotLeader
	}
	return codec.AppendUint(nil, group.Applied()), nil
}

// awaitGrantHolders runs on the leader. It returns once every other node has applied
// index or has no grant from before it. The proposer waits for itself.
func (c *Cluster) awaitGrantHolders(ctx context.Context, index uint64, proposer string) error {
	if c.mesh == nil {
		return nil
	}
	group := c.group.Load()
	// From here on, a new grant starts at index or later.
	if err := group.WaitApplied(ctx, index); err != nil {
		return err
	}
	term := group.State().Term
	var waits sync.WaitGroup
	for _, n := range c.State().Layout.Nodes() {
		if n.Name == c.name || n.Name == proposer {
			continue
		}
		last, known := c.grants.last(term, n.Name)
		idle := !known && (n.Incarnation == 0 || n.Down && !c.connected(n.Name))
		if expiry := last.at.Add(grantTime + grantMargin); !idle && !last.released && time.Now().Before(expiry) {
			waits.Go(func() { c.awaitApplied(ctx, n.Name, index, expiry) })
		}
	}
	waits.Wait()
	return ctx.Err()
}

func (c *Cluster) awaitApplied(ctx context.Context, node string, index uint64, until time.Time) {
	ctx, cancel := context.WithDeadline(ctx, until)
	defer cancel()
	for {
		if _, err := c.call(ctx, node, callAwait, codec.AppendUint(nil, index)); err == nil || !clock.Sleep(ctx, retryDelay) {
			return
		}
	}
}

// watchSilence lets the leader declare a node down once that node, if it runs
// at all, has closed its clients.
func (c *Cluster) watchSilence(ctx context.Context) {
	for clock.Sleep(ctx, time.Second) {
		state := c.group.Load().State()
		if !state.Ready {
			continue
		}
		for _, n := range c.State().Layout.Nodes() {
			last, _ := c.grants.last(state.Term, n.Name)
			if n.Down || n.ID == c.self || time.Since(last.at) < silenceLimit {
				continue
			}
			if c.declareDown(ctx, state, n) == nil {
				c.log.Warn("A node is down", "node", n.Name, "silent_for", time.Since(last.at).Round(time.Second))
			}
		}
	}
}

// declareDown commits through this node's own replica, and never asks another leader. A
// leader that was frozen finds everyone silent, and must not be believed by its successor.
func (c *Cluster) declareDown(ctx context.Context, judge raftstore.State, n *topology.Node) error {
	if c.group.Load().State() != judge {
		return raftstore.ErrNotLeader
	}
	ctx, cancel := context.WithTimeout(ctx, proposeTimeout)
	defer cancel()
	silent := &topology.ChangeLayout{Change: topology.LayoutChange{Event: topology.NodeSilent, Node: n.ID, Incarnation: n.Incarnation}}
	_, err := c.answerProposal(ctx, c.name, proposal{commands: topology.Encode(silent)}.encode())
	return err
}
