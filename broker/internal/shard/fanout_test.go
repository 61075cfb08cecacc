package shard_test

import (
	"testing"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/bubble"
)

func TestFanOutLargerThanOneReportArrivesOnceAndIsConfirmed(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		_, followers := startCluster(t, 2).roles()
		var queues []shard.Queue
		var takers []*taker
		for i := range 18 {
			q := followers[0].on(replicated)
			q.queue.ID += wire.ID(i)
			queues, takers = append(queues, q.queue), append(takers, q.consume(0, true))
		}

		s := followers[0].on(replicated).sender()
		s.sent++
		s.link.Publish(&s.publisher, s.sent, queues, &message.Message{RoutingKey: []byte("1"), Properties: []byte{0, 0}, Body: make([]byte, 4<<20)})
		s.link.Flush()

		s.wantAllConfirmed()
		for _, k := range takers {
			k.want(1, 1, 0)
		}
	})
}

func TestAWindowCountsEveryCopyOfAFanOut(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := startCluster(t, 2)
		leader, followers := c.roles()
		leader.kill() // So that nothing leaves the window.
		s, queues := followers[0].on(replicated).sender(), make([]shard.Queue, 1000)
		for i := range queues {
			queues[i].ID = wire.ID(i + 1)
		}
		copies := 0
		for !s.link.Publish(&s.publisher, 0, queues, &message.Message{Properties: []byte{0, 0}}) {
			copies += len(queues)
		}
		if copies > 40_000 {
			t.Fatalf("other publishers would wait behind %d copies", copies)
		}
	})
}
