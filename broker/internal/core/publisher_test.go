package core_test

import (
	"errors"
	"slices"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/clients"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/exchange"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// outcomes is a core.PublisherSink.
type outcomes struct {
	runs     chan core.Run
	returned []string
}

func newOutcomes() *outcomes { return &outcomes{runs: make(chan core.Run, 4096)} }

func (o *outcomes) Return(m *message.Message) { o.returned = append(o.returned, string(m.Body)) }
func (o *outcomes) BeforeWaiting()            {}

func (o *outcomes) Confirm(runs []core.Run) {
	for _, run := range runs {
		o.runs <- run
	}
}

// want waits for exactly one answer to each tag, from 1.
func (o *outcomes) want(t *testing.T, stored ...bool) {
	t.Helper()
	answered := make([]bool, len(stored))
	for slices.Contains(answered, false) {
		run := receive(t, o.runs)
		for tag := run.First; tag <= run.Last; tag++ {
			if answered[tag-1] || run.OK != stored[tag-1] {
				t.Fatalf("tag %d: answered before: %v, stored: %v", tag, answered[tag-1], run.OK)
			}
			answered[tag-1] = true
		}
	}
}

func (n *node) declareWithRoomFor(name, kind string, messages int64) {
	n.declare(name, kind, "x-max-length", amqp.Int64(messages), "x-overflow", amqp.String("reject-publish"))
}

func TestMessageForSeveralShardsIsConfirmedOnceAndOnlyIfAllStoreIt(t *testing.T) {
	n := startNode(t)
	n.declare("roomy", topology.Quorum)
	n.declareWithRoomFor("small", topology.Classic, 1)
	for _, name := range []string{"roomy", "small"} {
		must(t, n.session.Bind(t.Context(), topology.Binding{Source: "amq.fanout", Destination: exchange.Destination{Name: name}}))
	}
	sink := newOutcomes()
	p := n.session.NewPublisher(sink)
	for i, m := range []*message.Message{to("amq.fanout", "", "fits"), to("amq.fanout", "", "overflows"), to("", "roomy", "one shard"), to("", "nobody", "lost")} {
		must(t, p.Publish(t.Context(), m, new(amqp.Properties), true, uint64(i+1)))
	}
	p.Flush()

	sink.want(t, true, false, true, true)
	n.wantReady("roomy", 3)
	n.wantReady("small", 1)
	if len(sink.runs) > 0 || !slices.Equal(sink.returned, []string{"lost"}) {
		t.Errorf("%d more answers came, and %q came back", len(sink.runs), sink.returned)
	}
	var counts clients.PublishCounts
	if p.Count(&counts); counts.Published != 4 || counts.Routed != 5 || counts.Confirmed != 3 || counts.Returned != 1 {
		t.Errorf("the counts are %+v", counts)
	}
	if !slices.Contains(n.ExchangeCounts(), core.ExchangeCounts{VHost: "/", Name: "amq.fanout", In: 2, Out: 4}) {
		t.Errorf("the exchanges' counts are %+v", n.ExchangeCounts())
	}
}

func TestAlarmHoldsAPublisherAndTellsItsClient(t *testing.T) {
	n := startNode(t)
	n.declare("q", topology.Classic)
	n.registry.SetBlocked("low on disk")
	p, published := n.session.NewPublisher(newOutcomes()), make(chan error, 1)
	go func() { published <- p.Publish(t.Context(), to("", "q", "held"), new(amqp.Properties), false, 0) }()

	if reason := receive(t, n.client.blocked); reason != "low on disk" || n.registry.Connections()[0].Describe().State != "blocked" {
		t.Fatalf("the client was told %q", reason)
	}
	n.wantReady("q", 0)
	n.registry.SetBlocked("")
	must(t, receive(t, published))
	if reason := receive(t, n.client.blocked); reason != "" {
		t.Fatalf("the client was told %q", reason)
	}
	n.wantReady("q", 1)
}

func TestTransactionSettlesNothingUnlessItsPublishesAreStored(t *testing.T) {
	n := startNode(t)
	in := n.declare("in", topology.Quorum)
	n.declareWithRoomFor("out", topology.Classic, 1)
	n.fill("in", 2)
	subscriber, sink := n.subscribe(in, core.ConsumerOptions{})
	tx := core.NewTransaction(n.session.NewPublisher(newOutcomes()), subscriber)
	work := func(tag uint64) {
		must(t, tx.Publish(t.Context(), to("", "out", "result"), new(amqp.Properties), false))
		must(t, tx.Settle(tag, false, wire.Ack))
	}

	first := sink.want(t, "1")
	work(first.tag)
	tx.Rollback()
	must(t, tx.Commit(t.Context()))
	n.wantReady("out", 0)

	work(first.tag)
	n.wantReady("out", 0)
	must(t, tx.Commit(t.Context()))
	n.wantReady("out", 1)

	work(sink.want(t, "2").tag)
	if err := tx.Commit(t.Context()); !errors.Is(err, core.ErrPartialCommit) {
		t.Fatalf("a commit to a full queue gave %v", err)
	}
	subscriber.Close(wire.Requeue).Await(t.Context())
	_, sink = n.subscribe(in, core.ConsumerOptions{})
	sink.want(t, "2")
}

func TestDirectReplyReachesOnlyASubscriberThatStillListens(t *testing.T) {
	n := startNode(t)
	subscriber := n.session.NewSubscriber()
	var sink replyInbox
	address := subscriber.ConsumeReplies(&sink)
	reply := func(body string) {
		_, err := n.session.Publish(t.Context(), "", address, amqp.Properties{}, []byte(body))
		must(t, err)
	}

	reply("in time")
	listened := n.session.AwaitsReplies(t.Context(), address)
	subscriber.Close(wire.Requeue)
	reply("too late")
	if !slices.Equal(sink.flushed, []string{"in time"}) || !listened || n.session.AwaitsReplies(t.Context(), address) {
		t.Errorf("got %q, and it was listening: %v", sink.flushed, listened)
	}
}

func TestConfirmOfAnUnroutableMessageAllocatesNothing(t *testing.T) {
	n, sink := startNode(t), newOutcomes()
	p, m, properties, tag := n.session.NewPublisher(sink), to("", "nowhere", "m"), new(amqp.Properties), uint64(0)
	must(t, properties.Parse([]byte{0, 0}))
	if allocations := testing.AllocsPerRun(1000, func() {
		tag++
		must(t, p.Publish(t.Context(), m, properties, false, tag))
	}); allocations > 0 {
		t.Errorf("each publish allocates %v times", allocations)
	}
	sink.want(t, slices.Repeat([]bool{true}, int(tag))...)
}

// replyInbox is a core.ReplySink.
type replyInbox struct{ copied, flushed []string }

func (in *replyInbox) Flush() { in.flushed = in.copied }

func (in *replyInbox) Deliver(_ uint64, m *message.Message) bool {
	in.copied = append(in.copied, string(m.Body))
	return true
}
