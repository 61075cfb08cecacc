package queue_test

import (
	"testing"

	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

func TestReportOfAWideFanOutIsCutAndConfirmsNothing(t *testing.T) {
	const consumers, size = 12, 4 << 20
	r := newRig(t)
	var queues []wire.ID
	r.send(func(b *wire.Batch) {
		for i := range consumers {
			id := wire.ID(i + 1)
			queues = append(queues, id)
			b.Configure(id, 1, &wire.Config{Kind: wire.Quorum})
			b.Consume(0, wire.ConsumerID(id), &wire.Subscription{Queue: id, Credit: 1})
		}
	})

	first := r.apply(r.item(func(b *wire.Batch) {
		b.Publish(queues, &message.Message{Properties: []byte{0, 0}, Body: make([]byte, size)})
	}))[0]
	if first.LinkState != wire.Partial || first.Applied != 0 || first.Through != 8 {
		t.Fatalf("got link state %d, applied %d, through %d; want 8 deliveries and no confirm", first.LinkState, first.Applied, first.Through)
	}

	r.seen = first.Through
	rest := r.apply(wire.AppendResume(nil, r.epoch, r.sequence-1, r.seen))
	if events := r.handle(rest); len(events) != consumers-8 || rest[0].Applied != r.sequence {
		t.Fatalf("the resume brought %d deliveries and confirmed batch %d", len(events), rest[0].Applied)
	}
}
