package queue_test

import (
	"testing"

	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

func TestANeighboursMassNackCostsAQueueThatCannotWaitNoMessage(t *testing.T) {
	r := newEffortRig(t, wire.Config{})
	r.holdCrowd()
	publish := func(b *wire.Batch) { b.Publish([]wire.ID{neighbour}, &message.Message{Properties: []byte{0, 0}}) }
	r.do(func(b *wire.Batch) {
		b.Configure(neighbour, 1, &wire.Config{MessageTTL: message.Limit{Set: true}})
		b.Consume(0, 2, &wire.Subscription{Queue: neighbour, Credit: endless, Prefetch: 1})
		publish(b)
	})
	r.do(func(b *wire.Batch) {
		nackAll(b)
		b.Settle(2, 1, 1, wire.Ack)
		publish(b)
		b.Settle(2, 2, 2, wire.Discard)
		publish(b)
	})
	if info := r.info(neighbour); info.Delivered != 3 {
		t.Fatalf("its consumer had room for each message: %+v", info)
	}
}

func TestALostTailFlagsWhatWasOnItsWayBackUntouched(t *testing.T) {
	const groups = 6000
	r := newEffortRig(t, wire.Config{MessageGroups: true})
	r.subscribe(1, endless)
	r.flood(subject, groups, func(i int) *message.Message {
		return &message.Message{Properties: []byte{0, 0}, Described: true, Group: []byte{byte(i), byte(i >> 8)}}
	})
	r.finish()
	if r.do(func(b *wire.Batch) { b.Close(0, 1, 0, wire.Requeue) }); r.info(subject).Unacked == 0 {
		t.Fatal("one entry took all of them back")
	}
	r.entry(wire.AppendLostTail(nil))
	r.newEpoch()
	r.finish()
	r.subscribe(2, endless)
	flagged := 0
	for _, e := range r.finish() {
		if e.Redelivered {
			flagged++
		}
	}
	if flagged != groups {
		t.Fatalf("%d of %d are flagged", flagged, groups)
	}
}

func TestALostTailAtTheFirstLevelLeavesARestoredReplicaTheSameFlags(t *testing.T) {
	r := newRig(t)
	r.send(func(b *wire.Batch) {
		b.Configure(subject, 1, &wire.Config{Kind: wire.Quorum})
		b.Publish([]wire.ID{subject}, &message.Message{Properties: []byte{0, 0}, DeliverAt: r.now + 10})
	})
	r.apply(wire.AppendLostTail(nil))
	r.twin.reopen()
	r.now += 10
	if events := r.send(consume(0, endless)); len(events) != 1 || !events[0].Redelivered {
		t.Fatalf("got %+v", events)
	}
	r.requireSameState()
}
