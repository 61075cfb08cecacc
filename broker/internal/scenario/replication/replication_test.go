// Package replication_test checks what happens to messages and consumers when the
// replicas behind a queue fail, fall behind and return.
package replication_test

import (
	"context"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestMain(m *testing.M) { brokertest.RunWaitingTests(m) }

func consume(t *testing.T, ch *amqp.Channel, prefetch int) <-chan amqp.Delivery {
	t.Helper()
	brokertest.Must(t, ch.Qos(prefetch, 0, false))
	deliveries, err := ch.Consume("orders", "worker", false, false, false, false, nil)
	brokertest.Must(t, err)
	return deliveries
}

func TestFailoverUnderLoadRepeatsNothingAndKeepsOrder(t *testing.T) {
	t.Parallel()
	const count = 20_000
	for name, fail := range map[string]func(*testing.T, *brokertest.Cluster, *brokertest.Node){
		"killed":     func(_ *testing.T, _ *brokertest.Cluster, n *brokertest.Node) { n.Kill() },
		"frozen":     func(_ *testing.T, c *brokertest.Cluster, n *brokertest.Node) { c.Isolate(n) },
		"disk hangs": func(t *testing.T, _ *brokertest.Cluster, n *brokertest.Node) { t.Cleanup(n.Disk.Stall()) },
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := brokertest.StartCluster(t, 3)
				c.Nodes[0].Declare("orders")
				c.Nodes[0].WantSettled()
				leader := c.Leader("orders")
				from, to := c.Others(leader)[0], c.Others(leader)[1]
				publisher, consumer := from.Channel(), to.Channel()
				deliveries := consume(t, consumer, 200)
				brokertest.Must(t, publisher.Confirm(false))
				confirms := publisher.NotifyPublish(make(chan amqp.Confirmation, count))

				// The publisher stays a little ahead, so that the failure finds messages in flight.
				bodies, lead, published := brokertest.Numbered("order", count), make(chan struct{}, 2000), make(chan error, 1)
				go func() {
					var err error
					for i := 0; i < count && err == nil; i++ {
						select {
						case lead <- struct{}{}:
							err = publisher.Publish("", "orders", false, false, amqp.Publishing{Body: []byte(bodies[i])})
						case <-t.Context().Done():
							return
						}
					}
					published <- err
				}()
				for i, want := range bodies {
					d := brokertest.Receive(t, deliveries)
					if string(d.Body) != want || d.Redelivered {
						t.Fatalf("got %s (redelivered: %v), want %s for the first time", d.Body, d.Redelivered, want)
					}
					brokertest.Must(t, d.Ack(false))
					if <-lead; i == count/4 {
						fail(t, c, leader)
					}
				}

				brokertest.Must(t, brokertest.Receive(t, published))
				for range count {
					if confirm := brokertest.Receive(t, confirms); !confirm.Ack {
						t.Fatalf("publish %d was nacked", confirm.DeliveryTag)
					}
				}
				brokertest.Must(t, consumer.Close())
				to.WantEmpty("orders")
			})
		})
	}
}

func TestDeliveryHeldThroughAFailoverCanStillBeSettled(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("orders")
		leader := c.Leader("orders")
		survivor := c.Others(leader)[0]
		survivor.PublishConfirmed("orders", "done", "retry")
		ch := survivor.Channel()
		deliveries := consume(t, ch, 2)
		done, retry := brokertest.Receive(t, deliveries), brokertest.Receive(t, deliveries)

		leader.Kill()
		brokertest.Must(t, done.Ack(false))
		brokertest.Must(t, retry.Reject(true))
		again := brokertest.Receive(t, deliveries)
		if string(again.Body) != "retry" || !again.Redelivered || again.Headers["x-delivery-count"] != int64(1) {
			t.Fatalf("got %s, redelivered: %v, headers: %v", again.Body, again.Redelivered, again.Headers)
		}
		brokertest.Must(t, ch.Close())
		survivor.WantMessages("orders", "retry")
	})
}

func TestWhatTheLeadersOwnConsumersHeldComesBackInOrder(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("orders")
		leader, bodies := c.Leader("orders"), brokertest.Numbered("order", 10)
		leader.PublishConfirmed("orders", bodies...)
		held := consume(t, leader.Channel(), len(bodies))
		for range bodies {
			brokertest.Receive(t, held)
		}

		c.Isolate(leader)
		for _, d := range c.Others(leader)[0].WantMessages("orders", bodies...) {
			if !d.Redelivered {
				t.Errorf("%s came back without the redelivered flag", d.Body)
			}
		}
	})
}

func TestClassicQueueCancelsRemoteConsumersWhileItsNodeIsDown(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		home, away := c.Nodes[2], c.Nodes[0]
		home.Declare("orders", brokertest.Classic())
		away.PublishConfirmed("orders", "held", "waiting")
		ch := away.Channel()
		cancelled := ch.NotifyCancel(make(chan string, 1))
		held := brokertest.Receive(t, consume(t, ch, 1))

		home.LosePower()
		if tag := brokertest.Receive(t, cancelled); tag != "worker" {
			t.Fatalf("consumer %q was cancelled", tag)
		}
		home.Restart()
		brokertest.Must(t, held.Ack(false)) // Too late: it must not settle anything else.
		if again := brokertest.Receive(t, consume(t, ch, 1)); string(again.Body) != "held" || !again.Redelivered {
			t.Fatalf("got %s, redelivered: %v", again.Body, again.Redelivered)
		}
		brokertest.Must(t, ch.Close())
		away.WantMessages("orders", "held", "waiting")
	})
}

// meteredConn counts the bytes that cross a connection in both directions.
type meteredConn struct {
	net.Conn
	bytes *atomic.Int64
}

func (c meteredConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	c.bytes.Add(int64(n))
	return n, err
}

func (c meteredConn) Write(p []byte) (int, error) {
	n, err := c.Conn.Write(p)
	c.bytes.Add(int64(n))
	return n, err
}

func TestNodeBehindTheLogCopiesOnlyWhatItLacks(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		const size, has, lacks = 16 << 10, 24 << 20, 6 << 20
		var traffic atomic.Int64
		c := brokertest.StartCluster(t, 3, func(s *settings.Settings) {
			s.Storage = settings.Storage{CheckpointBytes: 512 << 10, RetainBytes: 64 << 10, MemoryBytes: 256 << 10}
			dial := s.Cluster.Dial
			s.Cluster.Dial = func(ctx context.Context, name, address string) (net.Conn, error) {
				conn, err := dial(ctx, name, address)
				if err != nil {
					return nil, err
				}
				return meteredConn{conn, &traffic}, nil
			}
		})
		c.Nodes[0].Declare("orders")
		leader := c.Leader("orders")
		behind, other := c.Others(leader)[0], c.Others(leader)[1]
		bodies := make([]string, (has+lacks)/size)
		for i := range bodies {
			bodies[i] = fmt.Sprint(i, strings.Repeat(".", size))
		}
		caughtUp := func() bool {
			for _, s := range c.Leader("orders").Status().Shards {
				for _, m := range s.Members {
					if m.Lag > 0 {
						return false
					}
				}
			}
			return true
		}
		leader.PublishConfirmed("orders", bodies[:has/size]...)
		brokertest.Eventually(t, "every member has the first part", caughtUp)
		behind.Stop()
		for i := has / size; i < len(bodies); i += 32 {
			leader.PublishConfirmed("orders", bodies[i:i+32]...)
		}

		before, logged := traffic.Load(), len(behind.Log())
		behind.Restart()
		brokertest.Eventually(t, "it has caught up", caughtUp)
		if !strings.Contains(behind.Log()[logged:], "from the leader's snapshot") {
			t.Fatal("the leader's log was enough, so nothing was checked")
		}
		if copied := traffic.Load() - before; copied < lacks || copied > lacks+has/2 {
			t.Errorf("%d bytes were copied to a node that lacked %d", copied, lacks)
		}

		// Only the node that caught up has the last message, so it must lead and serve all.
		other.Stop()
		leader.PublishConfirmed("orders", "last")
		leader.Kill()
		other.Restart()
		behind.WantMessages("orders", append(bodies, "last")...)
	})
}
