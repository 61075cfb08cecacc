package seglog_test

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/seglog"
)

// smallSizes makes a few dozen entries roll, recycle and outgrow the cache.
func smallSizes() seglog.Sizes {
	return seglog.Sizes{MinSegment: 6 << 10, MaxSegment: 12 << 10, Spares: 2, Cache: 2 << 10}
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t testing.TB, fsys disk.FS, dir string) *seglog.Log {
	t.Helper()
	log, err := seglog.Open(fsys, dir, smallSizes())
	must(t, err)
	t.Cleanup(func() { _ = log.Close() }) // Its disk may have lost power.
	return log
}

// entries makes entries whose bytes depend on both index and term.
func entries(first uint64, count int, term uint64, size int) (made []seglog.Entry) {
	for index := first; len(made) < count; index++ {
		entry := seglog.Entry{Index: index, Term: term, Kind: uint8(index % 5)}
		random := rand.New(rand.NewPCG(index, term))
		for range size {
			entry.Data = append(entry.Data, byte(random.Uint32()))
		}
		if index%7 == 0 {
			entry.Extensions = []byte("extension")
		}
		made = append(made, entry)
	}
	return made
}

// store appends and syncs the entries one at a time.
func store(t testing.TB, log *seglog.Log, batch []seglog.Entry) {
	t.Helper()
	for i := range batch {
		must(t, log.Append(batch[i:i+1], true))
		_, err := log.Sync()
		must(t, err)
	}
}

func contents(t testing.TB, log *seglog.Log) (found []seglog.Entry) {
	t.Helper()
	first, last := log.Bounds()
	for index := first; index != 0 && index <= last; index++ {
		entry, err := log.Get(index)
		must(t, err)
		found = append(found, entry)
	}
	for _, outside := range []uint64{0, first - 1, last + 1} {
		if _, err := log.Get(outside); !errors.Is(err, seglog.ErrNotFound) {
			t.Fatalf("entry %d of a log from %d to %d: %v", outside, first, last, err)
		}
	}
	return found
}

func same(a, b []seglog.Entry) bool {
	return len(a) == len(b) && (len(a) == 0 || reflect.DeepEqual(a, b))
}

func wantContents(t testing.TB, log *seglog.Log, want []seglog.Entry) {
	t.Helper()
	if got := contents(t, log); !same(got, want) {
		t.Fatalf("the log holds %v, want %v", outline(got), outline(want))
	}
}

// outline gives each entry's index and term.
func outline(list []seglog.Entry) (pairs [][2]uint64) {
	for _, entry := range list {
		pairs = append(pairs, [2]uint64{entry.Index, entry.Term})
	}
	return pairs
}

func readFiles(t testing.TB, dir string) map[string][]byte {
	t.Helper()
	names, err := os.ReadDir(dir)
	must(t, err)
	files := map[string][]byte{}
	for _, name := range names {
		files[name.Name()], err = os.ReadFile(filepath.Join(dir, name.Name()))
		must(t, err)
	}
	return files
}

// writeFiles makes dir hold exactly these files.
func writeFiles(t testing.TB, dir string, files map[string][]byte) {
	t.Helper()
	present := readFiles(t, dir)
	for name, data := range present {
		if want, kept := files[name]; !kept || !bytes.Equal(data, want) {
			must(t, os.Remove(filepath.Join(dir, name)))
			delete(present, name)
		}
	}
	for name, data := range files {
		if _, there := present[name]; !there {
			must(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
		}
	}
}
