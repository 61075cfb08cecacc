package storage_test

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestConsumersGoOnWhenSomethingElseFillsTheDisk(t *testing.T) {
	t.Parallel()
	n := brokertest.Start(t)
	n.Declare("quorum")
	n.Declare("classic", brokertest.Classic())
	n.PublishConfirmed("quorum", "a", "b")
	n.PublishConfirmed("classic", "c", "d")
	hasBallast := func() bool {
		info, err := os.Stat(filepath.Join(n.DataDir, "ballast"))
		return err == nil && info.Size() > 0
	}
	n.Disk.SetFreeSpace(100 << 20)
	brokertest.Eventually(t, "the alarm sets space aside", hasBallast)

	// After a restart every log needs a new segment.
	n.Stop()
	n.Disk.SetFreeSpace(0)
	brokertest.Must(t, n.TryStart())
	n.WantMessages("quorum", "a", "b")
	n.WantMessages("classic", "c", "d")

	n.Disk.SetFreeSpace(10 << 30)
	brokertest.Eventually(t, "the space is given back", func() bool { return !hasBallast() })
	n.PublishConfirmed("classic", "e")
}

func wantLogged(t *testing.T, n *brokertest.Node, text string) {
	t.Helper()
	brokertest.Eventually(t, "the log says "+text, func() bool { return strings.Contains(n.Log(), text) })
}

func TestMessagesThatNoLongerFitInMemoryWaitForRoomOnTheDisk(t *testing.T) {
	for name, kind := range map[string]brokertest.Arg{"quorum": brokertest.Members(1), "classic": brokertest.Classic()} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				n := brokertest.Start(t, func(s *settings.Settings) { s.Storage.MemoryBytes = 64 << 10 })
				n.Declare("orders", kind)
				n.Disk.Inject(func(op crashdisk.Op, path string) error {
					if op == crashdisk.OpWrite && filepath.Ext(path) == ".lane" {
						return syscall.ENOSPC
					}
					return nil
				})
				large := strings.Repeat("x", 1<<20)
				n.PublishConfirmed("orders", large)
				wantLogged(t, n, "waits until there is room")

				n.Disk.Inject(nil)
				n.PublishConfirmed("orders", "next")
				n.WantMessages("orders", large, "next")
			})
		})
	}
}

func TestNodeStartsOnceItsFullDiskHasRoom(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		// Each amount ends the first start at another of the files that it makes.
		for _, room := range []int64{0, 600, 1200, 2000, 5000} {
			n := brokertest.New(t)
			n.Disk.SetFreeSpace(room)
			start := n.Begin()
			wantLogged(t, n, "disk is full")
			n.Disk.SetFreeSpace(10 << 30)
			brokertest.Must(t, start.Wait())
			n.Declare("orders")
			n.PublishConfirmed("orders", "order-17")
			n.Stop()
		}
	})
}

func TestNodeWhoseDiskIsFullJoinsANewShardOnceItHasRoom(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3, func(s *settings.Settings) { s.DiskFreeLimit = settings.Threshold{} })
		first, full := c.Nodes[0], c.Nodes[2]
		full.Disk.SetFreeSpace(0) // The topology's log still takes entries, as it writes in place.
		first.Declare("orders", brokertest.LedHere())
		first.PublishConfirmed("orders", "order-17")
		wantLogged(t, full, "waits until there is room")

		full.Disk.SetFreeSpace(10 << 30)
		first.WantSettled()
		first.Stop()
		full.WantMessages("orders", "order-17")
	})
}

// On a file system that copies on write, even a write in place needs room.
func TestStartThatWaitsForRoomCanBeAbortedAndRepeated(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		n := brokertest.Start(t)
		n.Declare("orders")
		n.PublishConfirmed("orders", "order-17")
		n.Stop()
		n.Disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpGuard || op == crashdisk.OpWrite {
				return syscall.ENOSPC
			}
			return nil
		})
		start := n.Begin()
		wantLogged(t, n, "disk is full")
		if err := start.Abort(); !errors.Is(err, context.Canceled) {
			t.Fatalf("the start ended with %v", err)
		}
		start = n.Begin()
		synctest.Wait()
		n.Disk.Inject(nil)
		brokertest.Must(t, start.Wait())
		n.WantMessages("orders", "order-17")
	})
}

func TestDiskAlarmHoldsOnlyDeadLettersThatWouldMultiply(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		n := brokertest.Start(t)
		n.Declare("retry")
		n.Declare("single", brokertest.TTL(time.Minute), brokertest.DeadLetterTo("retry"))
		n.Declare("many", brokertest.TTL(time.Minute), brokertest.Argument("x-dead-letter-exchange", "amq.fanout"))
		for _, target := range []string{"audit", "archive"} {
			n.Declare(target)
			brokertest.Must(t, n.Channel().QueueBind(target, "", "amq.fanout", false, nil))
		}
		n.PublishConfirmed("single", "one")
		n.PublishConfirmed("many", "two")
		n.Disk.SetFreeSpace(100 << 20)
		wantLogged(t, n, "Disk alarm")

		n.Clock.Advance(time.Hour)
		n.WantMessages("retry", "one")
		time.Sleep(10 * time.Second) // The bubble's time, which takes none.
		n.WantEmpty("audit")
		n.Disk.SetFreeSpace(10 << 30)
		n.WantMessages("audit", "two")
		n.WantMessages("archive", "two")
	})
}
