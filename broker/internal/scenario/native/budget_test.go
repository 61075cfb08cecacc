package native_test

import (
	"testing"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func awaitSlowed(t *testing.T, n *brokertest.Node) {
	t.Helper()
	brokertest.Eventually(t, "the consumer is slowed", func() bool { return n.Admin().Metrics().Resources.SlowedConnections == 1 })
}

func TestMembersAndReadersGoOnWithinABatchOnceTheBudgetHasRoom(t *testing.T) {
	t.Parallel()
	for name, group := range map[string]string{"member": "billing", "reader": ""} {
		t.Run(name, func(t *testing.T) {
			var pools *budget.Budget
			b := start(t, func(s *settings.Settings) { pools = s.Budget })
			p, bodies := batchPublisher(t, b), append(brokertest.Numbered("small", 2), padded("m", 39, 30_000)...) // The first two need no room.
			p.publishBatch(1, bodies[:20])
			b.PublishConfirmed("events", bodies[20])
			p.publishBatch(2, bodies[21:])
			deliveries, reads := pools.Pool(budget.Deliveries), pools.Pool(budget.StreamReads)
			reads.Add(reads.Limit() / 2) // A reader then lets go of its chunks at each wait.

			deliveries.Add(deliveries.Limit())
			consumer := readFromFirst(t, b, group, 4)

			awaitSlowed(t, b)
			deliveries.Release(deliveries.Limit())

			wantAcked(t, consumer, 0, bodies)
			brokertest.Eventually(t, "the room is given back", func() bool { return deliveries.Used() == 0 && reads.Used() == reads.Limit()/2 })
		})
	}
}

// The shard has been given back more credit than it charged such a member, so closing the
// member's window does not stop it. Deliveries would still be on their way when that opens again.
func TestShardSendsNothingToAPausedMemberThatJoinedBeforeTheLevelRose(t *testing.T) {
	t.Parallel()
	var pools []*budget.Budget
	c, upgrade := brokertest.StartMixedCluster(t, listening, func(s *settings.Settings) {
		if s.Cluster.Node == "n0" {
			pools = append(pools, s.Budget)
		}
	})
	n, bodies, pool := c.Nodes[0], padded("m", 21, 30_000), pools[0].Pool(budget.Deliveries)
	p := batchPublisher(t, n, brokertest.LedHere())
	deliveries := readFromFirst(t, n, "billing", 5)
	upgrade()
	p.publishBatch(1, bodies[:10])
	wantAcked(t, deliveries, 0, bodies[:10])
	pool.Add(pool.Limit())
	p.publishBatch(2, bodies[10:])
	awaitSlowed(t, n)

	brokertest.Eventually(t, "the member holds nothing", func() bool {
		for _, g := range c.Leader("events").Admin().Metrics().Groups {
			return g.Unacked == 0
		}
		return false
	})
	pool.Release(pool.Limit())
	wantAcked(t, deliveries, 10, bodies[10:])
}
