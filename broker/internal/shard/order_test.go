package shard_test

import (
	"sync"
	"testing"

	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/bubble"
)

// Whichever goroutine is sending also sends what the others seal meanwhile, the callbacks'
// acks included. The leader's own link sends by a call, and a follower's over the mesh.
func TestGoroutinesThatShareALinkEachKeepTheirOrder(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		const messages = 1000
		c := startCluster(t, 2)
		c.roles()
		var senders []*sender
		var takers []*taker
		for i := range 8 {
			q := c.nodes[i%2].on(replicated)
			q.queue.ID += wire.ID(i)
			senders, takers = append(senders, q.sender()), append(takers, q.consume(50, true))
		}
		var publishing sync.WaitGroup
		for _, s := range senders {
			publishing.Go(func() {
				for range messages {
					s.publish(200)
					s.link.Flush()
				}
			})
		}
		publishing.Wait()
		for i, s := range senders {
			s.wantAllConfirmed()
			takers[i].want(1, messages, 0)
		}
	})
}
