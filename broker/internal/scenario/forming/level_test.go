package forming_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestNewBrokerServesAtTheNewestLevelFromTheStart(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		majority := brokertest.NewCluster(t, 3)
		majority.Nodes[0].PermitFounding()
		majority.Restart(majority.Nodes[:2]...)
		for _, n := range []*brokertest.Node{majority.Nodes[0], majority.Nodes[1], brokertest.Start(t)} {
			if got := n.Admin().Metrics().Features; got.FeatureLevel != feature.Newest || len(got.NodesBehind) > 0 {
				t.Errorf("node %q began with %+v", n.Name, got)
			}
		}
		if log := majority.Nodes[0].Log(); strings.Contains(log, "has risen") {
			t.Error("the cluster was founded at a lower level")
		}
	})
}

func TestLevelWaitsForTheLastNodeAndThenReachesIdleShards(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, upgrade := brokertest.StartMixedCluster(t)
		first := c.Nodes[0]
		first.Declare("orders")
		first.PublishConfirmed("orders", "order-17")
		status := first.Status()
		if status.FeatureLevel != feature.First || !slices.Equal(status.NodesBehind, []string{"n2"}) || status.Nodes[2].SupportedLevel != feature.First {
			t.Fatalf("beside a node of the first release, the status is %+v", status)
		}

		upgrade()
		brokertest.Eventually(t, "every replica has risen", func() bool {
			status := first.Status()
			return len(status.NodesBehind) == 0 &&
				!slices.ContainsFunc(status.Shards[0].Members, func(m admin.ReplicaStatus) bool { return m.FeatureLevel != feature.Newest }) &&
				!slices.ContainsFunc(status.Nodes, func(n admin.MemberStatus) bool { return n.ClassicFeatureLevel != feature.Newest })
		})
		first.WantMessages("orders", "order-17")
	})
}

func TestFirstReleaseIsRefusedOnceTheLevelHasRisen(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[2].Wipe()
		old := c.Nodes[2].PoseAsFirstRelease()
		wantLogged(t, c.Nodes[0], `node \"n2\" supports only level 1: upgrade Warren on it`)
		if old.Peer("n0").Connected || c.Nodes[0].Status().Nodes[2].SupportedLevel != 0 {
			t.Error("the old node is connected")
		}
	})
}
