package brokertest

import (
	"fmt"
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/manualclock"
	"github.com/warrenmq/warren/test/peertest"
)

// Cluster is nodes n0, n1 and so on, on one clock and a network that can be cut.
type Cluster struct {
	Nodes []*Node
	Clock *manualclock.Clock
	// Network cuts single directions; Isolate and Heal cover the usual cases.
	Network peertest.Network

	t       testing.TB
	log     *logBuffer
	options []Option
	peers   []settings.Peer
	wires   wires
}

// StartCluster starts a cluster of size nodes. Call it in bubble.Run, unless the test needs real
// sockets: on real time, a pause of the host deposes leaders.
func StartCluster(t testing.TB, size int, options ...Option) *Cluster {
	t.Helper()
	c := NewCluster(t, size, options...)
	c.Restart()
	return c
}

// NewCluster returns nodes that list each other and have not been started.
func NewCluster(t testing.TB, size int, options ...Option) *Cluster {
	c := &Cluster{t: t, Clock: newClock(), log: newLogBuffer(t), options: options}
	c.Network.Sockets = bubble.SocketsOf(t)
	for range size {
		n := c.NewNode()
		c.peers = append(c.peers, settings.Peer{Name: n.Name, Address: n.PeerAddress()})
	}
	return c
}

// NewNode returns one more node, not started, which lists the first ones and is
// not in their lists.
func (c *Cluster) NewNode() *Node {
	n := newNode(c.t, c.Clock, c.log, slices.Clone(c.options))
	n.Name, n.cluster = fmt.Sprintf("n%d", len(c.Nodes)), c
	c.Nodes = append(c.Nodes, n)
	return n
}

// PeerAddress is the node's address in a list of peers. Only its cluster's
// network resolves it, to a port that changes at each start.
func (n *Node) PeerAddress() string { return n.Name + ".invalid:25672" }

func (c *Cluster) settingsOf(n *Node) settings.Cluster {
	listener, dial, err := c.wires.plug(n.Name, &c.Network)
	Must(c.t, err)
	return settings.Cluster{Node: n.Name, Peers: c.peers, Secret: "the cluster's secret", Listener: listener, Dial: dial}
}

// Restart starts the given nodes together, or with none given, all that are down.
func (c *Cluster) Restart(nodes ...*Node) {
	c.t.Helper()
	if len(nodes) == 0 {
		nodes = slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n.Broker != nil })
	}
	var starts []*Starting
	for _, n := range nodes {
		starts = append(starts, n.Begin())
	}
	for _, start := range starts {
		Must(c.t, start.Wait())
	}
}

// LosePower cuts the power of every node at once.
func (c *Cluster) LosePower() {
	c.t.Helper()
	for _, n := range c.Nodes {
		c.wires.unplug(n.Name)
	}
	for _, n := range c.Nodes {
		n.cutPower()
	}
	for _, n := range c.Nodes {
		_ = n.close() // It fails on the fenced disk.
	}
}

// Isolate silently drops everything between a node and its peers, which to them
// is the same as if it had frozen. Its clients stay connected.
func (c *Cluster) Isolate(n *Node) {
	for _, other := range c.Others(n) {
		c.Network.Isolate(n.Name, other.Name)
	}
}

// Heal mends every cut.
func (c *Cluster) Heal() { c.Network.Heal() }

// Others returns every node but one.
func (c *Cluster) Others(than *Node) []*Node {
	return slices.DeleteFunc(slices.Clone(c.Nodes), func(n *Node) bool { return n == than })
}

// Named returns the node of that name, or nil.
func (c *Cluster) Named(name string) *Node {
	if i := slices.IndexFunc(c.Nodes, func(n *Node) bool { return n.Name == name }); i >= 0 {
		return c.Nodes[i]
	}
	return nil
}
