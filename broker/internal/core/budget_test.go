package core_test

import (
	"context"
	"fmt"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/auth"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/brokertest"
)

func (n *node) consumers(queue string) int {
	declared, err := n.session.DeclareQueue(n.t.Context(), core.QueueSpec{Name: queue, Passive: true})
	must(n.t, err)
	return int(declared.Consumers)
}

func TestNextSingleActiveConsumerFirstGetsWhatTheBudgetTurnedBack(t *testing.T) {
	n := startNode(t)
	stream, large := n.declare("events", topology.Stream), strings.Repeat("x", 2*core.SmallOutflow)
	var chunk message.ChunkBuilder
	for _, body := range []string{large, "later"} {
		must(t, chunk.Add(0, nil, streamentry.AppendMessage(nil, []byte(body))))
	}
	confirms := newOutcomes()
	p := n.session.NewPublisher(confirms)
	must(t, p.PublishTo(t.Context(), stream, chunk.Message(), 1))
	p.Flush()
	confirms.want(t, true)
	pool, proceed := n.budget.Pool(budget.Deliveries), make(chan struct{})
	pool.Add(pool.Limit())
	options := core.ConsumerOptions{
		Prefetch: 1, Group: "audit", SingleActive: true, Start: wire.Start{From: wire.FromFirst}, Convert: func(*message.Message) { <-proceed },
	}
	_, leaving := n.subscribe(stream, options)
	other, err := n.Connect(auth.StoredUser(n.State(), "guest"), "/", newClient())
	must(t, err)
	next := newInbox()
	must(t, other.NewSubscriber().Subscribe(t.Context(), stream, options, next))

	noWait, cancel := context.WithCancel(t.Context())
	cancel()
	_ = leaving.consumer.Cancel(noWait) // It goes on without its caller.
	n.consumers("events")               // The shard has now applied what the cancel sent.
	close(proceed)
	brokertest.Eventually(t, "the first consumer has left", func() bool { return n.consumers("events") == 1 })
	pool.Release(pool.Limit())

	next.want(t, large)
}

func TestStuckClientsLeaveOthersAWholeWindow(t *testing.T) {
	const count = 100
	n := startNode(t)
	q, body := n.declare("q", topology.Classic), strings.Repeat("x", 2000)
	for range count {
		_, err := n.session.Publish(t.Context(), "", "q", amqp.Properties{}, []byte(body))
		must(t, err)
	}
	pool := n.budget.Pool(budget.Deliveries)
	pool.Add(pool.Limit() / 2) // All that they may keep in memory.

	_, sink := n.subscribe(q, core.ConsumerOptions{NoAck: true})

	n.wantReady("q", 0)
	if got := len(sink.deliveries); got != count {
		t.Fatalf("%d of %d were sent without a wait for the socket", got, count)
	}
}

func TestRequestForManyMessagesEndsWhereTheBudgetDoes(t *testing.T) {
	n := startNode(t)
	n.declare("q", topology.Classic)
	n.fill("q", 40)
	pool := n.budget.Pool(budget.Unacked)
	pool.Add(pool.Limit())

	fetched, err := n.session.GetMessages(t.Context(), "q", 40, 1<<20, wire.Ack)

	if must(t, err); len(fetched) != 32 {
		t.Fatalf("got %d messages", len(fetched))
	}
	n.wantReady("q", 8)
}

// A shard needs the session's lock to deliver, and so does State, which stands in for it here.
func TestSettlingManyAtOnceLetsTheShardIn(t *testing.T) {
	const count = 4 * shard.Stride
	for name, requeue := range map[string]func(*testing.T, *core.Subscriber, *core.Transaction){
		"recover": func(_ *testing.T, s *core.Subscriber, _ *core.Transaction) { s.RequeueAll(func() {}) },
		"commit": func(t *testing.T, _ *core.Subscriber, tx *core.Transaction) {
			must(t, tx.Settle(0, true, wire.Requeue))
			must(t, tx.Commit(t.Context()))
		},
	} {
		t.Run(name, func(t *testing.T) {
			n := startNode(t)
			q := n.declare("q", topology.Classic)
			n.fill("q", count)
			brokertest.Eventually(t, "the lock is free with a part settled", func() bool {
				subscriber, sink := n.session.NewSubscriber(), newInbox()
				sink.deliveries = make(chan delivered, count)
				must(t, subscriber.Subscribe(t.Context(), q, core.ConsumerOptions{}, sink))
				for i := range count {
					n.session.Written([]core.Progress{sink.want(t, fmt.Sprint(i+1)).progress}, 0)
				}
				must(t, sink.consumer.Cancel(t.Context()))
				watching, between := make(chan struct{}), make(chan bool)
				go func() {
					close(watching)
					held := count
					for held == count {
						held = sink.consumer.State().Unacked
					}
					between <- held > 0
				}()
				<-watching
				requeue(t, subscriber, core.NewTransaction(n.session.NewPublisher(newOutcomes()), subscriber))
				subscriber.Flush()
				n.wantReady("q", count)
				return receive(t, between)
			})
		})
	}
}

func TestRollbackPutsDeliveriesBackAmongTheOthers(t *testing.T) {
	n := startNode(t)
	q := n.declare("q", topology.Classic)
	n.fill("q", 6)
	subscriber, _ := n.subscribe(q, core.ConsumerOptions{})
	n.wantReady("q", 0)
	tx := core.NewTransaction(n.session.NewPublisher(newOutcomes()), subscriber)
	for _, tag := range []uint64{6, 1, 4} {
		must(t, tx.Settle(tag, false, wire.Ack))
	}

	tx.Rollback()

	for tag := range uint64(6) {
		must(t, subscriber.Settle(tag+1, true, wire.Ack))
		if left := subscriber.State().Unacked; left != 5-int(tag) {
			t.Fatalf("%d are left after an ack up to %d", left, tag+1)
		}
	}
}
