package core_test

import (
	"testing"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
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
		Prefetch: 10, Group: "audit", SingleActive: true, Start: wire.Start{From: wire.FromFirst},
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
