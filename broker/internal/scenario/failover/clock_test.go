package failover_test

import (
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/manualclock"
)

const day = 24 * time.Hour

// ownClock gives a node a clock that can be set wrong, from its next start on.
func ownClock(n *brokertest.Node) *manualclock.Skewed {
	own := &manualclock.Skewed{Clock: n.Clock}
	n.Options = append(n.Options, func(s *settings.Settings) { s.Clock = own })
	return own
}

func wantSkew(t *testing.T, asked, of *brokertest.Node, want time.Duration) {
	t.Helper()
	brokertest.Eventually(t, "the status shows a skew of "+want.String(), func() bool {
		for _, member := range asked.Status().Nodes {
			if member.Name == of.Name && member.ClockSkewMillis != nil {
				return (time.Duration(*member.ClockSkewMillis)*time.Millisecond - want).Abs() <= clock.Tolerance
			}
		}
		return false
	})
}

func TestOneWrongClockAmongThreeNeitherExpiresMessagesNorStopsTimers(t *testing.T) {
	t.Parallel()
	for _, skew := range []time.Duration{day, -day} {
		t.Run(skew.String(), func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := brokertest.StartCluster(t, 3)
				wrong, hour := c.Nodes[0], brokertest.TTL(time.Hour)
				queues := map[string]brokertest.Arg{"replicated": brokertest.Members(3), "lone": brokertest.Members(1), "classic": brokertest.Classic()}
				for name, kind := range queues {
					wrong.Declare(name, kind, hour, brokertest.LedHere())
					wrong.PublishConfirmed(name, "before")
				}
				own := ownClock(wrong)
				own.SetSkew(skew)
				wrong.Restart()
				wrong.WantSettled()
				for _, other := range c.Others(wrong) {
					brokertest.Must(t, wrong.Admin().DrainNode(t.Context(), other.Name, true))
				}
				brokertest.Eventually(t, "the node with the wrong clock leads", func() bool { return c.Leader("replicated") == wrong })
				wantSkew(t, wrong, wrong, skew)

				c.Clock.Advance(30 * time.Minute)
				for name := range queues {
					wrong.PublishConfirmed(name, "during")
					wrong.WantDepth(name, 2)
				}
				own.SetSkew(0)
				for _, left := range []int{1, 0} {
					c.Clock.Advance(31 * time.Minute)
					for name := range queues {
						wrong.WantDepth(name, left)
					}
				}
				wantSkew(t, wrong, wrong, 0)
			})
		})
	}
}

func TestClockThatIsSetAheadOnARunningLeaderExpiresNothing(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 3)
		leader := c.Nodes[0]
		own := ownClock(leader)
		c.Restart()
		leader.Declare("orders", brokertest.TTL(time.Hour), brokertest.LedHere())
		leader.PublishConfirmed("orders", "order-17")
		c.Nodes[2].Stop() // The one other clock cannot outvote it, and neither can it the other.

		own.SetSkew(day)
		leader.PublishConfirmed("orders", "order-18")
		wantSkew(t, leader, leader, day)
		leader.PublishConfirmed("orders", "order-19")
		leader.WantMessages("orders", "order-17", "order-18", "order-19")
	})
}

func TestTimersOfANodeOnItsOwnKeepRunningAfterItsClockIsSetBack(t *testing.T) {
	t.Parallel()
	for name, kind := range map[string]brokertest.Arg{"quorum": brokertest.Members(1), "classic": brokertest.Classic()} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := brokertest.New(t)
			own := ownClock(n)
			own.SetSkew(day)
			n.Restart()
			n.Declare("late")
			n.Declare("orders", kind, brokertest.TTL(time.Hour), brokertest.DeadLetterTo("late"))
			n.PublishConfirmed("orders", "before")

			own.SetSkew(0)
			n.Clock.Advance(30 * time.Minute)
			n.PublishConfirmed("orders", "after")
			n.LosePower()
			n.Restart()
			n.WantDepth("orders", 2)
			n.Clock.Advance(31 * time.Minute)
			n.WantDepth("orders", 1)
			death := n.Get("late").Headers["x-death"].([]any)[0].(amqp.Table)["time"].(time.Time)
			if !death.Equal(n.Clock.Now()) {
				t.Errorf("it died at %v, which is not the time of day, %v", death, n.Clock.Now())
			}
		})
	}
}

func TestDatesFollowTheTimeOfDayAfterAClockIsSetBack(t *testing.T) {
	t.Parallel()
	n := brokertest.New(t)
	own := ownClock(n)
	n.Restart()
	n.Declare("orders")
	n.Declare("events", brokertest.Stream())
	schedule := func(body string, at time.Time) {
		n.Publish("", "orders", amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-deliver-at": at.UnixMilli()}})
	}
	schedule("by the right clock", n.Clock.Now().Add(2*time.Hour))

	own.SetSkew(-day)
	n.PublishConfirmed("events", "too old")
	schedule("by the wrong clock", own.Now().Add(time.Hour))
	n.WantEmpty("orders")
	n.Clock.Advance(3 * time.Hour)
	n.WantMessages("orders", "by the wrong clock")

	n.PublishConfirmed("events", "recent")
	ch := n.Channel()
	brokertest.Must(t, ch.Qos(1, 0, false))
	events, err := ch.Consume("events", "", false, false, false, false, amqp.Table{"x-stream-offset": own.Now().Add(-time.Hour)})
	brokertest.Must(t, err)
	if got := string(brokertest.Receive(t, events).Body); got != "recent" {
		t.Errorf("the last hour of the stream begins with %q", got)
	}

	own.SetSkew(0)
	n.WantMessages("orders", "by the right clock")
}
