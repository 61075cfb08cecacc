// Package failover_test checks what clients see when a node fails.
package failover_test

import (
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestMain(m *testing.M) { brokertest.RunWaitingTests(m) }

func TestClientsElsewhereSeeNoErrorWhenTheLeaderFails(t *testing.T) {
	t.Parallel()
	for name, fail := range map[string]func(*brokertest.Cluster, *brokertest.Node){
		"killed": func(_ *brokertest.Cluster, n *brokertest.Node) { n.Kill() },
		"frozen": (*brokertest.Cluster).Isolate,
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := brokertest.StartCluster(t, 3)
				c.Nodes[0].Declare("orders")
				leader := c.Leader("orders")
				others := c.Others(leader)
				traffic := brokertest.StartTraffic("orders", others[0], others[1])

				fail(c, leader)
				traffic.WantProgress()
				c.Heal()
				c.Restart()
				traffic.Finish()
			})
		})
	}
}

func TestChangesInFlightWhenTheTopologyLeaderDiesTakeEffectOnce(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		leader := c.Named(c.Nodes[0].WantSettled().Topology.Leader)
		survivor := c.Others(leader)[0]
		ch := survivor.Channel()

		queues := brokertest.Numbered("queue", 30)
		declared := make(chan error, len(queues))
		go func() {
			for _, queue := range queues {
				_, err := ch.QueueDeclare(queue, true, false, false, false, nil)
				declared <- err
			}
		}()
		for i := range queues {
			brokertest.Must(t, brokertest.Receive(t, declared))
			if i == 5 {
				leader.Kill()
			}
		}
		for _, n := range survivor.Status().Nodes {
			if n.Name == survivor.Name && n.ClassicQueues != len(queues) {
				t.Errorf("%d declares made %d queues", len(queues), n.ClassicQueues)
			}
		}
	})
}

func TestDeadNodesDeliveriesComeBackAndItsExclusiveQueuesGo(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		doomed, survivor := c.Nodes[2], c.Nodes[0]
		survivor.Declare("orders")
		doomed.Declare("local", brokertest.Classic())
		survivor.PublishConfirmed("orders", "order-17")
		survivor.PublishConfirmed("local", "kept")
		ch := doomed.Channel()
		_, err := ch.QueueDeclare("private", false, false, true, false, nil)
		brokertest.Must(t, err)
		held, err := ch.Consume("orders", "", false, false, false, false, nil)
		brokertest.Must(t, err)
		brokertest.Receive(t, held)

		doomed.Kill()
		if again := survivor.WantMessages("orders", "order-17")[0]; !again.Redelivered {
			t.Error("the message came back without the redelivered flag")
		}
		survivor.WantState(doomed.Name, admin.NodeDown)
		_, err = survivor.Channel().QueueDeclare("private", false, false, true, false, nil)
		brokertest.Must(t, err)

		_, _, err = survivor.Channel().Get("local", true)
		if refusal := brokertest.WantCode(t, err, 404); !strings.Contains(refusal.Reason, "down") {
			t.Errorf("a classic queue whose node is down said %q", refusal.Reason)
		}
		if survivor.Publish("", "local", amqp.Publishing{}) {
			t.Error("a publish to a classic queue whose node is down was acked")
		}
		doomed.Restart()
		survivor.WantMessages("local", "kept")
	})
}

func TestMinorityConfirmsNothingClosesItsClientsAndRejoins(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("orders")
		cutOff := c.Leader("orders")
		majority := c.Others(cutOff)[0]
		cutOff.PublishConfirmed("orders", "before")
		closed := cutOff.Dial().NotifyClose(make(chan *amqp.Error, 1))

		c.Isolate(cutOff)
		if cutOff.Publish("", "orders", amqp.Publishing{Body: []byte("in the minority")}) {
			t.Error("the minority confirmed a message")
		}
		brokertest.WantCode(t, brokertest.Receive(t, closed), 320)
		if conn, err := cutOff.TryDial(amqp.Config{}); err == nil {
			t.Errorf("the minority took a new client, which closed with %v", conn.Close())
		}
		majority.WantMessages("orders", "before")

		c.Heal()
		brokertest.Eventually(t, "the node takes clients again", func() bool {
			conn, err := cutOff.TryDial(amqp.Config{})
			return err == nil && conn.Close() == nil
		})
		majority.Declare("later")
		cutOff.PublishConfirmed("later", "after")
		majority.WantMessages("later", "after")
	})
}

func TestNodeThatMissesABindDoesNotRouteWithoutIt(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		leader := c.Named(c.Nodes[0].WantSettled().Topology.Leader)
		behind := c.Others(leader)[0]
		behind.Declare("orders", brokertest.Classic())
		ch := behind.Channel()

		c.Isolate(behind)
		brokertest.Must(t, leader.Channel().QueueBind("orders", "key", "amq.direct", false, nil))
		brokertest.Must(t, ch.Publish("amq.direct", "key", false, false, amqp.Publishing{Body: []byte("order-17")}))
		c.Heal()
		leader.WantMessages("orders", "order-17")
	})
}
