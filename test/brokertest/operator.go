package brokertest

import (
	"fmt"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/founding"
)

// Admin returns what the management API and the command line see of the node.
func (n *Node) Admin() admin.Service {
	n.t.Helper()
	if n.Broker == nil {
		n.t.Fatalf("node %q is not running", n.Name)
	}
	return n.Broker.Admin()
}

// PermitFounding does what `warren cluster found` does.
func (n *Node) PermitFounding() {
	n.t.Helper()
	Must(n.t, founding.Permit(n.Disk, n.DataDir))
}

// Status returns the cluster's status as the node sees it.
func (n *Node) Status() admin.ClusterStatus {
	n.t.Helper()
	return n.Admin().ClusterStatus(n.t.Context())
}

// WantState waits until the node sees another in that state, or for "", not at all.
func (n *Node) WantState(name, state string) {
	n.t.Helper()
	Eventually(n.t, fmt.Sprintf("%s sees %s as %q", n.Name, name, state), func() bool {
		for _, member := range n.Status().Nodes {
			if member.Name == name {
				return member.State == state
			}
		}
		return state == ""
	})
}

// WantSettled waits until every Raft group has a leader and only full members,
// and returns the status that showed it.
func (n *Node) WantSettled() (status admin.ClusterStatus) {
	n.t.Helper()
	settled := false
	defer func() {
		if !settled {
			n.t.Logf("the last status was %+v", status)
		}
	}()
	Eventually(n.t, "the cluster has settled", func() bool {
		status = n.Status()
		settled = Settled(status.Topology) && !slices.ContainsFunc(status.Shards, func(s admin.GroupStatus) bool { return !Settled(s) })
		return settled
	})
	return status
}

// Leader waits until a running node leads a quorum queue or stream, and returns it.
func (c *Cluster) Leader(queue string) (leader *Node) {
	c.t.Helper()
	Eventually(c.t, fmt.Sprintf("queue %q has a leader", queue), func() bool {
		for _, n := range c.Nodes {
			if n.Broker == nil {
				continue
			}
			q, err := n.Admin().Queue(c.t.Context(), admin.Ref{VHost: "/", Name: queue}, admin.History{})
			if err == nil && q.Leader == n.Name {
				leader = n
				return true
			}
		}
		return false
	})
	return leader
}

// Settled reports whether a group has a leader, and no member is on its way in or out.
func Settled(g admin.GroupStatus) bool {
	return g.Leader != "" && !slices.ContainsFunc(g.Members, func(m admin.ReplicaStatus) bool { return m.Role != "voter" })
}
