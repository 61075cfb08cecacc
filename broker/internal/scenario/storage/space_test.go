// Package storage_test checks what a node does with its message files: how it gives
// space back, and what a full disk or a damaged file leads to.
package storage_test

import (
	"fmt"
	"io/fs"
	"path/filepath"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestMain(m *testing.M) { brokertest.RunWaitingTests(m) }

// kind is a queue type, and where a lone node keeps its files.
type kind struct{ name, log, snapshots, lanes string }

func forEachKind(t *testing.T, test func(*testing.T, kind)) {
	t.Parallel()
	for _, k := range []kind{
		{"quorum", "raft/shard-1/log", "raft/shard-1/snapshots", "queues/lanes-1"},
		{"classic", "queues/classic/log", "queues/classic/snapshots", "queues/classic/lanes"},
	} {
		t.Run(k.name, func(t *testing.T) {
			t.Parallel()
			test(t, k)
		})
	}
}

func (k kind) start(t *testing.T, options ...brokertest.Option) *brokertest.Node {
	b := brokertest.Start(t, options...)
	b.Declare("orders", brokertest.Argument("x-queue-type", k.name))
	return b
}

func smallStorage(s *settings.Settings) {
	s.Storage = settings.Storage{CheckpointBytes: 1 << 20, MemoryBytes: 256 << 10}
}

func orders(count, size int) []string {
	bodies := make([]string, count)
	for i := range bodies {
		bodies[i] = fmt.Sprintf("order-%05d", i) + strings.Repeat(".", size)
	}
	return bodies
}

// files returns the sizes of the files under dir, in which a node may be at work.
func files(t *testing.T, dir string) map[string]int64 {
	sizes := map[string]int64{}
	brokertest.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			var info fs.FileInfo
			if info, err = entry.Info(); err == nil {
				sizes[path] = info.Size()
			}
		}
		if disk.IsMissing(err) {
			return nil
		}
		return err
	}))
	return sizes
}

func diskUse(t *testing.T, dir string) (total int64) {
	for _, size := range files(t, dir) {
		total += size
	}
	return total
}

func TestAckedMessagesGiveTheirDiskBackDespiteOneThatIsHeld(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind) {
		// A Raft log keeps its newest entry, and with it one segment, beside its manifest.
		const backlog, keptLog = 32 << 20, 16<<20 + 4096
		b := k.start(t, smallStorage)
		bodies := orders(backlog>>14, 1<<14)
		b.PublishConfirmed("orders", bodies...)
		if used := diskUse(t, b.DataDir); used < backlog {
			t.Fatalf("%d bytes of messages take only %d on disk", backlog, used)
		}

		_, _, err := b.Channel().Get("orders", false)
		brokertest.Must(t, err)
		b.WantMessages("orders", bodies[1:]...)
		defer func() {
			if t.Failed() {
				t.Logf("the files are %v", files(t, b.DataDir))
			}
		}()
		brokertest.Eventually(t, "the space is given back", func() bool {
			log := diskUse(t, filepath.Join(b.DataDir, k.log))
			return log <= keptLog && diskUse(t, b.DataDir)-log < backlog/16
		})

		b.LosePower()
		b.Restart()
		if held := b.WantMessages("orders", bodies[0])[0]; !held.Redelivered {
			t.Error("the held message came back without the redelivered flag")
		}
	})
}

func TestFullDiskLosesNothingAndRecoversWhenThereIsRoom(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind) {
		b := k.start(t, smallStorage)
		bodies := orders(600, 4<<10)
		b.PublishConfirmed("orders", bodies[:300]...)
		ch := b.Channel()
		brokertest.Must(t, ch.Confirm(false))

		// FreeSpace goes on reporting room, so no alarm holds the publisher back.
		var refusals atomic.Int64
		b.Disk.Inject(func(op crashdisk.Op, path string) error {
			if op != crashdisk.OpWrite && op != crashdisk.OpCreate && op != crashdisk.OpPreallocate {
				return nil
			}
			refusals.Add(1)
			return &fs.PathError{Op: "write", Path: path, Err: syscall.ENOSPC}
		})
		var confirms []*amqp.DeferredConfirmation
		for _, body := range bodies[300:] {
			confirm, err := ch.PublishWithDeferredConfirm("", "orders", false, false, amqp.Publishing{DeliveryMode: amqp.Persistent, Body: []byte(body)})
			brokertest.Must(t, err)
			confirms = append(confirms, confirm)
		}
		brokertest.Eventually(t, "the node has tried again and again", func() bool { return refusals.Load() >= 8 })
		if confirms[0].Acked() {
			t.Fatal("a message that could not be written was confirmed")
		}

		b.Disk.Inject(nil)
		last := confirms[len(confirms)-1]
		brokertest.Eventually(t, "the publishes are confirmed", last.Acked)
		b.LosePower()
		b.Restart()
		b.WantMessages("orders", bodies...)
	})
}
