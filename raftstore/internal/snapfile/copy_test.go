package snapfile_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/snapfile"
	"github.com/warrenmq/warren/test/crashdisk"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// state has three pieces, the last of them short.
func state(seed byte) []byte {
	b := make([]byte, 2*snapfile.PieceBytes+100)
	_, _ = rand.NewChaCha8([32]byte{seed}).Read(b) // It never fails.
	return b
}

func open(t *testing.T, fsys disk.FS, dir string) *snapfile.Store {
	t.Helper()
	store, err := snapfile.Open(fsys, dir)
	must(t, err)
	return store
}

func save(t *testing.T, store *snapfile.Store, index uint64, state []byte) {
	t.Helper()
	w, err := store.Create(index, nil)
	must(t, err)
	_, err = w.Write(state)
	must(t, errors.Join(err, w.Close()))
}

// copyUpTo adds the pieces below end, commits if that is all, and returns the first that it added.
func copyUpTo(store *snapfile.Store, index uint64, state []byte, end int) (first int, err error) {
	c, err := store.Copy(snapfile.Snapshot{Index: index, Description: []byte("d"), StateBytes: int64(len(state)), Checksums: snapfile.Checksums(state)})
	if err != nil {
		return 0, err
	}
	defer c.Close()
	first = c.Next()
	for n := first; n < end && err == nil; n++ {
		err = c.Add(state[n*snapfile.PieceBytes : min((n+1)*snapfile.PieceBytes, len(state))])
	}
	if err == nil && c.MissingBytes() == 0 {
		err = c.Commit()
	}
	return first, err
}

func wantState(t *testing.T, store *snapfile.Store, want []byte) {
	t.Helper()
	r, err := store.Read()
	must(t, err)
	got, err := io.ReadAll(r)
	if must(t, errors.Join(err, r.Close())); !bytes.Equal(got, want) {
		t.Fatal("the snapshot holds another state")
	}
}

func TestLossOfPowerAtAnyPointOfACopyLeavesTheOldSnapshotOrTheNew(t *testing.T) {
	old, copied := []byte("old"), state(1)
	for calls, done := 1, false; !done; calls++ {
		dir, fsys := t.TempDir(), crashdisk.New()
		store := open(t, fsys, dir)
		save(t, store, 1, old)
		fsys.LosePowerAfter(calls, uint64(calls))
		_, err := copyUpTo(store, 9, copied, 3)
		done = err == nil
		must(t, fsys.LosePower(uint64(calls)))
		if store = open(t, crashdisk.New(), dir); !done && store.Current().Index == 1 {
			wantState(t, store, old)
			_, err := copyUpTo(store, 9, copied, 3)
			must(t, err)
		}
		wantState(t, open(t, crashdisk.New(), dir), copied)
	}
}

func TestCopyKeepsOnlyThePiecesThatAreRight(t *testing.T) {
	first, other := state(1), state(2)
	for name, c := range map[string]struct {
		meanwhile func(store *snapfile.Store, partial string)
		index     uint64
		state     []byte
		resumesAt int
	}{
		"the same":         {index: 9, state: first, resumesAt: 2},
		"a later snapshot": {index: 10, state: first},
		"other bytes":      {index: 9, state: other},
		"a checkpoint":     {func(store *snapfile.Store, _ string) { save(t, store, 5, nil) }, 9, first, 2},
		"a torn piece":     {func(_ *snapfile.Store, path string) { must(t, os.Truncate(path, 2<<20)) }, 9, first, 1},
	} {
		dir := t.TempDir()
		_, err := copyUpTo(open(t, crashdisk.New(), dir), 9, first, 2)
		must(t, err)
		store := open(t, crashdisk.New(), dir)
		if c.meanwhile != nil {
			c.meanwhile(store, filepath.Join(dir, "partial"))
		}
		resumed, err := copyUpTo(store, c.index, c.state, 3)
		if must(t, err); resumed != c.resumesAt {
			t.Errorf("%s: resumed at piece %d, want %d", name, resumed, c.resumesAt)
		}
		wantState(t, open(t, crashdisk.New(), dir), c.state)
	}
}

func TestCopyRefusesAWrongPieceAndGoesOnceACheckpointPassesIt(t *testing.T) {
	dir, want := t.TempDir(), state(1)
	store := open(t, crashdisk.New(), dir)
	c, err := store.Copy(snapfile.Snapshot{Index: 9, StateBytes: int64(len(want)), Checksums: snapfile.Checksums(want)})
	must(t, err)
	if c.Add(want[1:snapfile.PieceBytes+1]) == nil || c.Commit() == nil {
		t.Error("a wrong piece was taken, or an incomplete copy committed")
	}
	c.Close()
	save(t, store, 9, nil)
	if _, err := os.Stat(filepath.Join(dir, "partial")); !disk.IsMissing(err) {
		t.Errorf("the copy is still there: %v", err)
	}
}

func TestDamageAfterTheStartIsNeverReadOut(t *testing.T) {
	store, want := open(t, crashdisk.New(), t.TempDir()), state(1)
	save(t, store, 1, want)
	path := store.Current().Path
	file, err := os.ReadFile(path)
	must(t, err)
	file[len(file)-200]++
	must(t, os.WriteFile(path, file, 0o600))
	r, err := store.Read()
	must(t, err)
	got, err := io.ReadAll(r)
	if !errors.Is(err, disk.ErrCorrupt) || !strings.Contains(err.Error(), path) || !bytes.Equal(got, want[:snapfile.PieceBytes]) {
		t.Errorf("read %d bytes and %v, want the first piece and the damaged file's name", len(got), err)
	}
	if err := r.Close(); !errors.Is(err, disk.ErrCorrupt) {
		t.Errorf("Close gave %v", err)
	}
}
