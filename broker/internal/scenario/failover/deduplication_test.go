package failover_test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestNodeThatCaughtUpFromASnapshotKnowsTheDeduplicationKeys(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		const count = 24_000 // Most of them are then on disk, and the log has been cut since.
		c := brokertest.StartCluster(t, 3, func(s *settings.Settings) {
			s.Storage = settings.Storage{CheckpointBytes: 64 << 10, RetainBytes: 64 << 10}
		})
		first, second, away := c.Nodes[0], c.Nodes[1], c.Nodes[2]
		publish := func(n *brokertest.Node, step int) {
			ch := n.Channel()
			brokertest.Must(t, ch.Confirm(false))
			confirms := ch.NotifyPublish(make(chan amqp.Confirmation, count))
			for key := 0; key < count; key += step {
				brokertest.Must(t, ch.Publish("", "payments", false, false, amqp.Publishing{MessageId: strconv.Itoa(key)}))
			}
			for range count / step {
				if !brokertest.Receive(t, confirms).Ack {
					t.Fatal("a publish was nacked")
				}
			}
		}
		first.Declare("payments", brokertest.LedHere(), brokertest.Argument("x-deduplication-window", 3_600_000))
		first.WantSettled()
		away.Stop()
		publish(first, 1)
		_, err := first.Channel().QueuePurge("payments", false)
		brokertest.Must(t, err)

		away.Restart()
		first.Stop()
		brokertest.Must(t, away.Admin().DrainNode(t.Context(), second.Name, true))
		brokertest.Eventually(t, "the node that was away leads", func() bool { return c.Leader("payments") == away })
		publish(away, 100)
		away.WantEmpty("payments")
	})
}
