package crashdisk_test

import (
	"bytes"
	"crypto/rand"
	"errors"
	"io"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/test/crashdisk"
)

// onBothDisks holds the test disk to the real one's behaviour.
func onBothDisks(t *testing.T, test func(t *testing.T, fsys disk.FS, dir string)) {
	t.Run("real", func(t *testing.T) { test(t, disk.OS{}, t.TempDir()) })
	t.Run("crashable", func(t *testing.T) { test(t, crashdisk.New(), t.TempDir()) })
}

func TestFileIsWrittenResizedRenamedAndRemoved(t *testing.T) {
	onBothDisks(t, func(t *testing.T, fsys disk.FS, root string) {
		dir := filepath.Join(root, "a", "b")
		must(t, errors.Join(fsys.Mkdir(dir), fsys.Mkdir(dir)))
		f, err := fsys.Create(filepath.Join(dir, "old"))
		must(t, err)
		parts := slices.Repeat([][]byte{[]byte("ab"), nil, []byte("c")}, 1000)
		must(t, f.WriteParts(parts, 1))
		must(t, errors.Join(f.Truncate(3000), f.Preallocate(3002), f.Preallocate(10), f.Sync()))
		must(t, errors.Join(fsys.Rename(filepath.Join(dir, "old"), filepath.Join(dir, "new")), fsys.SyncDir(dir)))
		if list, err := fsys.List(dir); err != nil || !slices.Equal(list, []disk.Entry{{Name: "new", Size: 3002}}) {
			t.Errorf("listed %v (%v)", list, err)
		}

		must(t, fsys.Remove(filepath.Join(dir, "new")))
		got := make([]byte, 4000)
		n, err := f.ReadAt(got, 0)
		want := slices.Concat([]byte{0}, bytes.Join(parts, nil)[:2999], []byte{0, 0})
		if !errors.Is(err, io.EOF) || !bytes.Equal(got[:n], want) {
			t.Errorf("read %q (%v)", got[:n], err)
		}
		must(t, errors.Join(f.Close(), disk.WriteFile(fsys, filepath.Join(dir, "left"), nil)))
		must(t, errors.Join(disk.RemoveAll(fsys, filepath.Join(root, "a")), disk.RemoveAll(fsys, dir)))
		if _, err := fsys.List(filepath.Join(root, "a")); !disk.IsMissing(err) {
			t.Errorf("listing a removed directory: %v", err)
		}
		if free, err := fsys.FreeSpace(root); err != nil || free == 0 {
			t.Errorf("%d bytes free (%v)", free, err)
		}
	})
}

func TestLongGatheredWriteArrivesWhole(t *testing.T) {
	onBothDisks(t, func(t *testing.T, fsys disk.FS, dir string) {
		const offset = 1000
		want, path := make([]byte, offset), filepath.Join(dir, "file")
		var parts [][]byte
		for _, size := range []int{29, 512<<10 - 29 - offset, 0, 1_300_000, 29, 700_000} {
			part := make([]byte, size)
			_, _ = rand.Read(part) // It never fails.
			parts, want = append(parts, part), append(want, part...)
		}
		f, err := fsys.Create(path)
		must(t, err)
		must(t, errors.Join(f.WriteParts(parts, offset), f.Close()))
		if got, err := disk.ReadFile(fsys, path); err != nil || !bytes.Equal(got, want) {
			t.Errorf("the file has %d bytes, which are not the %d that were written (%v)", len(got), len(want), err)
		}
	})
}

func TestLinkedFileIsOneFileUnderEitherName(t *testing.T) {
	want, linksLost := bytes.Repeat([]byte("synced"), 300), 0
	for seed := range uint64(40) {
		first, second, fsys := filepath.Join(t.TempDir(), "first"), filepath.Join(t.TempDir(), "second"), crashdisk.New()
		fsys.SetFreeSpace(1 << 20)
		must(t, errors.Join(disk.WriteFile(fsys, first, want), fsys.Link(first, second), fsys.Remove(first)))
		if free, _ := fsys.FreeSpace(second); free != uint64(1<<20-len(want)) {
			t.Fatalf("%d bytes are free while the file still has a name", free)
		}
		must(t, fsys.LosePower(seed))
		for _, path := range []string{first, second} {
			got, err := disk.ReadFile(disk.OS{}, path)
			if disk.IsMissing(err) && path == second {
				linksLost++
			} else if !disk.IsMissing(err) && !bytes.Equal(got, want) {
				t.Fatalf("seed %d: %s holds %q (%v)", seed, path, got, err)
			}
		}
	}
	if linksLost == 0 {
		t.Fatal("an unsynced link was never lost")
	}
}

func TestSecondLockIsRefusedByName(t *testing.T) {
	onBothDisks(t, func(t *testing.T, fsys disk.FS, dir string) {
		for range 2 {
			lock, err := fsys.Lock(dir)
			must(t, err)
			if _, err := fsys.Lock(dir); !errors.Is(err, disk.ErrLocked) || !strings.Contains(err.Error(), dir) {
				t.Errorf("second lock: %v", err)
			}
			must(t, lock.Close())
		}
	})
}

func TestWriteFileIsAtomicAndDurable(t *testing.T) {
	before, after := bytes.Repeat([]byte("before"), 300), bytes.Repeat([]byte("after"), 500)
	for seed := range uint64(120) {
		path, fsys := filepath.Join(t.TempDir(), "file"), crashdisk.New()
		must(t, disk.WriteFile(fsys, path, before))
		fsys.LosePowerAfter(1+int(seed%6), seed)
		failed := disk.WriteFile(fsys, path, after) != nil
		must(t, fsys.LosePower(seed))
		got, err := disk.ReadFile(disk.OS{}, path)
		must(t, err)
		if !bytes.Equal(got, after) && (!failed || !bytes.Equal(got, before)) {
			t.Fatalf("seed %d: the file holds %q", seed, got)
		}
	}
}
