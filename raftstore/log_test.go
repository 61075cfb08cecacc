package raftstore_test

import (
	"errors"
	"fmt"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore"
	"github.com/warrenmq/warren/test/crashdisk"
)

func mustStore(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func openLogIn(t testing.TB, fsys disk.FS, dir string) *raftstore.Log {
	t.Helper()
	log, err := raftstore.OpenLog(fsys, dir)
	mustStore(t, err)
	t.Cleanup(func() { _ = log.Close() }) // Its disk may have lost power.
	return log
}

func TestStoredRaftEntriesSurvivePowerLoss(t *testing.T) {
	for seed := range uint64(8) {
		dir, fsys := t.TempDir(), crashdisk.New()
		log := openLogIn(t, fsys, dir)
		kept := []*raft.Log{
			{Index: 2, Term: 1, Type: raft.LogConfiguration, Data: []byte("members")},
			{Index: 3, Term: 2, Type: raft.LogNoop},
			{Index: 4, Term: 3, Data: []byte("replacement"), Extensions: []byte("extension")},
		}
		mustStore(t, log.StoreLogs([]*raft.Log{{Index: 1, Term: 1}, kept[0], kept[1], {Index: 4, Term: 2}, {Index: 5, Term: 2}}))
		mustStore(t, log.DeleteRange(4, 5))
		mustStore(t, log.DeleteRange(1, 1))
		mustStore(t, log.StoreLog(kept[2]))
		mustStore(t, fsys.LosePower(seed))

		log = openLogIn(t, crashdisk.New(), dir)
		var got raft.Log
		for _, want := range kept {
			if err := log.GetLog(want.Index, &got); err != nil || !reflect.DeepEqual(&got, want) {
				t.Fatalf("seed %d: got %+v (%v), want %+v", seed, got, err, want)
			}
		}
		for _, gone := range []uint64{1, 5} {
			if err := log.GetLog(gone, &got); !errors.Is(err, raft.ErrLogNotFound) {
				t.Fatalf("seed %d: entry %d: %v", seed, gone, err)
			}
		}
	}
}

func TestLogWithoutRaftReplaysWhatFollowsACheckpoint(t *testing.T) {
	dir, fsys := t.TempDir(), crashdisk.New()
	log := openLogIn(t, fsys, dir)
	var reused []byte
	for index := uint64(1); index <= 4; index++ {
		reused = fmt.Append(reused[:0], "entry ", index)
		mustStore(t, log.Append(index, reused))
	}
	_, err := log.Sync()
	mustStore(t, err)
	mustStore(t, log.CutThrough(1))
	mustStore(t, fsys.LosePower(1))

	log = openLogIn(t, crashdisk.New(), dir)
	var replayed []string
	visit := func(_ uint64, data []byte) error {
		replayed = append(replayed, string(data))
		return nil
	}
	mustStore(t, log.Replay(3, visit))
	if !slices.Equal(replayed, []string{"entry 3", "entry 4"}) {
		t.Errorf("replayed %q", replayed)
	}
	if err := log.Replay(1, visit); !errors.Is(err, disk.ErrCorrupt) {
		t.Errorf("replay from an entry that was cut: %v", err)
	}
}

func BenchmarkStoreLogs(b *testing.B) {
	for _, shape := range []struct{ entries, bytes int }{{1, 100}, {1, 256 << 10}, {4, 256 << 10}} {
		b.Run(fmt.Sprintf("%dx%d", shape.entries, shape.bytes), func(b *testing.B) {
			log, data := openLogIn(b, disk.OS{}, b.TempDir()), make([]byte, shape.bytes)
			batch, index := make([]*raft.Log, shape.entries), uint64(0)
			b.SetBytes(int64(shape.entries * shape.bytes))
			for b.Loop() {
				for i := range batch {
					index++
					batch[i] = &raft.Log{Index: index, Term: 1, Data: data}
				}
				mustStore(b, log.StoreLogs(batch))
				if log.BytesAfter(0) > 64<<20 {
					mustStore(b, log.CutThrough(index-1))
				}
			}
		})
	}
}

func BenchmarkFirstStartOfALog(b *testing.B) {
	root, count := b.TempDir(), 0
	for b.Loop() {
		count++
		log := openLogIn(b, disk.OS{}, filepath.Join(root, fmt.Sprint(count)))
		mustStore(b, errors.Join(log.StoreLog(&raft.Log{Index: 1, Term: 1}), log.Close()))
	}
}
