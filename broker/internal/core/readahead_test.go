package core_test

import (
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/queue/wire"
)

// countingInbox counts the deliveries that reach the node, whether or not they are passed on.
type countingInbox struct {
	*inbox
	arrived atomic.Int64
}

func (in *countingInbox) Fits(*wire.Event) bool { return in.arrived.Add(1) > 0 }

func (n *node) subscribeToOneAtATime(q *topology.Queue) (*core.Subscriber, *countingInbox) {
	n.t.Helper()
	subscriber, sink := n.session.NewSubscriber(), &countingInbox{inbox: newInbox()}
	must(n.t, subscriber.Subscribe(n.t.Context(), q, core.ConsumerOptions{Prefetch: 1}, sink))
	return subscriber, sink
}

func TestSlowWorkerInTransactionsIsNotReadAheadFor(t *testing.T) {
	const count = 20
	n := startNode(t)
	q := n.declare("q", topology.Classic)
	n.fill("q", 2*count)
	subscriber, sink := n.subscribeToOneAtATime(q)
	tx := core.NewTransaction(n.session.NewPublisher(newOutcomes()), subscriber)
	for i := 1; i <= count; i++ {
		d := sink.want(t, fmt.Sprint(i))
		n.clock.Advance(time.Second)
		must(t, tx.Publish(t.Context(), to("", "q", "result"), new(amqp.Properties), false))
		must(t, tx.Settle(d.tag, false, wire.Ack))
		must(t, tx.Commit(t.Context()))
		if n.wantReady("q", 2*count-1); int(sink.arrived.Load()) != i+1 {
			t.Fatalf("its node has been sent %d messages after %d commits", sink.arrived.Load(), i)
		}
	}
}

func TestReadAheadThatTheBudgetHasNoRoomForEnds(t *testing.T) {
	const count = 60
	n := startNode(t)
	q, body := n.declare("q", topology.Classic), strings.Repeat("x", 2*core.SmallOutflow)
	for range count {
		_, err := n.session.Publish(t.Context(), "", "q", amqp.Properties{}, []byte(body))
		must(t, err)
	}
	pool := n.budget.Pool(budget.Deliveries)
	pool.Add(pool.Limit() * 3 / 4)
	subscriber, sink := n.subscribeToOneAtATime(q)
	for range count {
		d := sink.want(t, body)
		n.session.Written([]core.Progress{d.progress}, 0)
		n.consumers("q") // The shard has now sent what it had credit for.
		n.clock.Advance(2 * time.Millisecond)
		must(t, subscriber.Settle(d.tag, false, wire.Ack))
		subscriber.Flush()
	}
	if arrived := sink.arrived.Load(); arrived <= count || arrived > count*5/4 {
		t.Fatalf("%d deliveries were sent for %d messages", arrived, count)
	}
}

func TestReadAheadDoesNotOutstayItsTimeOnANodeWhoseTimersAreLate(t *testing.T) {
	const quick, count = 40, 100
	n := startNode(t)
	q := n.declare("q", topology.Classic, "x-message-ttl", amqp.Int64(2500))
	n.fill("q", count)
	subscriber, sink := n.subscribeToOneAtATime(q)
	start := n.clock.Now()
	for i := 1; len(sink.deliveries) > 0 || i == 1; i++ {
		if passed := n.clock.Now().Sub(start); passed > 2500*time.Millisecond {
			t.Fatalf("message %d came after %v", i, passed)
		}
		d := sink.want(t, fmt.Sprint(i))
		if n.clock.Advance(time.Millisecond); i > quick && i%3 == 0 {
			n.clock.Advance(470 * time.Millisecond)
		}
		must(t, subscriber.Settle(d.tag, false, wire.Ack))
		subscriber.Flush()
		n.consumers("q")
	}
}
