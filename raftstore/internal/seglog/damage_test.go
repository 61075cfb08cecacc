package seglog_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/block"
	"github.com/warrenmq/warren/raftstore/internal/seglog"
	"github.com/warrenmq/warren/test/crashdisk"
)

// killedLog is the files of a log of several segments whose process was killed
// just after a sync.
type killedLog struct {
	dir     string
	entries []seglog.Entry
	files   map[string][]byte
	names   []string
}

func newKilledLog(t testing.TB) killedLog {
	k := killedLog{dir: t.TempDir(), entries: entries(1, 20, 1, 600)}
	fsys := crashdisk.New()
	store(t, open(t, fsys, k.dir), k.entries)
	fsys.Kill()
	k.files = readFiles(t, k.dir)
	if k.names = slices.Sorted(maps.Keys(k.files)); len(k.names) < 4 {
		t.Fatalf("too few segments: %v", k.names)
	}
	return k
}

// openWith opens the log with one file changed, or removed if data is nil. It
// fails the test unless the log is whole or is refused, untouched, by that name.
func (k killedLog) openWith(t testing.TB, name string, data []byte) error {
	t.Helper()
	files := maps.Clone(k.files)
	if files[name] = data; data == nil {
		delete(files, name)
	}
	writeFiles(t, k.dir, files)
	log, err := seglog.Open(crashdisk.New(), k.dir, smallSizes())
	if err == nil {
		wantContents(t, log, k.entries)
		must(t, log.Close())
		return nil
	}
	if !strings.Contains(err.Error(), filepath.Join(k.dir, name)) {
		t.Fatalf("the error does not name %s: %v", name, err)
	}
	if !maps.EqualFunc(readFiles(t, k.dir), files, bytes.Equal) {
		t.Fatalf("files were changed on the way to: %v", err)
	}
	return err
}

func wantCorrupt(t *testing.T, err error) {
	t.Helper()
	if !errors.Is(err, disk.ErrCorrupt) {
		t.Fatalf("got %v, want a report of damage", err)
	}
}

func TestDamageToAnySyncedEntryIsRefusedEvenTheLast(t *testing.T) {
	k := newKilledLog(t)
	damaged := 0
	for _, entry := range k.entries {
		for _, name := range k.names {
			at := bytes.Index(k.files[name], entry.Data)
			if at < 0 {
				continue
			}
			damaged++
			flipped, wiped := slices.Clone(k.files[name]), slices.Clone(k.files[name])
			flipped[at+17] ^= 1
			wantCorrupt(t, k.openWith(t, name, flipped))
			clear(wiped[at-29:]) // Just what a tail that was never written looks like.
			wantCorrupt(t, k.openWith(t, name, wiped))
		}
	}
	if damaged != len(k.entries) {
		t.Fatalf("found %d of %d entries in the files", damaged, len(k.entries))
	}
}

func TestMissingTruncatedOrSwappedFileIsRefused(t *testing.T) {
	k := newKilledLog(t)
	for i, name := range k.names {
		data := k.files[name]
		wantCorrupt(t, k.openWith(t, name, nil))
		wantCorrupt(t, k.openWith(t, name, make([]byte, len(data))))
		wantCorrupt(t, k.openWith(t, name, k.files[k.names[(i+1)%len(k.names)]]))
		for _, size := range []int{0, 100, len(data) / 2, len(data) - 1} {
			wantCorrupt(t, k.openWith(t, name, data[:size]))
		}
	}
}

func TestRandomDamageNeverShortensOrChangesTheLog(t *testing.T) {
	k, random := newKilledLog(t), rand.New(rand.NewPCG(1, 1))
	for range 600 {
		name := k.names[random.IntN(len(k.names))]
		data := slices.Clone(k.files[name])
		if at := random.IntN(len(data)); random.IntN(2) == 0 {
			data[at] ^= 1 << random.IntN(8)
		} else {
			clear(data[at:min(len(data), at+1+random.IntN(4096))])
		}
		if err := k.openWith(t, name, data); err != nil {
			wantCorrupt(t, err)
		}
	}
}

func TestNewerFormatIsRefused(t *testing.T) {
	k := newKilledLog(t)
	for _, name := range k.names {
		data := slices.Clone(k.files[name])
		data[8]++
		binary.LittleEndian.PutUint32(data[508:], block.Checksum(0, data[:508]))
		if _, newer := errors.AsType[*codec.NewerError](k.openWith(t, name, data)); !newer {
			t.Errorf("a newer %s was not refused as newer", name)
		}
	}
}

func TestManifestOlderThanItsSegmentsIsRefused(t *testing.T) {
	k := killedLog{dir: t.TempDir(), entries: entries(1, 20, 1, 600)}
	log := open(t, crashdisk.New(), k.dir)
	store(t, log, k.entries[:2])
	old := readFiles(t, k.dir)[block.ManifestName]
	store(t, log, k.entries[2:])
	must(t, log.Close())
	k.files = readFiles(t, k.dir)
	wantCorrupt(t, k.openWith(t, block.ManifestName, old))
}

func TestDamageWhileOpenIsNeverServed(t *testing.T) {
	dir := t.TempDir()
	log, stored := open(t, crashdisk.New(), dir), entries(1, 1, 1, 600)
	must(t, log.Append(stored, false))
	const name = "000000000001.log"
	file, err := disk.OS{}.Open(filepath.Join(dir, name))
	must(t, err)
	_, err = file.WriteAt([]byte("damage"), int64(bytes.Index(readFiles(t, dir)[name], stored[0].Data)))
	must(t, errors.Join(err, file.Close()))
	_, err = log.Get(1)
	wantCorrupt(t, err)
}

func TestEntriesAdoptedAfterAKillAreGuardedLikeSyncedOnes(t *testing.T) {
	k, fsys := killedLog{dir: t.TempDir(), entries: entries(1, 2, 1, 600)}, crashdisk.New()
	must(t, open(t, fsys, k.dir).Append(k.entries, false))
	fsys = fsys.Kill()
	wantContents(t, open(t, fsys, k.dir), k.entries)
	must(t, fsys.LosePower(1))
	k.files = readFiles(t, k.dir)
	const name = "000000000001.log"
	data := slices.Clone(k.files[name])
	data[bytes.Index(data, k.entries[1].Data)] ^= 1
	wantCorrupt(t, k.openWith(t, name, data))
}

// FuzzOpen patches one file. With reseal it mends the checksums of the header
// blocks, to reach the code behind them; the log may then be a different one,
// but must still be readable.
func FuzzOpen(f *testing.F) {
	k := newKilledLog(f)
	for file := range uint8(len(k.names)) {
		for _, at := range []uint16{8, 12, 20, 28, 36, 44, 532, 1044, 4096, 4117} {
			f.Add(file, at, bytes.Repeat([]byte{0xff}, 8), true)
			f.Add(file, at, []byte{0}, true)
			f.Add(file, at, []byte{2}, false)
		}
	}
	f.Fuzz(func(t *testing.T, file uint8, at uint16, patch []byte, reseal bool) {
		name := k.names[int(file)%len(k.names)]
		data := slices.Clone(k.files[name])
		copy(data[int(at)%len(data):], patch)
		for start := 0; reseal && start < min(len(data), 3*block.Bytes); start += block.Bytes {
			binary.LittleEndian.PutUint32(data[start+508:], block.Checksum(0, data[start:start+508]))
		}
		if !reseal {
			_ = k.openWith(t, name, data) // It checks both outcomes.
			return
		}
		files := maps.Clone(k.files)
		files[name] = data
		writeFiles(t, k.dir, files)
		if log, err := seglog.Open(crashdisk.New(), k.dir, smallSizes()); err == nil {
			for _, entry := range contents(t, log) {
				if !bytes.Equal(entry.Data, k.entries[entry.Index-1].Data) {
					t.Fatalf("entry %d has changed", entry.Index)
				}
			}
			must(t, log.Close())
		}
	})
}
