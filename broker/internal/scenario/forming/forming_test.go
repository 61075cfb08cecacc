// Package forming_test checks how nodes become one broker.
package forming_test

import (
	"fmt"
	"net"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestMain(m *testing.M) { brokertest.RunWaitingTests(m) }

func TestClusterFindsItselfAgainAtNewAddressesUnderDNSNames(t *testing.T) {
	t.Parallel()
	c := brokertest.NewCluster(t, 3)
	start := func() {
		var peers []settings.Peer
		listeners := map[string]net.Listener{}
		for _, n := range c.Nodes {
			l, err := net.Listen("tcp", "127.0.0.1:0")
			brokertest.Must(t, err)
			listeners[n.Name] = l
			peers = append(peers, settings.Peer{Name: n.Name, Address: fmt.Sprint("localhost:", l.Addr().(*net.TCPAddr).Port)})
		}
		for _, n := range c.Nodes {
			n.Options = []brokertest.Option{func(s *settings.Settings) {
				s.Cluster.Peers, s.Cluster.Listener, s.Cluster.Dial = peers, listeners[n.Name], nil
			}}
		}
		c.Restart()
	}
	start()
	c.Nodes[0].Declare("orders")
	c.Nodes[0].PublishConfirmed("orders", "order-17")
	c.LosePower()

	start()
	c.Nodes[2].WantMessages("orders", "order-17")
}

func TestNodeRefusesSettingsThatCannotMakeASafeCluster(t *testing.T) {
	t.Parallel()
	self := settings.Peer{Name: "a", Address: "127.0.0.1:1"}
	for says, cluster := range map[string]settings.Cluster{
		"without a secret": {Listen: "127.0.0.1:0"},
		"needs --cluster":  {Secret: "s", Peers: []settings.Peer{self}},
		"twice":            {Listen: "127.0.0.1:0", Secret: "s", Peers: []settings.Peer{self, self}},
		"HOST:PORT":        {Listen: "127.0.0.1:0", Secret: "s", Peers: []settings.Peer{{Name: "a", Address: "nowhere"}}},
		"letters, digits":  {Node: "a/../b"},
	} {
		err := brokertest.New(t, func(s *settings.Settings) { s.Cluster = cluster }).TryStart()
		if err == nil || !strings.Contains(err.Error(), says) {
			t.Errorf("got %v, want a refusal that says %q", err, says)
		}
	}
}

func TestMemberRefusesToStartAloneOrUnderAnotherName(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		n := brokertest.StartCluster(t, 3).Nodes[0]
		n.Stop()
		for says, change := range map[string]brokertest.Option{
			"belongs to a cluster with n1, n2": func(s *settings.Settings) { s.Cluster = settings.Cluster{} },
			`belongs to node "n0"`:             func(s *settings.Settings) { s.Cluster.Node = "other" },
		} {
			n.Options = []brokertest.Option{change}
			if err := n.TryStart(); err == nil || !strings.Contains(err.Error(), says) {
				t.Errorf("got %v, want a refusal that says %q", err, says)
			}
		}
	})
}

func TestNodeWithTheWrongSecretGetsNowhere(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 3)
		c.Nodes[2].Options = []brokertest.Option{func(s *settings.Settings) { s.Cluster.Secret = "another secret" }}
		outsider := c.Nodes[2].Begin()
		c.Nodes[0].PermitFounding()
		c.Restart(c.Nodes[0], c.Nodes[1])

		c.Nodes[0].WantState("n2", admin.NodeUnreachable)
		if outsider.Abort() == nil {
			t.Fatal("the node started")
		}
	})
}

func TestAnyNodeServesAnyQueue(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("quorum")
		c.Nodes[0].Declare("classic", brokertest.Classic())
		for _, queue := range []string{"quorum", "classic"} {
			c.Nodes[1].PublishConfirmed(queue, "a", "b")
			c.Nodes[2].WantMessages(queue, "a", "b")
		}

		owner := c.Nodes[0].Channel()
		private, err := owner.QueueDeclare("", false, true, true, false, nil)
		brokertest.Must(t, err)
		c.Nodes[1].PublishConfirmed(private.Name, "secret")
		_, _, err = c.Nodes[2].Channel().Get(private.Name, true)
		brokertest.WantCode(t, err, 405)
		if got := c.Nodes[0].Get(private.Name); string(got.Body) != "secret" {
			t.Errorf("the exclusive queue held %q", got.Body)
		}
	})
}

func TestDirectReplyCrossesNodes(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("rpc")
		caller := c.Nodes[1].Channel()
		replies, err := caller.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil)
		brokertest.Must(t, err)
		brokertest.Must(t, caller.Publish("", "rpc", false, false, amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"}))

		c.Nodes[2].Publish("", c.Nodes[2].Get("rpc").ReplyTo, amqp.Publishing{Body: []byte("pong")})
		if reply := brokertest.Receive(t, replies); string(reply.Body) != "pong" {
			t.Errorf("the reply was %q", reply.Body)
		}
	})
}

func TestAnsweredBindRoutesThroughEveryNode(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("orders")
		keys := brokertest.Numbered("key", 60)
		for i, key := range keys {
			binder, publisher := c.Nodes[i%3], c.Nodes[i/3%3]
			brokertest.Must(t, binder.Channel().QueueBind("orders", key, "amq.direct", false, nil))
			publisher.Publish("amq.direct", key, amqp.Publishing{Body: []byte(key)})
		}
		c.Nodes[0].WantMessages("orders", keys...)
	})
}

func TestFiveNodesShareLeadersAndHonourMemberCounts(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 5)
		for _, queue := range brokertest.Numbered("queue", 10) {
			c.Nodes[0].Declare(queue)
		}
		brokertest.Eventually(t, "each node leads one shard of three members", func() bool {
			status := c.Nodes[0].WantSettled()
			for _, n := range status.Nodes {
				if n.Leads != 1 {
					return false
				}
			}
			return len(status.Shards[0].Members) == 3
		})

		c.Nodes[3].Declare("wide", brokertest.Members(5), brokertest.LedHere())
		shards := c.Nodes[3].WantSettled().Shards
		if wide := shards[len(shards)-1]; len(wide.Members) != 5 || wide.Preferred != "n3" {
			t.Errorf("a queue of five members, led by n3, is on %+v", wide)
		}
	})
}
