package storage_test

import (
	"bytes"
	"errors"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/crashdisk"
)

const newerVersion = 99

func contents(t *testing.T, b *brokertest.Node, dirs ...string) map[string]string {
	all := map[string]string{}
	for _, dir := range dirs {
		for path := range files(t, filepath.Join(b.DataDir, dir)) {
			data, err := os.ReadFile(path)
			brokertest.Must(t, err)
			all[path] = string(data)
		}
	}
	return all
}

// flipBit changes the first file under dir that holds text, and returns its path.
func flipBit(t *testing.T, b *brokertest.Node, dir, text string) string {
	all := contents(t, b, dir)
	for _, path := range slices.Sorted(maps.Keys(all)) {
		data := []byte(all[path])
		if at := bytes.Index(data, []byte(text)); at >= 0 {
			data[at] ^= 1
			brokertest.Must(t, os.WriteFile(path, data, 0o600))
			return path
		}
	}
	t.Fatalf("no file in %s holds %q", dir, text)
	return ""
}

func wantMention(t *testing.T, err error, words ...string) {
	t.Helper()
	for _, word := range words {
		if err == nil || !strings.Contains(err.Error(), word) {
			t.Fatalf("got %v, want an error that mentions %q", err, word)
		}
	}
}

// wantRefusal wants two starts to fail with these words, and to leave each file as it was.
func (k kind) wantRefusal(t *testing.T, b *brokertest.Node, words ...string) {
	t.Helper()
	before := contents(t, b, k.log, k.snapshots, k.lanes)
	for range 2 {
		b.Disk = crashdisk.New()
		wantMention(t, b.TryStart(), words...)
	}
	after := contents(t, b, k.log, k.snapshots, k.lanes)
	for path, data := range before {
		if after[path] != data {
			t.Errorf("the refused start changed %s", path)
		}
	}
}

// withBacklog returns a stopped node that has checkpointed its messages.
func (k kind) withBacklog(t *testing.T) (*brokertest.Node, []string) {
	b, bodies := k.start(t, smallStorage), orders(1000, 4<<10)
	b.PublishConfirmed("orders", bodies...)
	brokertest.Eventually(t, "there is a checkpoint", func() bool {
		return slices.ContainsFunc(slices.Collect(maps.Keys(files(t, filepath.Join(b.DataDir, k.snapshots)))), func(path string) bool {
			data, _ := os.ReadFile(path) // It may have been replaced.
			return !strings.HasSuffix(path, ".tmp") && bytes.Contains(data, []byte("orders"))
		})
	})
	b.Stop()
	return b, bodies
}

func TestDamageInsideTheLogIsNotMistakenForItsEnd(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind) {
		b := k.start(t)
		for _, body := range orders(5, 100) {
			b.PublishConfirmed("orders", body)
		}
		b.Kill()
		k.wantRefusal(t, b, flipBit(t, b, k.log, "order-00002"), "damaged")
	})
}

func TestDamagedSnapshotIsRefused(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind) {
		b, _ := k.withBacklog(t)
		k.wantRefusal(t, b, flipBit(t, b, k.snapshots, "orders"), "damaged")
	})
}

func TestMissingFilesAreNotMistakenForAnEmptyQueue(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind) {
		for _, dir := range []string{k.log, k.snapshots, k.lanes} {
			t.Run(dir, func(t *testing.T) {
				b, _ := k.withBacklog(t)
				brokertest.Must(t, os.RemoveAll(filepath.Join(b.DataDir, dir)))
				k.wantRefusal(t, b, filepath.Dir(filepath.Join(b.DataDir, dir)), "damaged")
			})
		}
	})
}

func TestSnapshotOfANewerReleaseIsRefused(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind) {
		b, _ := k.withBacklog(t)
		store, err := raftstore.OpenSnapshots(disk.OS{}, filepath.Join(b.DataDir, k.snapshots))
		brokertest.Must(t, err)
		saved, err := store.List()
		brokertest.Must(t, err)
		m := saved[0]
		sink, err := store.Create(m.Version, m.Index, m.Term, m.Configuration, m.ConfigurationIndex, nil)
		brokertest.Must(t, err)
		_, err = sink.Write([]byte{newerVersion})
		brokertest.Must(t, errors.Join(err, sink.Close()))

		k.wantRefusal(t, b, b.DataDir, "upgrade")
	})
}

func TestLogEntryOfANewerReleaseStopsTheNode(t *testing.T) {
	forEachKind(t, func(t *testing.T, k kind) {
		b := k.start(t)
		b.PublishConfirmed("orders", "order-17")
		b.Stop()
		log, err := raftstore.OpenLog(disk.OS{}, filepath.Join(b.DataDir, k.log))
		brokertest.Must(t, err)
		last, err := log.LastIndex()
		brokertest.Must(t, err)
		var entry raft.Log
		brokertest.Must(t, log.GetLog(last, &entry))
		entry.Index, entry.Type, entry.Data = last+1, raft.LogCommand, []byte{newerVersion, 0}
		brokertest.Must(t, errors.Join(log.StoreLog(&entry), log.Close()))

		// A Raft group applies its log only once it has a leader.
		b.Disk = crashdisk.New()
		if err = b.TryStart(); err == nil {
			err = brokertest.Receive(t, b.Broker.Failed())
		}
		wantMention(t, err, b.DataDir, "upgrade")
	})
}
