package brokertest

import (
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/peer"
)

// StartMixedCluster starts n0 and n1 of three nodes, at the first feature level. In the place
// of n2 is a stand-in for the first release, which connects and does nothing else. Upgrade
// replaces it by a real node, and returns once the level has risen.
func StartMixedCluster(t testing.TB, options ...Option) (c *Cluster, upgrade func()) {
	t.Helper()
	c = NewCluster(t, 3, options...)
	old := c.Nodes[2]
	standIn := old.PoseAsFirstRelease()
	c.Nodes[0].PermitFounding()
	c.Restart(c.Nodes[:2]...)
	return c, func() {
		t.Helper()
		Must(t, standIn.Close())
		old.Restart()
		for _, n := range c.Nodes {
			Eventually(t, "the feature level has risen", func() bool { return n.Status().FeatureLevel == feature.Newest })
		}
	}
}

// PoseAsFirstRelease connects to the other nodes under the name of one that is down.
func (n *Node) PoseAsFirstRelease() *peer.Mesh {
	n.t.Helper()
	s := n.settings()
	mesh, err := peer.New(peer.Options{
		Name: n.Name, Secret: s.Cluster.Secret, Listener: s.Cluster.Listener, Dial: s.Cluster.Dial, Log: s.Logger, Level: feature.First,
	})
	Must(n.t, err)
	n.t.Cleanup(func() { Must(n.t, mesh.Close()) })
	for _, other := range n.cluster.Others(n) {
		mesh.SetPeer(other.Name, other.PeerAddress())
	}
	return mesh
}
