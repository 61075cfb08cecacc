package core_test

import (
	"encoding/binary"
	"testing"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/brokertest"
)

// If they went back instead, the group's next member would get them after later messages.
func TestCancelledGroupMemberFirstGetsTheMessagesThatAwaitConversion(t *testing.T) {
	n := startNode(t)
	stream, bodies := n.declare("events", topology.Stream), []string{"a", "b", "c"}
	var chunk message.ChunkBuilder
	chunk.Reset("")
	for _, body := range bodies {
		must(t, chunk.Add(0, nil, []byte("\x00\x00\x00\x01"+body)))
	}
	confirms := newOutcomes()
	p := n.session.NewPublisher(confirms)
	must(t, p.PublishTo(t.Context(), stream, chunk.Message(), 1))
	p.Flush()
	confirms.want(t, true)

	proceed := make(chan struct{})
	_, sink := n.subscribe(stream, core.ConsumerOptions{
		Prefetch: 10, Group: "audit", Start: wire.Start{From: wire.FromFirst},
		Convert: func(*message.Message) { <-proceed },
	})
	cancelled := make(chan error, 1)
	go func() { cancelled <- sink.consumer.Cancel(t.Context()) }()
	brokertest.Eventually(t, "the shard has cancelled the consumer", func() bool {
		declared, err := n.session.DeclareQueue(t.Context(), core.QueueSpec{Name: "events", Passive: true})
		return err == nil && declared.Consumers == 0
	})
	close(proceed)

	must(t, receive(t, cancelled))
	if got := len(sink.deliveries); got != len(bodies) {
		t.Fatalf("%d deliveries came before the cancel's end, want %d", got, len(bodies))
	}
	for _, body := range bodies {
		sink.want(t, body)
	}
}

// The shard does not know how large a batch's messages are, so it hands out all of them.
func TestAMemberThatDoesNotReadIsSentOneWindowOfABatch(t *testing.T) {
	const records, size, inWindow = 10, 100_000, 3
	n := startNode(t)
	stream := n.declare("events", topology.Stream)
	var data []byte
	for range records {
		data = streamentry.AppendMessage(data, make([]byte, size))
	}
	head := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32([]byte{0x80, 0, records}, uint32(len(data))), uint32(len(data)))
	var chunk message.ChunkBuilder
	must(t, chunk.Add(0, nil, append(head, data...)))
	confirms := newOutcomes()
	p := n.session.NewPublisher(confirms)
	must(t, p.PublishTo(t.Context(), stream, chunk.Message(), 1))
	p.Flush()
	confirms.want(t, true)

	subscriber, sink := n.subscribe(stream, core.ConsumerOptions{
		Prefetch: records, Group: "audit", Start: wire.Start{From: wire.FromFirst}, Convert: func(*message.Message) {},
	})
	brokertest.Eventually(t, "the window is full", func() bool { return len(sink.deliveries) >= inWindow })
	cancelled := make(chan error, 1)
	go func() { cancelled <- sink.consumer.Cancel(t.Context()) }()
	brokertest.Eventually(t, "the shard has cancelled the consumer", func() bool {
		declared, err := n.session.DeclareQueue(t.Context(), core.QueueSpec{Name: "events", Passive: true})
		return err == nil && declared.Consumers == 0
	})
	subscriber.Close(wire.Requeue)
	must(t, receive(t, cancelled))
	if got := len(sink.deliveries); got != inWindow {
		t.Errorf("the client was sent %d messages, want %d", got, inWindow)
	}
}
