package recovery_test

import (
	"bytes"
	"fmt"
	"maps"
	"os"
	"path/filepath"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/offline"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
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
	bubble.Run(t, func(t *testing.T) {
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
	})
}

const damagedQueueLength = 200

// backUpDamaged restores a queue from a directory in which the first of its messages is damaged.
func backUpDamaged(t *testing.T, kind bt.Arg) (target *bt.Node, kept []string) {
	n := bt.Start(t, bt.With(func(s *settings.Settings) { s.Storage.CheckpointBytes = 64 << 10 }))
	n.Declare("orders", kind)
	orders := bt.Numbered(strings.Repeat("x", 4000), damagedQueueLength)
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
	var damaged int
	_, err := fmt.Sscanf(warnings, "Up to %d messages", &damaged)
	if err != nil || damaged == 0 || damaged > 20 {
		t.Fatalf("%d of %d messages were left out: %v", damaged, len(orders), err)
	}
	return target, orders[damaged:]
}

func TestBackupOfAStoppedNodeLeavesOutOnlyWhatIsDamaged(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		target, kept := backUpDamaged(t, bt.Members(1))
		target.WantMessages("orders", kept...)
	})
}

func TestBackupOfAStoppedNodeKeepsAStreamsOffsetsAroundDamage(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		target, kept := backUpDamaged(t, bt.Stream())
		ch := target.Channel()
		bt.Must(t, ch.Qos(len(kept), 0, false))
		deliveries, err := ch.Consume("orders", "", false, false, false, false, amqp.Table{"x-stream-offset": "first"})
		bt.Must(t, err)
		for i, body := range kept {
			offset := int64(damagedQueueLength - len(kept) + i)
			if d := bt.Receive(t, deliveries); string(d.Body) != body || d.Headers["x-stream-offset"] != offset {
				t.Fatalf("the message at offset %v is not the one that was at %d", d.Headers["x-stream-offset"], offset)
			}
		}
	})
}
