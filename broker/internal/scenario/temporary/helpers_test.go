// Package temporary_test checks that exclusive queues keep their promises while their node
// declares so many that it does without the topology's log.
package temporary_test

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestMain(m *testing.M) { brokertest.RunWaitingTests(m) }

// owner is a connection that has exclusive queues.
type owner struct {
	t    *testing.T
	node *brokertest.Node
	conn *amqp.Connection
	ch   *amqp.Channel
	// commits counts the writes to its node's log of the topology.
	commits *atomic.Int64
}

func connect(t *testing.T, n *brokertest.Node) *owner {
	t.Helper()
	o := &owner{t: t, node: n, conn: n.Dial(), commits: new(atomic.Int64)}
	var err error
	o.ch, err = o.conn.Channel()
	brokertest.Must(t, err)
	n.Disk.Inject(func(op crashdisk.Op, path string) error {
		if writesTopology(op, path) {
			o.commits.Add(1)
		}
		return nil
	})
	return o
}

func writesTopology(op crashdisk.Op, path string) bool {
	return op == crashdisk.OpGuard || op == crashdisk.OpSync && strings.Contains(path, "topology")
}

func (o *owner) declare() string {
	o.t.Helper()
	q, err := o.ch.QueueDeclare("", false, false, true, false, nil)
	brokertest.Must(o.t, err)
	return q.Name
}

func (o *owner) delete(queue string) (messages int) {
	o.t.Helper()
	messages, err := o.ch.QueueDelete(queue, false, false, false)
	brokertest.Must(o.t, err)
	return messages
}

func (o *owner) bind(queue, exchange string) {
	o.t.Helper()
	brokertest.Must(o.t, o.ch.QueueBind(queue, queue, exchange, false, nil))
}

// uncommitted returns a queue, bound by its name, that is in no log. Its node first has to see a
// demand for such queues, and after a recall or a fault it has to wait.
func (o *owner) uncommitted(exchange string) string {
	o.t.Helper()
	for range 5 {
		time.Sleep(2500 * time.Millisecond) // Simulated, like the next.
		crowd := o.node.Dial()
		ch, err := crowd.Channel()
		brokertest.Must(o.t, err)
		for range 16 {
			_, err := ch.QueueDeclare("", false, false, true, false, nil)
			brokertest.Must(o.t, err)
		}
		brokertest.Must(o.t, crowd.Close())
		time.Sleep(time.Millisecond)
		before, queue := o.commits.Load(), o.declare()
		if o.bind(queue, exchange); o.commits.Load() == before {
			return queue
		}
		o.delete(queue)
	}
	o.t.Fatal("every queue is committed")
	return ""
}

// routed publishes a mandatory message through a node, and reports whether a queue took it.
func routed(t *testing.T, n *brokertest.Node, exchange, key string) bool {
	t.Helper()
	ch := n.Channel()
	returns := ch.NotifyReturn(make(chan amqp.Return, 1))
	brokertest.Must(t, ch.Confirm(false))
	confirms := ch.NotifyPublish(make(chan amqp.Confirmation, 1))
	brokertest.Must(t, ch.Publish(exchange, key, true, false, amqp.Publishing{Body: []byte(n.Name)}))
	if !brokertest.Receive(t, confirms).Ack {
		t.Fatalf("a publish through %s was nacked", n.Name)
	}
	returned := len(returns) > 0
	brokertest.Must(t, ch.Close())
	return !returned
}

// wantReached wants a publish through each node to reach a queue that is bound to amq.direct.
func (o *owner) wantReached(queue string, nodes ...*brokertest.Node) {
	o.t.Helper()
	for _, n := range nodes {
		for _, exchange := range []string{"amq.direct", ""} {
			if !routed(o.t, n, exchange, queue) {
				o.t.Fatalf("%s does not route to the queue by exchange %q", n.Name, exchange)
			}
			got, _, err := o.ch.Get(queue, true)
			if brokertest.Must(o.t, err); string(got.Body) != n.Name {
				o.t.Fatalf("got %q, want the message from %s", got.Body, n.Name)
			}
		}
		brokertest.WantCode(o.t, lookUp(n, queue), amqp.ResourceLocked)
	}
}

func wantGone(t *testing.T, queue string, nodes ...*brokertest.Node) {
	t.Helper()
	for _, n := range nodes {
		if routed(t, n, "amq.direct", queue) || routed(t, n, "", queue) {
			t.Fatalf("%s still routes to the queue", n.Name)
		}
		brokertest.WantCode(t, lookUp(n, queue), amqp.NotFound)
	}
}

func lookUp(n *brokertest.Node, queue string) error {
	_, err := n.Channel().QueueDeclarePassive(queue, false, false, false, false, nil)
	return err
}

// startCluster returns the topology's leader and its followers.
func startCluster(t *testing.T) (c *brokertest.Cluster, leader, second, third *brokertest.Node) {
	t.Helper()
	c = brokertest.StartCluster(t, 3)
	leader = c.Named(c.Nodes[0].WantSettled().Topology.Leader)
	return c, leader, c.Others(leader)[0], c.Others(leader)[1]
}

// listed reports whether the management API of a node shows a queue.
func listed(t *testing.T, n *brokertest.Node, queue string) bool {
	_, err := n.Admin().Queue(t.Context(), admin.Ref{VHost: "/", Name: queue}, admin.History{})
	return err == nil
}
