package temporary_test

import (
	"fmt"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestEveryNodeKnowsATemporaryQueueThatCostNoCommit(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, _, home, _ := startCluster(t)
		o := connect(t, home)
		queue := o.uncommitted("amq.direct")
		before := o.commits.Load()

		o.wantReached(queue, c.Nodes...)
		for _, n := range c.Nodes {
			if !listed(t, n, queue) {
				t.Fatalf("%s does not list the queue", n.Name)
			}
			if bindings, err := n.Admin().BindingsFrom(admin.Ref{VHost: "/", Name: "amq.direct"}); len(bindings) != 1 {
				t.Fatalf("%s lists the bindings %v, %v", n.Name, bindings, err)
			}
			routed(t, n, "", queue)
		}
		if messages := o.delete(queue); messages != len(c.Nodes) {
			t.Errorf("the delete counted %d messages, want %d", messages, len(c.Nodes))
		}
		wantGone(t, queue, c.Nodes...)

		queue = o.declare()
		o.bind(queue, "amq.direct")
		mistaken, err := o.conn.Channel()
		brokertest.Must(t, err)
		brokertest.WantCode(t, mistaken.QueueBind(queue, queue, "missing", false, nil), amqp.NotFound)
		brokertest.Must(t, o.ch.QueueUnbind(queue, queue, "amq.direct", nil))
		for _, n := range c.Nodes {
			if routed(t, n, "amq.direct", queue) {
				t.Errorf("%s routes by a binding that was removed", n.Name)
			}
		}
		brokertest.Must(t, o.conn.Close())
		wantGone(t, queue, c.Nodes...)
		if commits := o.commits.Load() - before; commits != 0 {
			t.Errorf("all this took %d commits, want none", commits)
		}
	})
}

func TestQueuesThatLastAreCommittedTogether(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, _, home, _ := startCluster(t)
		o := connect(t, home)
		queues := []string{o.uncommitted("amq.direct")}
		before := o.commits.Load()
		for range 300 {
			queues = append(queues, o.declare())
			o.bind(queues[len(queues)-1], "amq.direct")
		}
		if commits := o.commits.Load() - before; commits == 0 || commits > 2 { // An empty entry follows a large one.
			t.Errorf("300 queues and their bindings took %d commits, want the one that their limit calls for", commits)
		}
		o.wantReached(queues[0], c.Nodes...)
		o.wantReached(queues[300], c.Nodes...)
		brokertest.Must(t, o.conn.Close())
		wantGone(t, queues[0], c.Nodes...)
		wantGone(t, queues[300], c.Nodes...)
	})
}

func TestChangesThroughAnotherNodeApplyToUncommittedQueues(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, _, home, other := startCluster(t)
		o := connect(t, home)
		declareExchange := func(name string, autoDelete bool) {
			brokertest.Must(t, other.Channel().ExchangeDeclare(name, "direct", true, autoDelete, false, false, nil))
		}

		declareExchange("events", false)
		queue := o.uncommitted("events")
		brokertest.WantCode(t, other.Channel().ExchangeDelete("events", true, false), amqp.PreconditionFailed)
		brokertest.Must(t, other.Channel().ExchangeDelete("events", false, false))
		declareExchange("events", false)
		for _, n := range c.Nodes {
			if routed(t, n, "events", queue) {
				t.Errorf("on %s a binding has outlived its exchange", n.Name)
			}
		}
		o.delete(queue)

		declareExchange("fleeting", true)
		queue = o.uncommitted("amq.direct")
		o.bind(queue, "fleeting")
		o.delete(queue)
		brokertest.WantCode(t, other.Channel().ExchangeDeclarePassive("fleeting", "", false, false, false, false, nil), amqp.NotFound)

		queue = o.uncommitted("amq.direct")
		_, err := other.Admin().Import(t.Context(), "/", []byte(`{"policies":[{"name":"short","pattern":"^amq","definition":{"max-length":1}}]}`), false)
		brokertest.Must(t, err)
		for _, name := range []string{queue, o.uncommitted("amq.direct")} {
			routed(t, other, "", name)
			routed(t, other, "", name)
			if messages := o.delete(name); messages != 1 {
				t.Errorf("a queue held %d messages under a policy that allows one", messages)
			}
		}

		o.uncommitted("amq.direct")
		_, err = other.Admin().SetParameter(t.Context(), admin.Parameter{VHost: "/", Component: "vhost-limits", Name: "limits", Value: []byte(`{"max-queues":1}`)})
		brokertest.Must(t, err)
		brokertest.WantCode(t, other.TryDeclare("one-too-many"), amqp.PreconditionFailed)
	})
}

func TestQueueOnOneNodeOutlivesItsDelegationButNotACrash(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		n := brokertest.Start(t)
		o := connect(t, n)
		queue := o.uncommitted("amq.direct")
		time.Sleep(5 * time.Second) // Simulated.
		o.wantReached(queue, n)

		queue = o.uncommitted("amq.direct")
		routed(t, n, "", queue)
		o.delete(o.declare())
		n.Kill()
		n.Restart()
		wantGone(t, queue, n)
		// A queue that got the id of one of those would have its message, or be taken for deleted.
		for i := range 3 {
			name := fmt.Sprint("orders-", i)
			n.Declare(name, brokertest.Classic())
			n.PublishConfirmed(name, "order")
			n.WantMessages(name, "order")
		}
	})
}

func TestMixedClusterCommitsEveryQueueUntilTheLevelRises(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, upgrade := brokertest.StartMixedCluster(t)
		o := connect(t, c.Nodes[0])
		for range 20 {
			before := o.commits.Load()
			if o.declare(); o.commits.Load() == before {
				t.Fatal("a queue was declared in a way that the first release cannot follow")
			}
		}
		upgrade()
		o.wantReached(o.uncommitted("amq.direct"), c.Nodes...)
	})
}
