package lane_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/test/crashdisk"
)

const (
	adoptingBudget = 256 << 10
	segmentBytes   = 512 << 10
	recordBytes    = 1000
	perEntry       = 16
)

// logged is a replica that applies a log, which is synced only when its store asks.
type logged struct {
	*replica
	logDir   string
	segments []disk.File // Those of this life.
	segment  uint64
	offset   int64
}

func newLogged(t testing.TB) *logged {
	return &logged{replica: newReplica(t, adoptingBudget), logDir: t.TempDir()}
}

func (g *logged) path(segment uint64) string { return filepath.Join(g.logDir, fmt.Sprint(segment)) }

func (g *logged) Locate(uint64) (uint64, int64) { return g.segment, g.offset }

func (g *logged) Link(segment uint64, path string) error { return g.disk.Link(g.path(segment), path) }

func (g *logged) Sync() (_ uint64, err error) {
	for _, f := range g.segments {
		err = errors.Join(err, f.Sync())
	}
	return 0, err
}

// apply logs and applies an entry with perEntry records of a size for each of the lanes.
func (g *logged) apply(size int, ids ...lane.ID) error {
	const framing = "framing"
	var entry []byte
	for _, id := range ids {
		for i := range uint64(perEntry) {
			entry = append(append(entry, framing...), body(id, g.Lane(id).Next()+i, size)...)
		}
	}
	if len(g.segments) == 0 || g.offset >= segmentBytes {
		g.segment, g.offset = g.segment+1, 0
		f, err := g.disk.Create(g.path(g.segment))
		if err != nil {
			return err
		}
		g.t.Cleanup(func() { _ = f.Close() }) // Its disk may have lost power.
		g.segments = append(g.segments, f)
	}
	if _, err := g.segments[len(g.segments)-1].WriteAt(entry, g.offset); err != nil {
		return err
	}
	g.BeginEntry(g, 0, entry)
	g.offset += int64(len(entry))
	for i := 0; len(entry) > 0; i, entry = i+1, entry[len(framing)+size:] {
		l := g.Lane(ids[i/perEntry])
		l.Append(int64(l.Next()), entry[len(framing):][:size])
	}
	g.EndEntry()
	return g.Maintain()
}

func (g *logged) grow(entries, size int, ids ...lane.ID) {
	g.t.Helper()
	for range entries {
		must(g.t, g.apply(size, ids...))
	}
}

// restartWithoutLog leaves the store with only its own names for the segments.
func (g *logged) restartWithoutLog() {
	g.t.Helper()
	must(g.t, errors.Join(os.RemoveAll(g.logDir), os.Mkdir(g.logDir, 0o700)))
	g.segments = nil
	must(g.t, g.restart())
}

func (r *replica) sizeOf(pattern string) (total int64) {
	for _, path := range r.paths(pattern) {
		info, err := os.Stat(path)
		must(r.t, err)
		total += info.Size()
	}
	return total
}

func TestBacklogKeepsTheLogsBytesInsteadOfWritingThemAgain(t *testing.T) {
	a, b := lane.ID{Queue: 1}, lane.ID{Queue: 2}
	for size, entries := range map[int]int{5000: 50, 40_000: 12} {
		g, count := newLogged(t), uint64(entries*perEntry)
		g.grow(entries, size, a, b)
		g.checkpoint()
		g.restartWithoutLog()
		if written, all := g.sizeOf("*.lane"), 2*int64(count)*int64(size); written > all/4 {
			t.Errorf("%d bytes were written for %d in records of %d", written, all, size)
		}
		for _, seq := range rand.New(rand.NewPCG(1, 1)).Perm(int(count)) {
			g.want(a, uint64(seq), uint64(seq)+1, size)
		}
		g.want(b, 0, count, size)

		follower := newReplica(t, 0)
		catchUp(t, follower, g.replica)
		follower.want(a, 0, count, size)

		g.Drop(a)
		g.Lane(b).ReleaseRange(0, count)
		g.checkpoint()
		if left := g.paths("*.[al]*"); len(left) > 0 {
			t.Errorf("an empty store keeps %v", left)
		}
	}
}

func TestDrainingAdoptedBlocksTakesAboutOneReadForEach(t *testing.T) {
	const entries, mostBlocks = 200, 200 * perEntry / 32
	id, g, reads := lane.ID{Queue: 1}, newLogged(t), 0
	g.grow(entries, recordBytes, id)
	g.checkpoint()
	g.disk.Inject(func(op crashdisk.Op, _ string) error {
		if op == crashdisk.OpRead {
			reads++
		}
		return nil
	})
	if g.want(id, 0, entries*perEntry, recordBytes); reads > mostBlocks*3/2 {
		t.Errorf("%d reads for at most %d blocks", reads, mostBlocks)
	}
}

func TestRecordInAnAdoptedBlockIsReadAloneOnceThatIsOutlined(t *testing.T) {
	id, g := lane.ID{Queue: 1}, newLogged(t)
	g.grow(100, recordBytes, id)
	g.checkpoint()
	g.want(id, 1001, 1002, recordBytes)
	g.checkpoint() // It empties the cache.
	g.bytesRead.Store(0)
	g.want(id, 1002, 1003, recordBytes)
	if read := g.bytesRead.Load(); read < recordBytes || read > 3*recordBytes {
		t.Errorf("%d bytes were read for a record of %d", read, recordBytes)
	}
}

func TestNothingIsAdoptedWhereThatDoesNotPayOrCannotBeDone(t *testing.T) {
	id := lane.ID{Queue: 1}
	for name, drains := range map[string]bool{"the consumer keeps up": true, "there are no links": false} {
		g, first := newLogged(t), uint64(0)
		g.disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpLink && !drains {
				return syscall.EPERM
			}
			return nil
		})
		for range 25 {
			if drains {
				first = g.Lane(id).Next()
				g.Lane(id).ReleaseRange(0, first)
			}
			g.grow(4, recordBytes, id)
		}
		g.checkpoint()
		g.restartWithoutLog()
		g.want(id, first, 100*perEntry, recordBytes)
		manifest, err := os.ReadFile(g.paths("*.manifest")[0])
		if must(t, err); manifest[0] != 1 || len(g.paths("*.adopted")) > 0 || len(g.paths("*.lane")) != 1 {
			t.Errorf("%s: the manifest has version %d, and the files are %v", name, manifest[0], g.paths("*"))
		}
	}
}

func TestSegmentsThatAreMostlyUnwantedAreGivenBack(t *testing.T) {
	a, b, g := lane.ID{Queue: 1}, lane.ID{Queue: 2}, newLogged(t)
	g.grow(6, 40_000, a, b)
	g.checkpoint()
	adopted := len(g.paths("*.adopted"))
	if g.Drop(a); g.Maintain() != nil || g.Reclaimable() < 2<<20 {
		t.Fatalf("%d bytes count as reclaimable", g.Reclaimable())
	}
	g.checkpoint()
	g.checkpoint()
	if left := g.paths("*.adopted"); adopted == 0 || len(left) > 0 {
		t.Errorf("of %d adopted segments, %v are left", adopted, left)
	}
	g.restartWithoutLog()
	g.want(b, 0, 6*perEntry, 40_000)
}

func TestSegmentsAreGivenBackWithoutRoomToRewriteThemAllAtOnce(t *testing.T) {
	const entries, size, room = 8, 40_000, 1 << 20
	a, b, g := lane.ID{Queue: 1}, lane.ID{Queue: 2}, newLogged(t)
	g.grow(entries, size, a, b)
	g.checkpoint()
	g.restartWithoutLog()
	adopted := len(g.paths("*.adopted"))
	g.disk.SetFreeSpace(room)
	g.Drop(a)
	for range entries + 1 {
		g.checkpoint()
	}
	if left := g.paths("*.adopted"); adopted < entries/2 || len(left) > 0 {
		t.Errorf("of %d adopted segments, %d are left", adopted, len(left))
	}
	g.want(b, 0, entries*perEntry, size)
}

func TestAdoptedRecordsOfADurableSnapshotSurvivePowerLoss(t *testing.T) {
	id := lane.ID{Queue: 1}
	adopted := 0
	for seed := range uint64(6) {
		random, g := rand.New(rand.NewPCG(seed, 5)), newLogged(t)
		var first, next uint64
		for range 3 {
			g.disk.LosePowerAfter(20+random.IntN(200), random.Uint64())
			var err error
			for err == nil {
				if err = g.apply(recordBytes, id); err != nil || random.IntN(20) > 0 {
					continue
				}
				l, before := g.Lane(id), g.snapshot
				l.ReleaseRange(0, random.Uint64N(l.Next()/2))
				if err = g.tryCheckpoint(); !bytes.Equal(before, g.snapshot) {
					first, next = l.First(), l.Next()
				}
			}
			if !errors.Is(err, crashdisk.ErrPowerLost) {
				t.Fatal(err)
			}
			<-g.disk.Lost()
			g.restartWithoutLog()
			g.want(id, first, next, recordBytes)
			adopted += len(g.paths("*.adopted"))
		}
	}
	if adopted == 0 {
		t.Fatal("nothing was ever adopted")
	}
}

func TestDamageToAdoptedRecordsIsNamedAndRepaired(t *testing.T) {
	const entries = 100
	id, sound := lane.ID{Queue: 1}, newReplica(t, 0)
	sound.fill(id, entries*perEntry, recordBytes)
	zero := func(data []byte) []byte { clear(data[len(data)/2&^4095:][:4096]); return data }
	for name, c := range map[string]struct {
		suffix   string
		harm     func(data []byte) []byte
		mostLost uint64
	}{
		"a sector of the segment":  {".adopted", zero, 2 * 64},
		"a sector of the pointers": {".lane", zero, 4 * 64},
		"a short segment":          {".adopted", func(data []byte) []byte { return data[:len(data)/2] }, 320},
		"a missing segment":        {".adopted", nil, 560},
	} {
		for _, others := range [][]*replica{{sound}, nil} {
			g := newLogged(t)
			g.grow(entries, recordBytes, id)
			g.checkpoint()
			path := strings.TrimSuffix(g.paths("*.adopted")[1], ".adopted") + c.suffix
			data, err := os.ReadFile(path)
			if must(t, errors.Join(err, os.Remove(path))); c.harm != nil {
				must(t, os.WriteFile(path, c.harm(data), 0o600))
			}
			g.restartWithoutLog()
			if seenAtStart := len(g.Suspects()) > 0; seenAtStart == strings.Contains(name, "sector") {
				t.Errorf("%s: the start suspects %v", name, g.Suspects())
			}
			for seq := uint64(0); err == nil; seq++ {
				_, err = g.Lane(id).Read(seq)
			}
			damage, ok := errors.AsType[*lane.Damage](err)
			if !ok || !strings.Contains(err.Error(), path) {
				t.Fatalf("%s: got %v, want damage in %s", name, err, path)
			}
			if name == "a sector of the segment" && len(g.DamagedBytes(damage)) < int(damage.End-damage.First)*recordBytes/2 {
				t.Errorf("%s: the records are not among the bytes to set aside", name)
			}
			lost := g.repairFrom(others...)
			if others != nil && lost > 0 || others == nil && (lost == 0 || lost > c.mostLost) {
				t.Errorf("%s: %d records were lost with %d other copies", name, lost, len(others))
			}
			g.checkpoint()
			g.restartWithoutLog()
			for first, end := range g.Lane(id).Runs(0) {
				g.want(id, first, end, recordBytes)
			}
		}
	}
}
