package recovery_test

import (
	"bytes"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/offline"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
)

// backUpAndRestore returns a new broker with what a stopped node's directory held.
func backUpAndRestore(t *testing.T, n *bt.Node) (target *bt.Node, warnings string) {
	t.Helper()
	var file bytes.Buffer
	before := checksums(t, n.DataDir)
	withDirectory(t, n, func(dir *offline.Directory) {
		damage, err := dir.Backup(t.Context(), &file, n.Clock.Now())
		bt.Must(t, err)
		warnings = strings.Join(append(dir.Gaps(), damage...), "\n")
	})
	if !maps.Equal(before, checksums(t, n.DataDir)) {
		t.Error("the backup changed the directory")
	}
	target = bt.Start(t)
	_, err := target.Admin().Restore(t.Context(), &file)
	bt.Must(t, err)
	return target, warnings
}

func TestStoppedMemberIsBackedUpWithoutAMajority(t *testing.T) {
	t.Parallel()
	c := bt.StartCluster(t, 3)
	n := c.Nodes[0]
	c.Nodes[1].Declare("orders", bt.LedHere())
	c.Nodes[1].Declare("theirs", bt.Classic())
	n.Declare("ours", bt.Classic())
	for _, queue := range []string{"orders", "theirs", "ours"} {
		n.PublishConfirmed(queue, "first", "second")
	}
	awaitInStep(t, n)
	c.LosePower()

	target, warnings := backUpAndRestore(t, n)
	wantText(t, warnings, "newest confirmed messages", "'theirs'")
	if !target.WantMessages("orders", "first", "second")[0].Redelivered {
		t.Error("a message that the other members may have delivered is not flagged")
	}
	target.WantMessages("ours", "first", "second")
	target.WantEmpty("theirs")
}

func TestBackupOfAStoppedNodeLeavesOutOnlyWhatIsDamaged(t *testing.T) {
	t.Parallel()
	n := bt.Start(t, bt.With(func(s *settings.Settings) { s.Storage.CheckpointBytes = 64 << 10 }))
	n.Declare("orders")
	orders := bt.Numbered(strings.Repeat("x", 4000), 200)
	n.PublishConfirmed("orders", orders...)
	lanes, marker := filepath.Join(n.DataDir, "queues", "lanes-1"), []byte(orders[0])
	bt.Eventually(t, "a checkpoint has been taken", func() bool {
		snapshots, _ := filepath.Glob(filepath.Join(n.DataDir, "raft", "shard-1", "snapshots", "*.snap")) // The pattern is well formed.
		return len(snapshots) > 0
	})
	n.Stop()
	eachFile(t, lanes, func(name string, content []byte) {
		if at := bytes.Index(content, marker); at >= 0 {
			content[at] ^= 1
			bt.Must(t, os.WriteFile(filepath.Join(lanes, name), content, 0o600))
		}
	})

	target, warnings := backUpAndRestore(t, n)
	wantText(t, warnings, "messages of queue 'orders' in vhost '/' are damaged")
	kept := target.Depth("orders")
	if kept < len(orders)-20 || kept == len(orders) {
		t.Fatalf("%d of %d messages were kept", kept, len(orders))
	}
	target.WantMessages("orders", orders[len(orders)-kept:]...)
}
