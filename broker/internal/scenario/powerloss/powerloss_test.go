// Package powerloss_test cuts the power at random points under load, and accounts
// for every message afterwards.
package powerloss_test

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

var (
	firstSeed = flag.Uint64("seed", 1, "the first seed")
	seedCount = flag.Uint64("seeds", 3, "how many seeds to run")
)

const (
	queueName  = "orders"
	crashes    = 6
	publishers = 2
)

// tinyStorage makes a few hundred messages spill, and checkpoint several times.
func tinyStorage(s *settings.Settings) {
	s.Storage = settings.Storage{CheckpointBytes: 128 << 10, RetainBytes: 128 << 10, MemoryBytes: 64 << 10}
}

// forEachSeed names each run for its seed, which fixes the messages and the disk call
// at which the power goes. How goroutines interleave is left to chance.
func forEachSeed(t *testing.T, count uint64, run func(*testing.T, *rand.Rand)) {
	t.Parallel()
	for seed := *firstSeed; seed < *firstSeed+count; seed++ {
		t.Run(fmt.Sprint("seed=", seed), func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) { run(t, rand.New(rand.NewPCG(seed, 0))) })
		})
	}
}

func TestQuorumQueueKeepsItsPromisesThroughPowerLoss(t *testing.T) {
	forEachSeed(t, *seedCount, func(t *testing.T, random *rand.Rand) {
		crashOneNode(t, random, brokertest.Argument("x-delivery-limit", int64(-1)))
	})
}

func TestClassicQueueKeepsItsPromisesThroughPowerLoss(t *testing.T) {
	forEachSeed(t, *seedCount, func(t *testing.T, random *rand.Rand) { crashOneNode(t, random, brokertest.Classic()) })
}

func crashOneNode(t *testing.T, random *rand.Rand, kind brokertest.Arg) {
	b := brokertest.Start(t, tinyStorage)
	b.Declare(queueName, kind)
	book := newLedger(t)
	for range crashes {
		stop := startLoad(t, book, random, b, b)
		b.Disk.LosePowerAfter(1+random.IntN(200), random.Uint64())
		awaitLoss(t, b)
		b.LosePower()
		stop()
		if random.IntN(3) == 0 {
			b.Disk.LosePowerAfter(1+random.IntN(12), random.Uint64())
			_ = b.TryStart() // The power may go before or after recovery ends.
			b.LosePower()
		}
		b.Restart()
	}
	drain(t, book, b)
}

func TestClusterKeepsItsPromisesWhenEveryNodeLosesPower(t *testing.T) {
	forEachSeed(t, (*seedCount+2)/3, func(t *testing.T, random *rand.Rand) {
		c := brokertest.StartCluster(t, 3, tinyStorage)
		c.Nodes[0].Declare(queueName, brokertest.Argument("x-delivery-limit", int64(-1)))
		book := newLedger(t)
		anyNode := func() *brokertest.Node { return c.Nodes[random.IntN(len(c.Nodes))] }
		for range crashes / 2 {
			stop := startLoad(t, book, random, anyNode(), anyNode())
			first := anyNode()
			first.Disk.LosePowerAfter(20+random.IntN(200), random.Uint64())
			awaitLoss(t, first)
			c.LosePower()
			stop()
			c.Restart()
		}
		drain(t, book, anyNode())
	})
}

func awaitLoss(t *testing.T, n *brokertest.Node) {
	select {
	case <-n.Disk.Lost():
	case <-time.After(brokertest.Patience):
		t.Fatal("the load stopped reaching the disk")
	}
}

// startLoad runs clients until their connections break. Stop waits for that.
func startLoad(t *testing.T, book *ledger, random *rand.Rand, from, to *brokertest.Node) (stop func()) {
	book.beginLife()
	var clients sync.WaitGroup
	for range publishers {
		ch, err := from.Dial().Channel()
		brokertest.Must(t, err)
		brokertest.Must(t, ch.Confirm(false))
		own, publisher := rand.New(rand.NewPCG(random.Uint64(), 0)), book.newPublisher()
		clients.Go(func() { publish(book, own, ch, publisher) })
	}
	// Without a consumer a backlog builds up; with one, it drains or is passed through.
	if random.IntN(4) > 0 {
		deliveries := consume(t, to, 1+random.IntN(300))
		own := rand.New(rand.NewPCG(random.Uint64(), 0))
		clients.Go(func() { settle(book, own, deliveries) })
	}
	return clients.Wait
}

func publish(book *ledger, random *rand.Rand, ch *amqp.Channel, publisher int) {
	for next := 0; ; {
		first := next
		var confirms []*amqp.DeferredConfirmation
		for range 1 + random.IntN(40) {
			msg := amqp.Publishing{DeliveryMode: amqp.Persistent, Body: body(message{publisher, next})}
			confirm, err := ch.PublishWithDeferredConfirm("", queueName, false, false, msg)
			if err != nil {
				break
			}
			confirms, next = append(confirms, confirm), next+1
		}
		for i, confirm := range confirms {
			if confirm.Wait() {
				book.confirm(message{publisher, first + i})
			}
		}
		if ch.IsClosed() {
			return
		}
	}
}

func consume(t *testing.T, n *brokertest.Node, prefetch int) <-chan amqp.Delivery {
	ch, err := n.Dial().Channel()
	brokertest.Must(t, err)
	brokertest.Must(t, ch.Qos(prefetch, 0, false))
	deliveries, err := ch.Consume(queueName, "", false, false, false, false, nil)
	brokertest.Must(t, err)
	return deliveries
}

// settle acks most deliveries, requeues some, and sits on a few. A failure to
// settle means that the node is gone, which ends the deliveries too.
func settle(book *ledger, random *rand.Rand, deliveries <-chan amqp.Delivery) {
	for d := range deliveries {
		m := book.receive(d)
		switch luck := random.IntN(100); {
		case luck < 1:
		case luck < 5:
			book.requeue(m)
			_ = d.Nack(false, true)
		default:
			book.ack(m)
			_ = d.Ack(false)
		}
	}
}

func drain(t *testing.T, book *ledger, n *brokertest.Node) {
	const end = "the end"
	book.beginLife()
	n.PublishConfirmed(queueName, end)
	ch := n.Channel()
	deliveries, err := ch.Consume(queueName, "", false, false, false, false, nil)
	brokertest.Must(t, err)
	// What a dead consumer held may come back after the marker.
	for ended := false; !ended || book.owed() > 0; {
		select {
		case d := <-deliveries:
			if string(d.Body) == end {
				ended = true
			} else {
				book.ack(book.receive(d))
			}
			brokertest.Must(t, d.Ack(false))
		case <-time.After(brokertest.Patience):
			t.Fatal(book.losses())
		}
	}
	if book.confirmedCount() == 0 {
		t.Fatal("nothing was ever confirmed, so nothing was checked")
	}
}
