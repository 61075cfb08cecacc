package recovery_test

import (
	"errors"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/offline"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

func recoverNode(t *testing.T, n *bt.Node) (gaps string) {
	t.Helper()
	withDirectory(t, n, func(dir *offline.Directory) {
		gaps = strings.Join(dir.Gaps(), "\n")
		bt.Must(t, dir.Recover())
	})
	return gaps
}

func TestSurvivorOfThreeGoesOnAloneAndGrowsAgain(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		survivor, returning := c.Nodes[0], c.Nodes[1]
		returning.Declare("orders", bt.LedHere())
		returning.Declare("theirs", bt.Classic())
		survivor.Declare("ours", bt.Classic())
		for _, queue := range []string{"orders", "theirs", "ours"} {
			returning.PublishConfirmed(queue, "first", "second")
		}
		awaitInStep(t, survivor)
		if _, err := offline.Open(crashdisk.New(), survivor.DataDir); !errors.Is(err, disk.ErrLocked) {
			t.Fatalf("opening a running node's directory gave %v", err)
		}
		survivor.Stop()
		returning.Get("orders")
		returning.Kill()
		c.Nodes[2].Wipe()

		before := checksums(t, survivor.DataDir)
		withDirectory(t, survivor, func(dir *offline.Directory) {
			wantText(t, dir.Contents(), "shard-1: 2 messages", "classic queues: 2 messages")
			wantText(t, strings.Join(dir.Gaps(), "\n"), "behind n1, n2", "classic queues of n1 are only on that node. These come back empty:\n    queue 'theirs'")
		})
		if !maps.Equal(before, checksums(t, survivor.DataDir)) {
			t.Fatal("looking at the directory changed it")
		}
		recoverNode(t, survivor)
		oldMember := returning.Begin()
		survivor.Restart()
		awaitLog(t, returning, "To join it, stop this node and empty its data directory", 1)
		if oldMember.Abort() == nil || len(survivor.Status().Nodes) != 1 {
			t.Fatal("an old member has rejoined with its data")
		}
		if d := survivor.Get("orders"); string(d.Body) != "first" || !d.Redelivered {
			t.Errorf("got %q with redelivered %v, which the lost nodes had delivered", d.Body, d.Redelivered)
		}
		survivor.WantMessages("ours", "first", "second")
		survivor.PublishConfirmed("theirs", "third")
		survivor.WantMessages("theirs", "third")

		returning.Wipe()
		newcomer := c.NewNode()
		bt.Must(t, survivor.Admin().AddNode(t.Context(), newcomer.Name, newcomer.PeerAddress()))
		c.Restart(returning, newcomer)
		if members := survivor.WantSettled().Shards[0].Members; len(members) != 3 {
			t.Fatalf("the shard has the members %+v", members)
		}
		survivor.Stop()
		newcomer.WantMessages("orders", "second")
	})
}

func TestSurvivorOfFiveAtTheFirstLevelGetsTheQueuesThatItLacksBackEmpty(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 5, bt.With(func(s *settings.Settings) { s.Cluster.NewestLevel = feature.First }))
		survivor := c.Nodes[0]
		survivor.Declare("kept", bt.LedHere())
		survivor.Declare("damaged", bt.LedHere(), bt.Members(5))
		c.Nodes[3].Declare("single", bt.LedHere(), bt.Members(1))
		c.Nodes[2].Declare("elsewhere", bt.LedHere(), bt.Members(1))
		emptied := []string{"damaged", "single", "elsewhere"}
		for _, queue := range append(emptied, "kept") {
			survivor.PublishConfirmed(queue, "old")
		}
		awaitInStep(t, survivor)
		c.LosePower()
		bt.Must(t, os.WriteFile(filepath.Join(survivor.DataDir, "raft", "shard-2", "log", "manifest"), []byte("garbage"), 0o600))

		wantText(t, recoverNode(t, survivor), "shard-2/log/manifest is damaged", "'damaged'", "no replica of shard-3", "'single'", "'elsewhere'")
		survivor.Options = nil
		survivor.Restart()
		survivor.WantMessages("kept", "old")
		for _, queue := range emptied {
			survivor.PublishConfirmed(queue, "new")
			survivor.WantMessages(queue, "new")
		}
	})
}

func TestRecoveryKeepsTheLogsTailThroughACrash(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		c.Nodes[0].Declare("orders", bt.LedHere())
		c.Nodes[1].Declare("single", bt.LedHere(), bt.Members(1))
		c.Nodes[0].PublishConfirmed("orders", "order-17")
		awaitInStep(t, c.Nodes[0])
		c.LosePower()

		// No start of this follower could tell that its last entries were committed.
		n := bt.New(t)
		for step, crashed := 1, true; crashed; step += 7 {
			putBack(t, n, c.Nodes[2].DataDir)
			recoverNode(t, n)
			n.Disk.LosePowerAfter(step, uint64(step))
			crashed = n.TryStart() != nil
			n.LosePower()
			if step%2 == 0 {
				recoverNode(t, n)
			}
			n.Restart()
			n.WantMessages("orders", "order-17")
			n.PublishConfirmed("single", "new")
		}
	})
}

func TestNewQueueDoesNotInheritFromOneThatOnlyTheShardKnew(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		n := bt.Start(t)
		n.Declare("orders")
		n.Stop()
		topology := filepath.Join(n.DataDir, "raft", "topology")
		saved := copyOf(t, topology)
		n.Restart()
		n.Declare("secrets")
		n.PublishConfirmed("secrets", "secret")
		n.Stop()
		bt.Must(t, errors.Join(os.RemoveAll(topology), os.Rename(saved, topology)))

		recoverNode(t, n)
		n.Restart()
		n.Declare("public")
		n.PublishConfirmed("public", "news")
		n.WantMessages("public", "news")
	})
}
