package failover_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestNodeThatMissedMoreThanTheLogCatchesUpUnderLoad(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3, func(s *settings.Settings) {
			s.Storage = settings.Storage{CheckpointBytes: 256 << 10, RetainBytes: 256 << 10, MemoryBytes: 256 << 10}
		})
		first, second, away := c.Nodes[0], c.Nodes[1], c.Nodes[2]
		first.Declare("backlog", brokertest.LedHere())
		first.Declare("live", brokertest.LedHere())
		first.WantSettled()
		away.Stop()
		backlog := brokertest.Numbered(strings.Repeat("x", 4096), 1000)
		first.PublishConfirmed("backlog", backlog...)

		traffic := brokertest.StartTraffic("live", second, second)
		away.Restart()
		first.Stop() // From here on, nothing is confirmed without the node that was away.
		traffic.Finish()

		brokertest.Must(t, away.Admin().DrainNode(t.Context(), second.Name, true))
		brokertest.Eventually(t, "the node that was away leads", func() bool { return c.Leader("backlog") == away })
		away.WantMessages("backlog", backlog...)
	})
}

func TestMemberThatWasDownWhenItsShardWasCreatedCountsForAMajority(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		first, second, late := c.Nodes[0], c.Nodes[1], c.Nodes[2]
		late.Stop()
		first.Declare("orders")
		first.PublishConfirmed("orders", "order-17")
		first.Kill()

		late.Restart()
		late.WantMessages("orders", "order-17")
		second.WantEmpty("orders")
	})
}

func TestMajorityGoesOnWhileTheLeadersDiskHangs(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("orders")
		leader := c.Leader("orders")
		others := c.Others(leader)
		traffic := brokertest.StartTraffic("orders", others[0], others[1])

		resume := leader.Disk.Stall()
		traffic.WantProgress()
		others[0].Declare("another")
		resume()
		traffic.Finish()
	})
}
