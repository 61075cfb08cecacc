package recovery_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/localapi"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// onItsOwn starts a node without --cluster.
var onItsOwn = bt.With(func(s *settings.Settings) {
	_ = s.Cluster.Listener.Close() // It never served.
	s.Cluster = settings.Cluster{}
})

// growFromOne returns three nodes with a message, and a copy of the first from when it was on its own.
func growFromOne(t *testing.T) (c *bt.Cluster, saved string) {
	c = bt.NewCluster(t, 3)
	first := c.Nodes[0]
	first.Options = []bt.Option{onItsOwn}
	first.Restart()
	first.Declare("orders")
	first.PublishConfirmed("orders", "alone")
	first.Stop()
	saved, first.Options = copyOf(t, first.DataDir), nil
	c.Restart()
	bt.Eventually(t, "the shard has three members", func() bool { return len(first.WantSettled().Shards[0].Members) == 3 })
	first.PublishConfirmed("orders", "grown")
	awaitInStep(t, first)
	return c, saved
}

func TestCopyFromBeforeTheClusterGrewDoesNotServeAlone(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c, saved := growFromOne(t)
		first := c.Nodes[0]
		c.LosePower()
		putBack(t, first, saved)

		start := first.Begin()
		awaitLog(t, first, "Waiting for n1, n2", 1)
		c.Restart(c.Others(first)...)
		bt.Must(t, start.Wait())
		first.PublishConfirmed("orders", "restored")
		awaitInStep(t, first)
		c.Nodes[1].Stop()
		first.WantMessages("orders", "alone", "grown", "restored")
	})
}

func TestShardThatWasRestoredDropsAMemberThatHasLeftSince(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 5)
		c.Nodes[0].Declare("orders", bt.LedHere())
		c.Nodes[0].PublishConfirmed("orders", "order-17")
		awaitInStep(t, c.Nodes[0])
		var copies []string
		for _, n := range c.Nodes[:2] {
			n.Stop()
			copies = append(copies, copyOf(t, n.DataDir))
			n.Restart()
			n.WantSettled()
		}
		removed := c.Nodes[2]
		bt.Must(t, c.Nodes[0].Admin().RemoveNode(t.Context(), removed.Name, false))
		bt.Eventually(t, "the node has left", func() bool { return len(c.Nodes[0].Status().Nodes) == 4 })
		awaitInStep(t, c.Nodes[0])
		successor := c.Named(c.Nodes[0].Status().Shards[0].Members[2].Node)
		c.LosePower()
		for i, saved := range copies {
			putBack(t, c.Nodes[i], saved)
		}
		successor.Wipe()
		c.Restart(c.Others(removed)...)
		awaitInStep(t, c.Nodes[0])

		// With the removed node as a fourth voter, two would be no majority.
		c.Nodes[0].PublishConfirmed("orders", "order-18")
		awaitInStep(t, c.Nodes[0])
		c.Nodes[1].Kill()
		c.Nodes[0].WantMessages("orders", "order-17", "order-18")
	})
}

func TestSurvivorAmongEmptyNodesSaysThatItMustBeRecovered(t *testing.T) {
	const advice = "n1, n2 came back with empty data directories"
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		survivor, lost := c.Nodes[0], c.Nodes[1:]
		survivor.Declare("orders")
		survivor.PublishConfirmed("orders", "order-17")
		awaitInStep(t, survivor)
		var starts []*bt.Starting
		for _, n := range lost {
			n.Wipe()
		}
		bt.Eventually(t, "the survivor leads no more", func() bool { return survivor.Status().Topology.Leader == "" })
		for _, n := range lost {
			starts = append(starts, n.Begin())
		}
		bt.Eventually(t, "the status says why", func() bool { return strings.Contains(survivor.Status().Waiting, advice) })

		start := survivor.Begin()
		awaitLog(t, survivor, advice, 1)
		bt.Eventually(t, "the directory says why", func() bool {
			return strings.Contains(localapi.Waiting(survivor.DataDir), "warren cluster recover")
		})
		if start.Abort() == nil {
			t.Fatal("the survivor began to serve")
		}
		recoverNode(t, survivor)
		survivor.Restart()
		for _, start := range starts {
			bt.Must(t, start.Wait())
		}
		lost[0].WantMessages("orders", "order-17")
		if waiting := survivor.Status().Waiting; waiting != "" {
			t.Errorf("the status still says %q", waiting)
		}
	})
}
