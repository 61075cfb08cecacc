package replication_test

import (
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// publishInTurn has each handler publish and wait so many times, with a pause of its own before each.
// It returns the syncs of the leader's log, and the simulated time that it all took.
func publishInTurn(t *testing.T, handlers, rounds int) (syncs int, took time.Duration) {
	leader := bt.StartCluster(t, 3).Nodes[0]
	leader.Declare("orders", bt.LedHere())
	leader.PublishConfirmed("orders", "first")
	var channels []*amqp.Channel
	for range handlers {
		ch := leader.Channel()
		bt.Must(t, ch.Confirm(false))
		channels = append(channels, ch)
	}
	count := countShardSyncs(leader)
	began := time.Now()
	var running sync.WaitGroup
	for i, ch := range channels {
		running.Go(func() {
			for range rounds {
				time.Sleep(time.Duration(i) * 50 * time.Microsecond)
				confirm, err := ch.PublishWithDeferredConfirm("", "orders", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent})
				if err != nil || !confirm.Wait() {
					t.Errorf("a publish failed: %v", err)
				}
			}
		})
	}
	running.Wait()
	return int(count.Load()), time.Since(began)
}

func TestHandlersThatEachWaitForTheirConfirmShareCommits(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		const rounds = 40
		if syncs, _ := publishInTurn(t, 8, rounds); syncs > rounds*5/4 {
			t.Errorf("%d rounds took %d syncs", rounds, syncs)
		}
	})
}

func TestLoneHandlerWaitsOnlyForTheNetwork(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		// Each round crosses the simulated network four times, in a quarter of a millisecond.
		const rounds = 40
		if _, took := publishInTurn(t, 1, rounds); took > (rounds+2)*time.Millisecond {
			t.Errorf("%d rounds took %v", rounds, took)
		}
	})
}

func TestAcksOfAWorkerThatKeepsUpShareThePublishersCommits(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		b := bt.Start(t)
		b.Declare("orders")
		ch := b.Channel()
		bt.Must(t, ch.Qos(1, 0, false))
		deliveries, err := ch.Consume("orders", "", false, false, false, false, nil)
		bt.Must(t, err)
		b.PublishConfirmed("orders", "first")
		work := func(rounds int) {
			for range rounds {
				d := bt.Receive(t, deliveries)
				b.PublishConfirmed("orders", "next") // It finds the prefetch full, with nothing behind it.
				b.Clock.Advance(time.Millisecond)
				bt.Must(t, d.Ack(false))
			}
		}
		work(30)
		const rounds = 15
		syncs := countShardSyncs(b)
		if work(rounds); syncs.Load() > rounds+2 {
			t.Errorf("%d messages took %d syncs", rounds, syncs.Load())
		}
	})
}

func countShardSyncs(n *bt.Node) *atomic.Int64 {
	var count atomic.Int64
	n.Disk.Inject(func(op crashdisk.Op, path string) error {
		if op == crashdisk.OpSync && strings.Contains(path, "shard-") && strings.HasSuffix(path, ".log") {
			count.Add(1)
		}
		return nil
	})
	return &count
}
