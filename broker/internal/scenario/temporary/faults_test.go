package temporary_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestUncommittedQueueOutlivesTheTopologysLeader(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, leader, home, other := startCluster(t)
		o := connect(t, home)
		before := o.uncommitted("amq.direct")
		leader.Kill()
		during := o.declare()
		o.bind(during, "amq.direct")
		o.wantReached(before, home, other)
		o.wantReached(during, home, other)

		// Once the node is known to be down, the others do without it, and it must not serve without their queues.
		time.Sleep(5 * time.Second)
		after := o.uncommitted("amq.direct")
		leader.Restart()
		for _, queue := range []string{after, during, before} {
			o.wantReached(queue, leader, home, other)
		}
		o.wantReached(o.uncommitted("amq.direct"), c.Nodes...)
	})
}

func TestNodeThatRestartsWhileAnOwnerIsSilentWaitsForItsQueues(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, _, home, other := startCluster(t)
		o := connect(t, home)
		queue := o.uncommitted("amq.direct")
		c.Isolate(home)
		other.Kill()
		healing := time.AfterFunc(4*time.Second, c.Heal) // Before the owner gives up its clients.
		other.Restart()
		brokertest.WantCode(t, lookUp(other, queue), amqp.ResourceLocked)
		if healing.Stop() {
			t.Fatal("the node served before it could have heard from the owner")
		}
		o.wantReached(queue, c.Nodes...)
	})
}

func TestNodeThatTheOwnerCannotReachLearnsOfChangesFromTheLog(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, _, home, other := startCluster(t)
		o := connect(t, home)
		deleted := o.uncommitted("amq.direct")
		c.Network.Isolate(home.Name, other.Name)
		o.delete(deleted)
		wantGone(t, deleted, other)
		queue := o.declare()
		o.bind(queue, "amq.direct")
		brokertest.WantCode(t, lookUp(other, queue), amqp.ResourceLocked)
		c.Heal()
		o.wantReached(queue, c.Nodes...)
		wantGone(t, deleted, c.Nodes...)
	})
}

func TestNodeThatHealsOrJoinsHasTheUncommittedQueues(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, _, home, other := startCluster(t)
		o := connect(t, home)
		deleted := o.uncommitted("amq.direct")
		c.Isolate(other)
		o.delete(deleted)
		time.Sleep(5 * time.Second) // Until it has been declared down.
		queue := o.uncommitted("amq.direct")
		c.Heal()
		brokertest.Eventually(t, "the node takes clients again", func() bool {
			conn, err := other.TryDial(amqp.Config{})
			return err == nil && conn.Close() == nil
		})
		o.wantReached(queue, other)
		wantGone(t, deleted, other)

		added := c.NewNode()
		brokertest.Must(t, home.Admin().AddNode(t.Context(), added.Name, added.PeerAddress()))
		queue = o.uncommitted("amq.direct")
		added.Restart()
		o.wantReached(queue, added)
		o.wantReached(o.uncommitted("amq.direct"), c.Nodes...)
	})
}

func TestUncommittedQueueGoesWithItsNodeAndHoldsUpNoChangeForGood(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, home, second, third := startCluster(t)
		brokertest.Must(t, second.Channel().ExchangeDeclare("events", "direct", true, false, false, false, nil))
		queue := connect(t, home).uncommitted("events")
		c.Isolate(home)
		brokertest.Must(t, second.Channel().ExchangeDelete("events", false, false))
		wantGone(t, queue, second, third)
		c.Heal()
		second.WantState(home.Name, admin.NodeRunning)
		brokertest.Eventually(t, "the owner's node has dropped the queue too", func() bool { return !listed(t, home, queue) })
	})
}

func TestMajorityStartsWithoutTheNodeThatHadUncommittedQueues(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, home, second, third := startCluster(t)
		queue := connect(t, home).uncommitted("amq.direct")
		c.LosePower()
		c.Restart(second, third)
		wantGone(t, queue, second, third)
		home.Restart()
		wantGone(t, queue, home)
	})
}
