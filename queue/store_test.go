package queue_test

import (
	"bytes"
	"fmt"
	"testing"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// storedBytes returns what the replica's files hold after a checkpoint.
func (r *replica) storedBytes() (total int64) {
	r.reopen()
	files, err := r.disk.List(r.dir)
	must(r.t, err)
	for _, file := range files {
		total += file.Size
	}
	return total
}

func TestAMessageForManyQueuesKeepsOneBodyThroughScheduleRequeueDeathAndWaitlists(t *testing.T) {
	const queues, size = 20, 100_000
	r := newRig(t)
	msg := message.Message{Body: bytes.Repeat([]byte("body"), size/4), Properties: []byte{0, 0}, DeliverAt: r.now + 10}
	var ids []wire.ID
	r.send(func(b *wire.Batch) { b.RaiseLevel(feature.Newest) })
	r.send(func(b *wire.Batch) {
		for id := wire.ID(1); id <= queues; id++ {
			config := wire.Config{Name: fmt.Sprint(id), Kind: wire.Quorum, Durable: true, DeadLetter: true, MessageTTL: message.Limit{Value: 100, Set: true}}
			b.Configure(id, 1, &config)
			ids = append(ids, id)
		}
		b.Publish(ids, &msg)
	})
	wantOneBody := func(when string) {
		t.Helper()
		if stored := r.twin.storedBytes(); stored < size || stored > size*3/2 {
			t.Fatalf("%s, the files hold %d bytes", when, stored)
		}
	}
	take := func(build func(*wire.Batch)) wire.MessageID {
		t.Helper()
		events := r.send(build)
		if len(events) == 0 || !bytes.Equal(events[0].Message.Body, msg.Body) {
			t.Fatalf("got %d events, and no delivery of the body", len(events))
		}
		return events[0].ID
	}
	wantOneBody("when scheduled")
	r.advance(20)
	wantOneBody("when due")
	for _, id := range ids {
		take(func(b *wire.Batch) { b.Get(0, wire.ConsumerID(id), &wire.Subscription{Queue: id}) })
		r.send(func(b *wire.Batch) { b.Settle(wire.ConsumerID(id), 1, 1, wire.Requeue) })
	}
	wantOneBody("when requeued")
	r.advance(200)
	wantOneBody("when expired")
	for _, id := range ids {
		consumer := wire.ConsumerID(queues + id)
		dead := take(func(b *wire.Batch) {
			b.Consume(0, consumer, &wire.Subscription{Queue: id, Outbox: true, Credit: 1 << 30})
		})
		r.send(func(b *wire.Batch) {
			b.Forwarded(0, id, []wire.Forwarded{{ID: dead, WaitFor: []wire.Target{{Name: "a"}, {Name: "b"}}}})
			b.Close(0, consumer, 1<<40, wire.Ack)
		})
	}
	wantOneBody("on waitlists")
	r.send(func(b *wire.Batch) {
		for _, id := range ids {
			b.Purge(0, id)
		}
	})
	if stored := r.twin.storedBytes(); stored > size/10 {
		t.Errorf("after a purge, the files hold %d bytes", stored)
	}
}

func TestTheFirstLevelSharesNoBodies(t *testing.T) {
	const size = 100_000
	r := newRig(t)
	r.send(func(b *wire.Batch) {
		b.Configure(1, 1, &wire.Config{Name: "a"})
		b.Configure(2, 1, &wire.Config{Name: "b"})
		b.Publish([]wire.ID{1, 2}, &message.Message{Body: make([]byte, size), Properties: []byte{0, 0}})
	})
	if stored := r.twin.storedBytes(); stored < 2*size {
		t.Errorf("the files hold only %d bytes", stored)
	}
}

func TestAnOfferToManyGivesEachQueueItsOwnVerdicts(t *testing.T) {
	const size = 100_000
	r := newRig(t)
	one := wire.Config{Name: "one", Kind: wire.Quorum, Overflow: wire.RejectPublish, MaxLengthBytes: message.Limit{Value: size + 10, Set: true}}
	large, small := &message.Message{Body: make([]byte, size), Properties: []byte{0, 0}}, &message.Message{Properties: []byte{0, 0}}
	r.send(func(b *wire.Batch) { b.RaiseLevel(feature.Newest) })
	events := r.send(func(b *wire.Batch) {
		b.Configure(1, 1, &wire.Config{Name: "all", Kind: wire.Quorum})
		b.Configure(3, 1, &one)
		b.OfferToMany(7, []wire.ID{1, 2, 3}, wire.InOrder, []*message.Message{large, large, small})
	})
	replies, err := wire.SplitReply(events[0].Reply, 3)
	must(t, err)
	if !bytes.Equal(replies[0].Data, bytes.Repeat([]byte{wire.Accepted}, 3)) || replies[1].Status != wire.NotFound ||
		!bytes.Equal(replies[2].Data, []byte{wire.Accepted, wire.NoRoom}) {
		t.Errorf("got %+v", replies)
	}
	if stored := r.twin.storedBytes(); stored > size*5/2 {
		t.Errorf("the files hold %d bytes", stored)
	}
}
