package storage_test

import (
	"path/filepath"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func earlySpills(s *settings.Settings) {
	s.Storage.MemoryBytes, s.Storage.CheckpointBytes = 256<<10, 1<<20
}

// storedBytes adds up a node's message files that have a suffix.
func storedBytes(t *testing.T, b *bt.Node, suffix string) (total int) {
	for path, content := range contents(t, b, "queues") {
		if filepath.Ext(path) == suffix {
			total += len(content)
		}
	}
	return total
}

func TestBacklogIsWrittenOnceAndSurvivesPowerLoss(t *testing.T) {
	for name, kind := range map[string]bt.Arg{"quorum": bt.Members(1), "classic": bt.Classic()} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				b, bodies := bt.Start(t, earlySpills), orders(120, 40<<10)
				b.Declare("orders", kind)
				for _, body := range bodies {
					b.PublishConfirmed("orders", body)
				}
				b.LosePower()
				if copied := storedBytes(t, b, ".lane"); copied > 120*40<<10/3 {
					t.Errorf("%d bytes were written a second time", copied)
				}
				b.Restart()
				b.Declare("later", kind)
				b.PublishConfirmed("later", orders(40, 40<<10)...) // The log goes on, and must not reuse those segments.
				b.WantMessages("orders", bodies...)
				drain(t, b, "later")
				time.Sleep(10 * time.Second) // Simulated.
				if left := storedBytes(t, b, ".adopted"); left > 0 {
					t.Errorf("%d bytes of segments are kept for empty queues", left)
				}
			})
		})
	}
}

func TestDeletedQueueGivesBackItsShareOfAdoptedSegments(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		const count, size = 80, 40 << 10
		b, bodies := bt.Start(t, earlySpills), orders(count, size)
		b.Declare("orders", bt.Classic())
		b.Declare("unwanted", bt.Classic())
		for i, body := range bodies {
			// The second queue begins once adoption has, and so has no file to itself.
			if b.PublishConfirmed("orders", body); i >= count/4 {
				b.PublishConfirmed("unwanted", body)
			}
		}
		time.Sleep(10 * time.Second) // Simulated.
		if adopted := storedBytes(t, b, ".adopted"); adopted < count*size {
			t.Fatalf("only %d bytes were adopted", adopted)
		}
		b.Stop()
		b.Restart()
		_, err := b.Channel().QueueDelete("unwanted", false, false, false)
		bt.Must(t, err)
		time.Sleep(time.Minute) // Simulated. Nothing else happens, as during a disk alarm.
		if left := storedBytes(t, b, ".adopted") + storedBytes(t, b, ".lane"); left > count*size*3/2 {
			t.Errorf("%d bytes are kept for %d of messages", left, count*size)
		}
		b.WantMessages("orders", bodies...)
	})
}

func TestNoSegmentIsAdoptedWhileTheFirstReleaseMayComeBack(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3, earlySpills, func(s *settings.Settings) { s.Cluster.NewestLevel = feature.First })
		b := c.Nodes[0]
		b.Declare("orders", bt.LedHere())
		b.PublishConfirmed("orders", orders(40, 40<<10)...)
		b.Stop()
		if adopted, copied := storedBytes(t, b, ".adopted"), storedBytes(t, b, ".lane"); adopted > 0 || copied < 1<<20 {
			t.Errorf("%d bytes were adopted and %d copied", adopted, copied)
		}
	})
}
