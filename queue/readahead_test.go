package queue_test

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

func newestRig(t *testing.T, config wire.Config, bodies ...string) *rig {
	r := newRig(t)
	r.send(func(b *wire.Batch) {
		b.RaiseLevel(feature.Newest)
		b.Configure(subject, 1, &config)
		publish(b, true, bodies...)
	})
	return r
}

func readAhead(messages uint32) func(*wire.Batch) {
	return func(b *wire.Batch) { b.ReadAhead(1, messages) }
}

func wantRecall(t *testing.T, events []wire.Event, want bool) {
	t.Helper()
	if got := slices.ContainsFunc(events, func(e wire.Event) bool { return e.Kind == wire.RecallWanted }); got != want {
		t.Fatalf("a recall is wanted: %v", got)
	}
}

func TestIdleConsumerComesBeforeTheReadAheadOfAnother(t *testing.T) {
	r := newestRig(t, wire.Config{Kind: wire.Quorum}, "a")
	r.send(func(b *wire.Batch) {
		b.Consume(0, 1, &wire.Subscription{Queue: subject, Prefetch: 1, Credit: 1 << 20, Priority: 5})
		b.ReadAhead(1, 10)
		b.Consume(0, 2, &wire.Subscription{Queue: subject, Prefetch: 2, Credit: 1 << 20})
	})
	r.twin.reopen()
	var got []wire.ConsumerID
	for _, e := range r.send(func(b *wire.Batch) { publish(b, true, "b", "c", "d") }) {
		got = append(got, e.Consumer)
	}
	if info := r.info(subject); !slices.Equal(got, []wire.ConsumerID{2, 2, 1}) || info.Ready != 1 || info.Unacked != 3 {
		t.Fatalf("they went to %v, and the counts are %+v", got, info)
	}
	r.requireSameState()
}

func TestMessageThatIsAboutToExpireIsNotReadAhead(t *testing.T) {
	r := newestRig(t, wire.Config{Kind: wire.Quorum, MessageTTL: message.Limit{Value: 5000, Set: true}}, "a", "b", "c")
	r.send(consume(1, 1<<20))
	wantDeliveries(t, r.send(readAhead(1)), "b")
	r.advance(3500)
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Settle(1, 1, 1, wire.Ack) }))
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Settle(1, 2, 2, wire.Ack) }), "c")
}

func TestReadAheadCountsAsDeliveredOnlyOnceItIsPassedOn(t *testing.T) {
	r := newestRig(t, wire.Config{Kind: wire.Quorum}, "a", "b", "c", "d", "e")
	r.send(consume(1, 1<<20))
	r.send(readAhead(3))
	r.send(func(b *wire.Batch) {
		b.Settle(1, 1, 1, wire.Ack)
		b.Recall(0, 1, 2)
	})
	if info := r.info(subject); info.Delivered != 2 || info.Ready != 3 || info.Unacked != 1 {
		t.Fatalf("the counts are %+v", info)
	}
}

func TestReadAheadIsAskedBackOnlyWhenItIsInTheWay(t *testing.T) {
	ranked := func(priority uint8) func(*wire.Batch) {
		return func(b *wire.Batch) {
			b.Publish([]wire.ID{subject}, &message.Message{Properties: []byte{0, 0}, HasPriority: true, Priority: priority})
		}
	}
	config := wire.Config{Kind: wire.Quorum, MaxLength: message.Limit{Value: 10, Set: true}}
	for name, c := range map[string]struct {
		change func(*wire.Batch)
		want   bool
	}{
		"a lower priority":         {ranked(3), false},
		"the same priority":        {ranked(4), false},
		"a higher priority":        {ranked(5), true},
		"half of the length limit": {func(b *wire.Batch) { publish(b, true, "d", "e", "f") }, true},
		"a new policy":             {func(b *wire.Batch) { b.Configure(subject, 2, &config) }, true},
	} {
		t.Run(name, func(t *testing.T) {
			r := newestRig(t, config, "a", "b", "c")
			r.send(consume(1, 1<<20))
			wantDeliveries(t, r.send(readAhead(1)), "b")
			r.twin.reopen()
			wantRecall(t, r.send(c.change), c.want)
			r.requireSameState()
		})
	}
}

func TestReadAheadGivesAGroupOneMessageAtATime(t *testing.T) {
	r := newestRig(t, wire.Config{Kind: wire.Quorum, MessageGroups: true})
	r.send(func(b *wire.Batch) {
		b.Level = feature.Newest
		for _, body := range []string{"a1", "b1", "a2", "b2", "c1"} {
			b.Publish([]wire.ID{subject}, &message.Message{Properties: []byte{0, 0}, Described: true, Group: []byte(body[:1]), Body: []byte(body)})
		}
	})
	wantDeliveries(t, r.send(consume(1, 1<<20)), "a1")
	wantDeliveries(t, r.send(readAhead(10)), "b1", "c1")
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Recall(0, 1, 1) }))
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Settle(1, 1, 1, wire.Ack) }), "b1")
}

func TestGetWaitsOnlyASecondForAPollerWhoseNodeIsSilent(t *testing.T) {
	r := newestRig(t, wire.Config{Kind: wire.Quorum}, "a", "b", "c")
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Poll(0, 1, &wire.Subscription{Queue: subject, Prefetch: 2, Credit: 1 << 20}) }), "a", "b")
	r.send(func(b *wire.Batch) { b.PollMore(0, 1, 1, 0, 0) })
	if info := r.info(subject); info.Ready != 2 || info.Unacked != 1 || info.Got != 1 || info.Consumers != 0 {
		t.Fatalf("the counts are %+v", info)
	}
	r.twin.reopen()
	get := func(b *wire.Batch) { b.Get(0, 2, &wire.Subscription{Queue: subject}) }
	events := r.send(get)
	wantRecall(t, events, true)
	wantDeliveries(t, events)
	r.advance(wire.LongestReadAhead)
	wantDeliveries(t, r.send(get), "c")
	r.requireSameState()
}

func TestGetDoesNotFindAQueueEmptyWhoseMessagesWereReadAhead(t *testing.T) {
	r := newestRig(t, wire.Config{Kind: wire.Quorum}, "a", "b")
	r.send(consume(1, 1<<20))
	wantDeliveries(t, r.send(readAhead(1)), "b")
	get := func(b *wire.Batch) { b.Get(1, 2, &wire.Subscription{Queue: subject}) }
	events := r.send(get)
	if wantRecall(t, events, true); events[len(events)-1].Reply.Status != wire.Unfinished {
		t.Fatalf("the get was answered with %+v", events)
	}
	r.twin.reopen()
	r.send(func(b *wire.Batch) { b.Recall(0, 1, 1) })
	wantDeliveries(t, r.send(get), "b")
	r.requireSameState()
}

func TestAcksOfATransactionGoByItsOwnPublishesAlone(t *testing.T) {
	r := newestRig(t, wire.Config{Kind: wire.Quorum, MaxLengthBytes: message.Limit{Value: 4, Set: true}, Overflow: wire.RejectPublish}, "a", "b")
	r.send(consume(2, 1<<20))
	r.send(func(b *wire.Batch) {
		for delivery, bodies := range [][]string{{"too long", "c"}, {"d"}} {
			var ack wire.Batch
			ack.Settle(1, uint64(delivery+1), uint64(delivery+1), wire.Ack)
			publish(b, true, bodies...)
			b.UnlessRefused(len(bodies), &ack)
		}
	})
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Settle(1, 1, 2, wire.Requeue) }), "d")
	if info := r.info(subject); info.Acked != 1 || info.Requeued != 1 {
		t.Fatalf("the counts are %+v", info)
	}
}

func TestWhatALostPollerHadKeepsItsPlace(t *testing.T) {
	r := newestRig(t, wire.Config{Kind: wire.Quorum}, "a", "b", "c")
	wantDeliveries(t, r.send(func(b *wire.Batch) { b.Poll(0, 1, &wire.Subscription{Queue: subject, Prefetch: 2, Credit: 1 << 20}) }), "a", "b")
	r.twin.reopen()
	r.newEpoch()
	wantDeliveries(t, r.send(consume(3, 1<<20)), "a*", "b*", "c")
	r.requireSameState()
}
