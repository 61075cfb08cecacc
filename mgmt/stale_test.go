package mgmt_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestMetricsShowAShardThatWaitsForAllItsMembers(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 5)
		absent, restored := c.Nodes[0], c.Nodes[1]
		absent.Declare("orders", brokertest.LedHere())
		absent.WantSettled()
		absent.Stop()
		restored.Options = []brokertest.Option{func(s *settings.Settings) { s.Cluster.Restored = true }}
		restored.Restart()
		a := serve(t, restored)
		awaitAbsent := func(count string) {
			brokertest.Eventually(t, "the shard waits for "+count, func() bool {
				return strings.Contains(a.scrape("/metrics").body, "\nwarren_shard_awaited_members{shard=\"1\"} "+count+"\n")
			})
		}
		awaitAbsent("1")
		absent.Restart()
		awaitAbsent("0")
	})
}
