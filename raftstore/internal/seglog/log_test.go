package seglog_test

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/seglog"
	"github.com/warrenmq/warren/test/crashdisk"
)

func countCalls(fsys *crashdisk.Disk, counted crashdisk.Op) *atomic.Int64 {
	var count atomic.Int64
	fsys.Inject(func(op crashdisk.Op, _ string) error {
		if op == counted {
			count.Add(1)
		}
		return nil
	})
	return &count
}

func TestLargeAndLongBatchesSurviveARestartOnTheRealDisk(t *testing.T) {
	dir := t.TempDir()
	log := open(t, disk.OS{}, dir)
	large, long := entries(5, 2, 1, 700<<10), entries(7, 1500, 2, 3)
	must(t, log.Append(large, true))
	must(t, log.Append(long, false))
	must(t, log.Close())
	wantContents(t, open(t, disk.OS{}, dir), slices.Concat(large, long))
}

func TestGapsAndHolesAreRefused(t *testing.T) {
	log, stored := open(t, crashdisk.New(), t.TempDir()), entries(10, 5, 1, 10)
	store(t, log, stored)
	for what, err := range map[string]error{
		"a gap":          log.Append(entries(16, 1, 1, 10), true),
		"an overlap":     log.Append(entries(14, 1, 1, 10), true),
		"a broken batch": log.Append(slices.Concat(entries(15, 1, 1, 10), entries(17, 1, 1, 10)), true),
		"a hole":         log.Delete(11, 13),
		"index 0":        open(t, crashdisk.New(), t.TempDir()).Append(entries(0, 1, 1, 10), true),
	} {
		if err == nil {
			t.Errorf("%s was accepted", what)
		}
	}
	wantContents(t, log, stored)
}

func TestBytesAfterCountsWholeRecords(t *testing.T) {
	log := open(t, crashdisk.New(), t.TempDir())
	store(t, log, entries(1, 6, 1, 971))
	must(t, log.Delete(1, 1))
	for index, want := range map[uint64]int64{0: 5000, 1: 5000, 2: 4000, 5: 1000, 6: 0, 9: 0} {
		if got := log.BytesAfter(index); got != want {
			t.Errorf("%d bytes after entry %d, want %d", got, index, want)
		}
	}
}

func TestFailedSyncStopsTheLogForGood(t *testing.T) {
	for _, cause := range []error{syscall.EIO, syscall.ENOSPC} {
		dir, fsys, stored := t.TempDir(), crashdisk.New(), entries(1, 3, 1, 10)
		log := open(t, fsys, dir)
		store(t, log, stored[:1])
		must(t, log.Append(stored[1:2], true))
		fsys.Inject(func(crashdisk.Op, string) error { return cause })
		_, failed := log.Sync()
		fsys.Inject(nil)
		durable, again := log.Sync()
		for i, err := range []error{failed, again, log.Err(), log.Append(stored[2:], true), log.Delete(1, 1), log.Close()} {
			if err == nil || disk.IsFull(err) || durable != 1 {
				t.Fatalf("call %d after %v: %v, with entry %d called durable", i, cause, err, durable)
			}
		}
		wantContents(t, open(t, fsys, dir), stored[:2])
	}
}

func TestCuttingAFullDiskMakesRoom(t *testing.T) {
	fsys, stored := crashdisk.New(), entries(1, 100, 1, 600)
	log := open(t, fsys, t.TempDir())
	fsys.SetFreeSpace(40 << 10)
	var err error
	count := -1
	for err == nil {
		count++
		err = log.Append(stored[count:count+1], true)
	}
	if !disk.IsFull(err) {
		t.Fatal(err)
	}
	fsys.SetFreeSpace(0)
	must(t, log.Delete(1, uint64(count-1)))
	store(t, log, stored[count:count+5])
	wantContents(t, log, stored[count-1:count+5])
}

func TestAppendsAndReadsGoOnDuringASyncThatDoesNotCoverThem(t *testing.T) {
	fsys, stored := crashdisk.New(), entries(1, 2, 1, 10)
	log := open(t, fsys, t.TempDir())
	must(t, log.Append(stored[:1], false))
	fsys.Inject(func(op crashdisk.Op, _ string) error {
		if op == crashdisk.OpSync {
			fsys.Inject(nil)
			must(t, log.Append(stored[1:], false))
			wantContents(t, log, stored)
		}
		return nil
	})
	for want := uint64(1); want <= 2; want++ {
		if durable, err := log.Sync(); err != nil || durable != want {
			t.Fatalf("durable up to %d (%v), want %d", durable, err, want)
		}
	}
}

func TestConcurrentUseKeepsWhatWasReportedDurable(t *testing.T) {
	dir, fsys, stored := t.TempDir(), crashdisk.New(), entries(1, 2000, 1, 200)
	log := open(t, fsys, dir)
	var durable uint64
	var workers sync.WaitGroup
	var wakes []chan struct{}
	for _, work := range []func(first, last uint64) error{
		func(_, _ uint64) (err error) {
			durable, err = log.Sync()
			return err
		},
		func(_, last uint64) error { return log.Delete(0, max(last, 50)-50) },
		func(first, _ uint64) error {
			entry, err := log.Get(first)
			if errors.Is(err, seglog.ErrNotFound) || err == nil && same([]seglog.Entry{entry}, stored[first-1:first]) {
				return nil
			}
			return errors.Join(fmt.Errorf("entry %d was misread", first), err)
		},
	} {
		wake := make(chan struct{}, 8)
		wakes = append(wakes, wake)
		workers.Go(func() {
			for range wake {
				if err := work(log.Bounds()); err != nil {
					t.Error(err)
				}
			}
		})
	}
	for i := range stored {
		must(t, log.Append(stored[i:i+1], i%3 > 0))
		wakes[i%len(wakes)] <- struct{}{}
	}
	for _, wake := range wakes {
		close(wake)
	}
	workers.Wait()
	first, _ := log.Bounds()
	must(t, fsys.LosePower(1))
	if found := contents(t, open(t, crashdisk.New(), dir)); !(history{stored[first-1:], durable}).allows(found) {
		t.Fatalf("found %v, want entries from %d to at least %d", outline(found), first, durable)
	}
}

func TestBusyLogRecyclesSegmentsAndAnIdleOneLetsGo(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir, fsys, stored := t.TempDir(), crashdisk.New(), entries(1, 300, 1, 600)
		log := open(t, fsys, dir)
		created := countCalls(fsys, crashdisk.OpCreate)
		for i := range stored {
			store(t, log, stored[i:i+1])
			must(t, log.Delete(0, uint64(i)))
		}
		if created.Load() > 2 {
			t.Errorf("%d segments were created for a log that never needed over 2", created.Load())
		}
		reads := countCalls(fsys, crashdisk.OpRead)
		wantContents(t, log, stored[299:])
		if reads.Load() != 0 {
			t.Error("the newest entry was read from disk")
		}

		time.Sleep(5 * time.Second)
		wantContents(t, log, stored[299:])
		if files := readFiles(t, dir); reads.Load() != 1 || len(files) != 2 {
			t.Errorf("an idle log made %d reads and has %d files, want 1 and 2", reads.Load(), len(files))
		}
		must(t, log.Delete(0, 300))
		time.Sleep(5 * time.Second)
		if files := readFiles(t, dir); len(files) != 1 {
			t.Errorf("a drained log has %d files, want only its manifest", len(files))
		}
	})
}

func TestSlowLogKeepsTheSparesThatItWillSoonNeed(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		fsys, stored := crashdisk.New(), entries(1, 100, 1, 600)
		log := open(t, fsys, t.TempDir())
		store(t, log, stored[:30])
		must(t, log.Delete(0, 10))
		store(t, log, stored[30:70])
		must(t, log.Delete(0, 69))
		created := countCalls(fsys, crashdisk.OpCreate)
		time.Sleep(time.Second / 2)
		for i := 70; i < 95; i++ {
			time.Sleep(time.Second)
			store(t, log, stored[i:i+1])
		}
		if created.Load() != 0 {
			t.Errorf("%d segments were created although there had been spares", created.Load())
		}
	})
}

func TestZerosAreWrittenAheadOnlyAmongSmallBatches(t *testing.T) {
	writes := func(otherBytes int) int64 {
		fsys := crashdisk.New()
		log, err := seglog.Open(fsys, t.TempDir(), seglog.Sizes{MinSegment: 8 << 20, MaxSegment: 8 << 20})
		must(t, err)
		count := countCalls(fsys, crashdisk.OpWrite)
		for i := range uint64(12) {
			must(t, log.Append([]seglog.Entry{{Index: i + 1, Data: make([]byte, []int{otherBytes, 40 << 10}[i%2])}}, false))
		}
		must(t, log.Close())
		return count.Load()
	}
	if small, large := writes(40<<10), writes(1<<20); small != large+2 {
		t.Errorf("%d writes for small batches and %d among large ones, want two stretches of zeros more", small, large)
	}
}

func TestLinkedSegmentKeepsItsEntriesAfterTheLogHasDroppedThem(t *testing.T) {
	for _, restarts := range []bool{false, true} {
		dir, kept, fsys, stored := t.TempDir(), filepath.Join(t.TempDir(), "kept"), crashdisk.New(), entries(1, 60, 1, 600)
		log := open(t, fsys, dir)
		store(t, log, stored[:2])
		segment, offset := log.Locate(2)
		must(t, log.Link(segment, kept))
		if restarts {
			must(t, log.Close())
			log = open(t, fsys, dir)
		}
		for i := 2; i < len(stored); i++ {
			store(t, log, stored[i:i+1])
			must(t, log.Delete(0, uint64(i)))
		}
		data, err := os.ReadFile(kept)
		must(t, err)
		if !bytes.HasPrefix(data[offset:], stored[1].Data) || !restarts && len(data) >= int(smallSizes().MinSegment) {
			t.Errorf("after a restart: %v; the file has %d bytes, and should have only its entries", restarts, len(data))
		}
		if gone, _ := log.Locate(2); gone != 0 || !errors.Is(log.Link(segment, kept+"2"), seglog.ErrNotFound) {
			t.Error("a segment that was dropped can still be found")
		}
	}
}

func TestBatchTakesOneSync(t *testing.T) {
	fsys := crashdisk.New()
	log := open(t, fsys, t.TempDir())
	store(t, log, entries(1, 1, 1, 10))
	syncs := countCalls(fsys, crashdisk.OpSync)
	must(t, log.Append(entries(2, 20, 1, 10), true))
	for range 2 {
		_, err := log.Sync()
		must(t, err)
	}
	if syncs.Load() != 1 {
		t.Fatalf("%d syncs, want 1", syncs.Load())
	}
}
