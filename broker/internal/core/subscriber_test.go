package core_test

import (
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue/wire"
)

type delivered struct {
	tag         uint64
	body        string
	redelivered bool
	progress    core.Progress
}

// inbox is a core.Sink.
type inbox struct {
	consumer   *core.Consumer
	deliveries chan delivered
	ended      chan core.End
	reachable  uint64
}

func newInbox() *inbox {
	return &inbox{deliveries: make(chan delivered, 4096), ended: make(chan core.End, 8), reachable: core.AllReachable}
}

func (in *inbox) Started(c *core.Consumer, _ uint64) { in.consumer = c }
func (in *inbox) Fits(e *wire.Event) bool            { return string(e.Message.Body) != "oversize" }
func (in *inbox) Flush()                             {}
func (in *inbox) Reachable() uint64                  { return in.reachable }
func (in *inbox) Ended(end core.End)                 { in.ended <- end }

func (in *inbox) Deliver(tag uint64, e *wire.Event) {
	in.deliveries <- delivered{tag, string(e.Message.Body), e.Redelivered, core.Progress{Consumer: in.consumer, Through: e.Delivery, Cost: e.Cost}}
}

func (in *inbox) want(t *testing.T, body string) delivered {
	t.Helper()
	d := receive(t, in.deliveries)
	if d.body != body {
		t.Fatalf("got %.20q, want %.20q", d.body, body)
	}
	return d
}

func (n *node) subscribe(q *topology.Queue, o core.ConsumerOptions) (*core.Subscriber, *inbox) {
	n.t.Helper()
	subscriber, sink := n.session.NewSubscriber(), newInbox()
	must(n.t, subscriber.Subscribe(n.t.Context(), q, o, sink))
	return subscriber, sink
}

func TestSharedPrefetchHoldsAcrossShards(t *testing.T) {
	n := startNode(t)
	subscriber, sink := n.session.NewSubscriber(), newInbox()
	must(t, subscriber.SetSharedPrefetch(t.Context(), 2, func() {}))
	for _, kind := range []string{topology.Classic, topology.Quorum} {
		q := n.declare(kind, kind)
		n.fill(kind, 2)
		must(t, subscriber.Subscribe(t.Context(), q, core.ConsumerOptions{}, sink))
		n.wantReady(kind, 0)
	}

	for _, body := range []string{"1", "2", "1"} {
		if held := len(sink.deliveries); held != 2 {
			t.Fatalf("the client holds %d deliveries", held)
		}
		must(t, subscriber.Settle(sink.want(t, body).tag, false, wire.Ack))
	}
	sink.want(t, "2")
}

func TestConsumerIsSentNoMoreThanItsSocketHasTaken(t *testing.T) {
	n := startNode(t)
	q, body := n.declare("q", topology.Classic), strings.Repeat("x", 300<<10)
	for range 2 {
		_, err := n.session.Publish(t.Context(), "", "q", amqp.Properties{}, []byte(body))
		must(t, err)
	}
	subscriber, sink := n.subscribe(q, core.ConsumerOptions{NoAck: true})
	first := sink.want(t, body)
	n.wantReady("q", 1)

	n.session.Written([]core.Progress{first.progress}, time.Second)
	sink.want(t, body)

	// The socket breaks before the second is written, so that one must not count as acked.
	sink.reachable = first.progress.Through
	subscriber.Close(wire.RequeueFailed).Await(t.Context())
	_, sink = n.subscribe(q, core.ConsumerOptions{})
	if sink.want(t, body).redelivered {
		t.Error("a message that never reached the socket is flagged as redelivered")
	}
	n.wantReady("q", 0)
}

func TestGetPassesOverAMessageThatDoesNotFitTheClient(t *testing.T) {
	n := startNode(t)
	n.declare("q", topology.Quorum)
	for _, body := range []string{"oversize", "small"} {
		_, err := n.session.Publish(t.Context(), "", "q", amqp.Properties{}, []byte(body))
		must(t, err)
	}
	subscriber, sink := n.session.NewSubscriber(), newInbox()
	for _, want := range []bool{true, false} {
		if got, err := subscriber.Get(t.Context(), "q", false, sink); got != want || err != nil {
			t.Fatalf("got a message: %v, %v", got, err)
		}
	}
	sink.want(t, "small")
	if counts := subscriber.State().Counts.Sum(); counts.Got != 1 || counts.GotEmpty != 1 {
		t.Errorf("the counts are %+v", counts)
	}
}

func TestConsumerHearsThatItsQueueIsDeleted(t *testing.T) {
	n := startNode(t)
	q := n.declare("q", topology.Quorum)
	n.fill("q", 1)
	subscriber, sink := n.subscribe(q, core.ConsumerOptions{})
	held := sink.want(t, "1")

	_, err := n.session.DeleteQueue(t.Context(), "q", false, false)
	must(t, err)
	if end := receive(t, sink.ended); end.Lost() || end.TimedOut() || end.Stopped {
		t.Errorf("it ended with %+v", end)
	}
	must(t, subscriber.Settle(held.tag, false, wire.Ack))
	if subscriber.Settle(held.tag, false, wire.Ack) == nil {
		t.Error("a delivery was settled twice")
	}
}
