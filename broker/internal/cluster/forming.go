package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore"
)

const (
	helloTimeout = time.Second
	// waitLogInterval spaces the log lines of a node that cannot start yet.
	waitLogInterval  = 5 * time.Second
	awaitingMajority = "Waiting for a majority of the cluster"
)

// ErrRemoved stops a node that is no longer a member.
var ErrRemoved = errors.New("this node has been removed from the cluster; " +
	"to bring it back, empty its data directory and run `warren cluster add`")

// hello is what a starting node tells every peer that it knows of.
type hello struct {
	Address string `json:"address"`
}

// welcome is the answer.
type welcome struct {
	// ClusterID is empty if the peer has never been part of a cluster.
	ClusterID string `json:"cluster_id,omitempty"`
	// Permitted says that an operator has let the peer found one.
	Permitted bool `json:"permitted,omitempty"`
	// Serving is set if the peer is in touch with a majority. Only then are
	// the fields below filled in.
	Serving bool              `json:"serving,omitempty"`
	Nodes   map[string]string `json:"nodes,omitempty"`
	Removed bool              `json:"removed,omitempty"`
	Refusal string            `json:"refusal,omitempty"`
}

func (c *Cluster) answerHello(ctx context.Context, from string, body []byte) ([]byte, error) {
	var h hello
	if err := json.Unmarshal(body, &h); err != nil {
		return nil, err
	}
	w := welcome{ClusterID: c.identity.get().ClusterID, Serving: c.joined.Load() && c.Current()}
	if !w.Serving {
		w.ClusterID = max(w.ClusterID, c.State().Layout.ClusterID)
		w.Permitted = w.ClusterID == "" && c.mayFound()
		return marshal(w), nil
	}
	layout := c.State().Layout
	w.Nodes = addresses(layout)
	_, member := layout.NodeNamed(from)
	switch _, listed := c.listed[from]; {
	case member && !c.connected(from):
		w.Refusal = fmt.Sprintf("%s cannot call this node back at %s: check its own entry in --peers, and that the port is open", c.name, h.Address)
	case member:
	case layout.Retired(from):
		w.Removed = true
	case !listed:
		w.Refusal = fmt.Sprintf("this node is not a member yet: run `warren cluster add %s=%s`", from, h.Address)
	default:
		if err := c.change(ctx, topology.LayoutChange{Event: topology.NodeAdded, Name: from, Address: h.Address}); err != nil {
			w.Refusal = err.Error()
		}
	}
	return marshal(w), nil
}

// survey is what one round of hellos found.
type survey struct {
	empty           int  // Listed peers that have never been part of a cluster.
	permitted       bool // One of them may found one.
	formed, serving bool
	removed         bool
	problems        []string
}

func (c *Cluster) greetPeers(ctx context.Context) survey {
	var (
		s     survey
		empty []string
		mu    sync.Mutex
		calls sync.WaitGroup
	)
	ctx, cancel := context.WithTimeout(ctx, helloTimeout)
	defer cancel()
	s.formed = c.dialCallers()
	for _, p := range c.mesh.Peers() {
		calls.Go(func() {
			var w welcome
			answer, err := c.call(ctx, p.Name, callHello, marshal(hello{Address: c.address}))
			if err == nil {
				err = json.Unmarshal(answer, &w)
			}
			mu.Lock()
			defer mu.Unlock()
			if err != nil {
				s.problems = append(s.problems, fmt.Sprintf("%s at %s: %v", p.Name, p.Addr, err))
				return
			}
			if w.Refusal != "" {
				s.problems = append(s.problems, w.Refusal)
			}
			if w.ClusterID == "" {
				empty = append(empty, p.Name)
			}
			if _, listed := c.listed[p.Name]; listed && w.ClusterID == "" {
				s.empty++
				s.permitted = s.permitted || w.Permitted
			}
			s.formed, s.serving, s.removed = s.formed || w.ClusterID != "", s.serving || w.Serving, s.removed || w.Removed
			c.dialPeers(w.Nodes)
		})
	}
	calls.Wait()
	if c.identity.get().ClusterID != "" {
		c.emptyPeers.Store(&emptyPeers{empty, time.Now()})
	}
	if _, listed := c.listed[c.name]; !listed && len(c.listed) > 0 && !s.formed && c.identity.get().ClusterID == "" {
		s.problems = append(s.problems, fmt.Sprintf("this node, %s, is not in its own --peers, so it only joins a cluster that exists", c.name))
	}
	slices.Sort(s.problems)
	s.problems = slices.Compact(s.problems)
	return s
}

// greetUntil repeats rounds of hellos until done accepts one.
func (c *Cluster) greetUntil(ctx context.Context, interval time.Duration, done func(survey) bool) error {
	for {
		s := c.greetPeers(ctx)
		if s.removed {
			return ErrRemoved
		} else if done(s) {
			return nil
		}
		if !clock.Sleep(ctx, interval) {
			return context.Cause(ctx)
		}
	}
}

// waitLogger returns what logs why the node cannot start yet, for the first time after a delay.
func (c *Cluster) waitLogger(delay time.Duration) func(message string, s survey) {
	due := time.Now().Add(delay)
	return func(message string, s survey) {
		if time.Now().After(due) {
			due = time.Now().Add(waitLogInterval)
			c.log.Warn(message, "problems", s.problems)
		}
	}
}

// dialCallers adds the members of a cluster that call an empty or a copied node to its peers,
// and reports whether there are any. Its own list may name only nodes that are gone.
func (c *Cluster) dialCallers() (called bool) {
	if id := c.identity.get(); id.ClusterID != "" && !id.Copied {
		return false
	}
	for _, caller := range c.mesh.Callers() {
		if caller.Cluster == "" {
			continue
		}
		if called = true; c.mesh.Peer(caller.Name).Addr == "" {
			c.dialPeers(map[string]string{caller.Name: caller.Addr})
		}
	}
	return called
}

// openTopology starts this node's replica of the topology.
func (c *Cluster) openTopology(ctx context.Context, founders []string) error {
	config := raftstore.GroupConfig{
		Name: topologyGroup, Machine: c.machine, Bolt: true, Founders: founders,
		OnChange: c.noteLeader,
		OnFatal:  func(err error) { c.Fail(fmt.Errorf("the topology: %w", err)) },
	}
	id := c.identity.get()
	if id.ClusterID != "" && len(id.Peers) == 0 {
		if err := c.checkPresent(raftDirName, topologyGroup); err != nil {
			return err
		}
		if c.mesh == nil {
			config.Founders = []string{c.name} // So that a lost log is refused, not awaited.
		}
	}
	if err := c.prepareGroup(topologyGroup, nil); err != nil {
		return err
	}
	group, err := c.host.Open(config)
	if errors.Is(err, disk.ErrCorrupt) && len(id.Peers) >= 2 {
		c.log.Error("The topology is damaged here, and will be copied again once the other nodes serve", "error", err)
		logWait := c.waitLogger(waitLogInterval)
		if waitErr := c.greetUntil(ctx, renewalInterval, func(s survey) bool {
			logWait(awaitingMajority, s)
			return s.serving
		}); waitErr != nil {
			return errors.Join(err, waitErr)
		}
		if err = c.host.Remove(topologyGroup); err == nil {
			group, err = c.host.Open(config)
		}
	}
	if err != nil {
		return err
	}
	c.group.Store(group)
	return nil
}

// catchUp returns once this node's State is current and names the cluster.
func (c *Cluster) catchUp(ctx context.Context) error {
	ctx, cancel := context.WithCancelCause(ctx)
	var greeter sync.WaitGroup
	defer greeter.Wait()
	defer cancel(nil)
	if c.mesh != nil {
		logWait := c.waitLogger(waitLogInterval)
		greeter.Go(func() {
			cancel(c.greetUntil(ctx, renewalInterval/2, func(s survey) bool {
				logWait(awaitingMajority, s)
				return false
			}))
		})
	}
	for {
		changed := c.raftChanged.Next()
		if c.group.Load().State().Ready && c.State().Layout.ClusterID == "" {
			c.found(ctx)
		}
		if _, err := c.askForGrant(ctx); err == nil && c.State().Layout.ClusterID != "" {
			return nil
		}
		if !clock.SleepOrWake(ctx, retryDelay, changed) {
			return context.Cause(ctx)
		}
	}
}

// announce commits this start of the node. If the node has lost its disk, its
// replicas are given up in the same step.
func (c *Cluster) announce(ctx context.Context) error {
	id, layout := c.identity.get(), c.State().Layout
	if id.ClusterID != "" && id.ClusterID != layout.ClusterID {
		return disk.Corrupt(c.identity.path, "it belongs to another cluster than the topology beside it")
	}
	self, member := layout.NodeNamed(c.name)
	if !member && len(layout.Nodes()) == 1 {
		self = layout.Nodes()[0] // Renamed.
	} else if !member {
		return ErrRemoved
	}
	c.self = self.ID
	c.incarnation = max(id.Incarnation, c.machine.lastIncarnation(self.ID)) + 1
	var changes []topology.LayoutChange
	if self.Disk != "" && self.Disk != id.Disk {
		c.log.Warn("This node's data directory is new: its replicas will be copied from the other nodes, and its classic queues are empty")
		changes = append(changes, topology.LayoutChange{Event: topology.NodeWiped, Node: c.self, Disk: id.Disk, Address: c.address})
	} else if self.Incarnation > id.Incarnation && !id.Copied {
		if err := c.markCopied("This node has run since its data directory was last written"); err != nil {
			return err
		}
	}
	changes = append(changes, topology.LayoutChange{
		Event: topology.NodeStarted, Node: c.self, Name: c.name, Address: c.address, Disk: id.Disk, Incarnation: c.incarnation,
	})
	// The incarnation is stored before it is used, so that it is never used twice.
	if err := c.updateIdentity(func(id *identity) { id.ClusterID, id.Incarnation = layout.ClusterID, c.incarnation }); err != nil {
		return err
	}
	for {
		err := c.change(ctx, changes...)
		if !errors.Is(err, ErrUnavailable) || ctx.Err() != nil {
			return err
		}
		c.log.Warn(awaitingMajority, "problem", err)
	}
}

func addresses(layout topology.Layout) map[string]string {
	book := map[string]string{}
	for _, n := range layout.Nodes() {
		book[n.Name] = n.Address
	}
	return book
}

// dialPeers tells the mesh where nodes are. The operator's list comes first, since it may
// be all that is right after the addresses have changed. The book is tried when that fails,
// since a list is not changed when another node moves.
func (c *Cluster) dialPeers(book map[string]string) {
	for name, address := range book {
		if first := cmp.Or(c.listed[name], address); name != c.name && first != "" {
			c.mesh.SetPeer(name, first)
			if first != address {
				c.mesh.SetFallback(name, address)
			}
		}
	}
}
