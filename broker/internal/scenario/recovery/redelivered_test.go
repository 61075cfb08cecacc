package recovery_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestWhatWasConsumedSinceTheCopiesComesBackFlagged(t *testing.T) {
	for name, size := range map[string]int{"a node on its own": 1, "a cluster": 3} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := bt.NewCluster(t, size)
				n := c.Nodes[0]
				if size == 1 {
					n.Options = []bt.Option{onItsOwn}
				}
				c.Restart()
				queues := map[string]bt.Arg{"replicated": bt.Members(3), "single": bt.Members(1), "classic": bt.Classic()}
				for queue, kind := range queues {
					n.Declare(queue, kind, bt.LedHere())
					n.PublishConfirmed(queue, "old")
				}
				var copies []string
				for _, n := range c.Nodes {
					n.Stop()
					copies = append(copies, copyOf(t, n.DataDir))
				}
				wantNext := func(body string, redelivered bool) {
					t.Helper()
					for queue := range queues {
						if d := n.Get(queue); string(d.Body) != body || d.Redelivered != redelivered {
							t.Errorf("%s gave %q with redelivered %v, want %q with %v", queue, d.Body, d.Redelivered, body, redelivered)
						}
					}
				}
				c.Restart()
				wantNext("old", false)

				for i, saved := range copies {
					putBack(t, c.Nodes[i], saved)
				}
				c.Restart()
				for queue := range queues {
					n.PublishConfirmed(queue, "new")
				}
				if size > 1 {
					c.Leader("replicated").Restart() // A later leader has no reason to flag more.
					n.WantSettled()
				}
				wantNext("old", true)
				if d := n.Get("replicated"); string(d.Body) != "new" || d.Redelivered {
					t.Errorf("got %q with redelivered %v, which nobody had seen", d.Body, d.Redelivered)
				}
			})
		})
	}
}

func TestClassicQueuesOfACopyThatIsRecoveredComeBackFlagged(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		n := c.Nodes[0]
		n.Declare("orders", bt.Classic())
		n.PublishConfirmed("orders", "order-17")
		c.LosePower()
		putBack(t, n, copyOf(t, n.DataDir))
		recoverNode(t, n)
		n.Restart()
		if !n.Get("orders").Redelivered {
			t.Error("a message that the original may have delivered is not flagged")
		}
	})
}

func TestScheduledMessageIsFlaggedOnlyIfItFellDueBeforeTheRecovery(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		n := c.Nodes[0]
		n.Declare("orders")
		for body, delay := range map[string]time.Duration{"due": time.Hour, "later": 3 * time.Hour} {
			n.Publish("", "orders", amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-deliver-at": c.Clock.Now().Add(delay).UnixMilli()}})
		}
		awaitInStep(t, n)
		c.LosePower()
		c.Clock.Advance(2 * time.Hour)
		recoverNode(t, n)
		n.Restart()
		for _, body := range []string{"due", "later"} {
			n.WantDepth("orders", 1)
			if d := n.Get("orders"); string(d.Body) != body || d.Redelivered != (body == "due") {
				t.Errorf("got %q with redelivered %v, want %q", d.Body, d.Redelivered, body)
			}
			c.Clock.Advance(2 * time.Hour)
		}
	})
}
