// Package membership_test checks the procedures that change a cluster's nodes.
package membership_test

import (
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestMain(m *testing.M) { brokertest.RunWaitingTests(m) }

func TestLoneNodeWithDataGrowsIntoThree(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 1)
		first := c.Nodes[0]
		first.Options = []brokertest.Option{func(s *settings.Settings) { s.Cluster = settings.Cluster{} }}
		first.Restart()
		first.Declare("backlog")
		first.Declare("live")
		backlog := brokertest.Numbered("order", 100)
		first.PublishConfirmed("backlog", backlog...)
		wantRefusal(t, first.Admin().AddNode(t.Context(), "n1", "n1.invalid:25672"), "--cluster")

		first.Options = nil // It gets a name, a peer port and a secret.
		first.Restart()
		traffic := brokertest.StartTraffic("live", first, first)
		for range 2 {
			n := c.NewNode()
			brokertest.Must(t, first.Admin().AddNode(t.Context(), n.Name, n.PeerAddress()))
			n.Restart()
		}
		wantMembers(t, first.WantSettled(), "n0", "n1", "n2")
		traffic.Finish()

		first.Wipe()
		c.Nodes[1].WantMessages("backlog", backlog...)
	})
}

func TestDeadNodeIsReplacedUnderLoad(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		dead, operator := c.Nodes[0], c.Nodes[1]
		dead.Declare("orders")
		dead.Declare("local", brokertest.Classic())
		traffic := brokertest.StartTraffic("orders", operator, c.Nodes[2])
		dead.Stop()

		wantRefusal(t, operator.Admin().RemoveNode(t.Context(), "n2", true), "remove those that are down first")
		wantRefusal(t, operator.Admin().RemoveNode(t.Context(), dead.Name, false), "1 durable classic")
		brokertest.Must(t, operator.Admin().RemoveNode(t.Context(), dead.Name, true))
		operator.WantState(dead.Name, "")
		replacement := c.NewNode()
		brokertest.Must(t, operator.Admin().AddNode(t.Context(), replacement.Name, replacement.PeerAddress()))
		replacement.Restart()
		wantMembers(t, operator.WantSettled(), "n1", "n2", "n3")
		traffic.Finish()

		operator.Declare("local") // The name is free again.
		wantRefusal(t, dead.TryStart(), "removed from the cluster")
	})
}

func TestRemovedNodeHandsOverEvenItsOnlyCopiesAndStops(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		leaving := c.Named(c.Nodes[0].WantSettled().Topology.Leader)
		staying := c.Others(leaving)[0]
		leaving.Declare("single", brokertest.Members(1), brokertest.LedHere())
		leaving.PublishConfirmed("single", "order-17")

		brokertest.Must(t, staying.Admin().RemoveNode(t.Context(), leaving.Name, false))
		wantRefusal(t, brokertest.Receive(t, leaving.Broker.Failed()), "removed from the cluster")
		staying.WantState(leaving.Name, "")
		staying.WantMessages("single", "order-17")
	})
}

func TestQueueWhoseOnlyCopyIsWipedComesBackEmpty(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		home, other := c.Nodes[0], c.Nodes[1]
		home.Declare("single", brokertest.Members(1), brokertest.LedHere())
		home.Declare("classic", brokertest.Classic())
		other.PublishConfirmed("single", "lost")
		other.PublishConfirmed("classic", "lost")

		home.Stop()
		home.Wipe()
		home.Restart()
		for _, queue := range []string{"single", "classic"} {
			other.WantDepth(queue, 0)
			other.PublishConfirmed(queue, "new")
			other.WantMessages(queue, "new")
		}
	})
}

func TestDrainMovesClientsAndLeadersAndRebalanceBringsThemBack(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		drained, operator := c.Nodes[0], c.Nodes[1]
		for _, queue := range brokertest.Numbered("queue", 3) {
			drained.Declare(queue)
		}
		traffic := brokertest.StartTraffic("queue-0", operator, c.Nodes[2])
		closed := drained.Dial().NotifyClose(make(chan *amqp.Error, 1))
		wantLeads := func(want int) {
			brokertest.Eventually(t, "leadership has moved", func() bool { return operator.WantSettled().Nodes[0].Leads == want })
		}

		brokertest.Must(t, operator.Admin().DrainNode(t.Context(), drained.Name, true))
		brokertest.WantCode(t, brokertest.Receive(t, closed), 320)
		wantLeads(0)
		if conn, err := drained.TryDial(amqp.Config{}); err == nil {
			t.Errorf("a drained node took a new client, which closed with %v", conn.Close())
		}

		brokertest.Must(t, operator.Admin().DrainNode(t.Context(), drained.Name, false))
		brokertest.Must(t, operator.Admin().Rebalance(t.Context()))
		wantLeads(1)
		drained.PublishConfirmed("queue-1", "back in service")
		traffic.Finish()
	})
}

func TestStoppingNodeHandsOverLeadershipFirst(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		for _, queue := range brokertest.Numbered("queue", 3) {
			c.Nodes[0].Declare(queue)
		}
		for _, n := range c.Nodes {
			others := c.Others(n)
			traffic := brokertest.StartTraffic("queue-0", others[0], others[1])
			n.WantSettled()
			n.Stop()
			if want := "Handed over leadership\" on=" + n.Name; !strings.Contains(n.Log(), want) {
				t.Errorf("%s stopped without handing over", n.Name)
			}
			others[0].WantState(n.Name, admin.NodeDown)
			n.Restart()
			traffic.Finish()
		}
	})
}

func wantRefusal(t *testing.T, err error, says string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), says) {
		t.Fatalf("got %v, want an error that says %q", err, says)
	}
}

func wantMembers(t *testing.T, status admin.ClusterStatus, want ...string) {
	t.Helper()
	for _, group := range append(status.Shards, status.Topology) {
		var got []string
		for _, m := range group.Members {
			got = append(got, m.Node)
		}
		if slices.Sort(got); !slices.Equal(got, want) {
			t.Errorf("%s has members %v, want %v", group.Name, got, want)
		}
	}
}
