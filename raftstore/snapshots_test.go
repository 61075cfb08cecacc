package raftstore_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore"
	"github.com/warrenmq/warren/raftstore/internal/block"
	"github.com/warrenmq/warren/test/crashdisk"
)

func openSnapshotsIn(t testing.TB, fsys disk.FS, dir string) *raftstore.Snapshots {
	t.Helper()
	store, err := raftstore.OpenSnapshots(fsys, dir)
	mustStore(t, err)
	return store
}

func savedState(index uint64) []byte { return bytes.Repeat(fmt.Append(nil, "state ", index), 200) }

func saveState(store *raftstore.Snapshots, index uint64) error {
	return store.Save(index, func(w io.Writer) error {
		_, err := w.Write(savedState(index))
		return err
	})
}

// loadedIndex checks the current snapshot's state and returns its index.
func loadedIndex(t testing.TB, store *raftstore.Snapshots) uint64 {
	t.Helper()
	index, reader, err := store.Load()
	mustStore(t, err)
	if reader != nil {
		state, err := io.ReadAll(reader)
		mustStore(t, errors.Join(err, reader.Close()))
		if !bytes.Equal(state, savedState(index)) {
			t.Fatalf("snapshot %d holds %q", index, state)
		}
	}
	return index
}

func TestRaftSnapshotComesBackWithItsMembers(t *testing.T) {
	dir := t.TempDir()
	members := raft.Configuration{Servers: []raft.Server{{ID: "a", Address: "1"}, {Suffrage: raft.Nonvoter, ID: "b", Address: "2"}}}
	sink, err := openSnapshotsIn(t, disk.OS{}, dir).Create(1, 40, 3, members, 7, nil)
	mustStore(t, err)
	_, err = sink.Write(savedState(40))
	mustStore(t, errors.Join(err, sink.Close(), sink.Close(), sink.Cancel()))

	store := openSnapshotsIn(t, disk.OS{}, dir)
	want := &raft.SnapshotMeta{
		Version: 1, ID: sink.ID(), Index: 40, Term: 3, Configuration: members, ConfigurationIndex: 7,
		Size: int64(len(savedState(40))),
	}
	if list, err := store.List(); err != nil || !reflect.DeepEqual(list, []*raft.SnapshotMeta{want}) {
		t.Fatalf("listed %+v (%v), want %+v", list, err, want)
	}
	_, reader, err := store.Open(sink.ID())
	mustStore(t, err)
	mustStore(t, saveState(store, 50))
	state, err := io.ReadAll(reader)
	if mustStore(t, errors.Join(err, reader.Close())); !bytes.Equal(state, savedState(40)) {
		t.Error("a snapshot changed under its reader")
	}
	if _, _, err := store.Open(sink.ID()); err == nil {
		t.Error("a replaced snapshot was opened")
	}
}

func TestOnlyTheNewestFinishedSnapshotIsKept(t *testing.T) {
	dir := t.TempDir()
	store := openSnapshotsIn(t, crashdisk.New(), dir)
	mustStore(t, errors.Join(saveState(store, 1), saveState(store, 3)))
	if saveState(store, 2) == nil || store.Save(4, func(io.Writer) error { return io.ErrClosedPipe }) == nil {
		t.Error("an older or an unfinished snapshot was accepted")
	}
	files, err := filepath.Glob(filepath.Join(dir, "*.snap"))
	if index := loadedIndex(t, store); err != nil || index != 3 || len(files) != 1 {
		t.Errorf("snapshot %d in %v (%v), want 3 in one file", index, files, err)
	}
}

func TestFaultAtAnyPointLeavesTheLastSavedSnapshotOrTheNext(t *testing.T) {
	for seed := range uint64(300) {
		dir, fsys, calls := t.TempDir(), crashdisk.New(), 1+int(seed/3%25)
		var seen atomic.Int64
		switch seed % 3 {
		case 0:
			fsys.LosePowerAfter(calls, seed)
		case 1:
			fsys.KillAfter(calls)
		default:
			fsys.Inject(func(op crashdisk.Op, _ string) error {
				if op != crashdisk.OpRemove && seen.Add(1) == int64(calls) {
					return syscall.EIO
				}
				return nil
			})
		}
		saved := uint64(0)
		if store, err := raftstore.OpenSnapshots(fsys, dir); err == nil {
			for saveState(store, saved+1) == nil {
				saved++
			}
		}
		fsys = fsys.Kill()
		found := loadedIndex(t, openSnapshotsIn(t, fsys, dir))
		mustStore(t, fsys.LosePower(seed))
		if again := loadedIndex(t, openSnapshotsIn(t, crashdisk.New(), dir)); found != again || found-saved > 1 {
			t.Fatalf("seed %d: saved %d, found %d and then %d", seed, saved, found, again)
		}
	}
}

func TestDamagedMissingOrNewerSnapshotFileIsRefusedByName(t *testing.T) {
	dir := t.TempDir()
	store := openSnapshotsIn(t, crashdisk.New(), dir)
	mustStore(t, errors.Join(saveState(store, 1), saveState(store, 2)))
	for _, name := range []string{"000000000002.snap", block.ManifestName} {
		path := filepath.Join(dir, name)
		whole, err := os.ReadFile(path)
		mustStore(t, err)
		refusal := func() error {
			_, err := raftstore.OpenSnapshots(crashdisk.New(), dir)
			if err == nil || !strings.Contains(err.Error(), path) {
				t.Fatalf("got %v, want a refusal that names %s", err, path)
			}
			return err
		}
		for at := 0; at < len(whole); at += 61 {
			flipped := slices.Clone(whole)
			flipped[at] ^= 4
			for _, data := range [][]byte{flipped, whole[:at]} {
				mustStore(t, os.WriteFile(path, data, 0o600))
				if err := refusal(); !errors.Is(err, disk.ErrCorrupt) {
					t.Fatal(err)
				}
				if _, _, err := store.Load(); name != block.ManifestName && !errors.Is(err, disk.ErrCorrupt) {
					t.Fatalf("an open store answered damage at byte %d with %v", at, err)
				}
			}
		}
		newer := slices.Clone(whole)
		newer[8]++
		binary.LittleEndian.PutUint32(newer[508:], block.Checksum(0, newer[:508]))
		mustStore(t, os.WriteFile(path, newer, 0o600))
		if _, isNewer := errors.AsType[*codec.NewerError](refusal()); !isNewer {
			t.Errorf("a newer %s was not refused as newer", name)
		}
		mustStore(t, os.Remove(path))
		if err := refusal(); !errors.Is(err, disk.ErrCorrupt) {
			t.Fatal(err)
		}
		mustStore(t, os.WriteFile(path, whole, 0o600))
	}
	if index := loadedIndex(t, openSnapshotsIn(t, crashdisk.New(), dir)); index != 2 {
		t.Errorf("the repaired store holds snapshot %d", index)
	}
}

// FuzzSnapshotFile gives arbitrary contents valid checksums, to reach the code behind them.
func FuzzSnapshotFile(f *testing.F) {
	f.Add(uint64(4), []byte("\x01\x01\x01\x00state"))
	f.Add(uint64(8), []byte("\x01\x01\x01\xff\xff\xff\xff\x0f"))
	f.Add(^uint64(0), []byte{})
	dir := f.TempDir()
	f.Fuzz(func(t *testing.T, described uint64, body []byte) {
		file := append(block.Format{Magic: "WRNSNAPS", Version: 1}.Encode(1, 9, described), body...)
		manifest := block.Format{Magic: "WRNSNPMF", Version: 1}.Encode(1, uint64(len(file)), uint64(block.Checksum(0, file)))
		mustStore(t, os.WriteFile(filepath.Join(dir, "000000000001.snap"), file, 0o600))
		mustStore(t, os.WriteFile(filepath.Join(dir, block.ManifestName), manifest, 0o600))
		store, err := raftstore.OpenSnapshots(crashdisk.New(), dir)
		if errors.Is(err, disk.ErrCorrupt) {
			return
		}
		mustStore(t, err)
		_, reader, err := store.Load()
		mustStore(t, err)
		state, err := io.ReadAll(reader)
		if mustStore(t, errors.Join(err, reader.Close())); !bytes.Equal(state, body[described:]) {
			t.Fatalf("loaded %q from %q", state, body)
		}
	})
}
