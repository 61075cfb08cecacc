package seglog_test

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"slices"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/raftstore/internal/seglog"
	"github.com/warrenmq/warren/test/crashdisk"
)

// history is a state that a log may be found in: the entries up to durable,
// and any number of those after it.
type history struct {
	entries []seglog.Entry
	durable uint64
}

func (h history) allows(found []seglog.Entry) bool {
	n := len(found)
	return n <= len(h.entries) && same(found, h.entries[:n]) && (n == len(h.entries) || h.entries[n].Index > h.durable)
}

// workload changes a log at random and tracks what it must hold.
type workload struct {
	t       *testing.T
	random  *rand.Rand
	now     history
	doubted []history // What changes that failed would have made of it.
	term    uint64
}

func (w *workload) step(log *seglog.Log) error {
	next := history{entries: slices.Clone(w.now.entries), durable: w.now.durable}
	first, last := log.Bounds()
	var err error
	switch choice := w.random.IntN(20); {
	case choice < 11 || last == 0:
		if last == 0 {
			last = w.random.Uint64N(50)
			next.durable = 0
		}
		w.term++
		// Few sizes, so that new records often line up with abandoned ones.
		size := []int{0, 100, 100, 700, 700, 3000}[w.random.IntN(6)]
		batch := entries(last+1, 1+w.random.IntN(4), w.term, size)
		next.entries = append(next.entries, batch...)
		err = log.Append(batch, w.random.IntN(4) > 0)
	case choice < 16:
		var durable uint64
		if durable, err = log.Sync(); err == nil && durable != last {
			w.t.Fatalf("synced up to %d of %d", durable, last)
		}
		next.durable = last
	case choice < 19:
		count := 1 + w.random.IntN(len(next.entries))
		next.entries = next.entries[count:]
		err = log.Delete(first, first+uint64(count)-1)
	default:
		count := w.random.IntN(len(next.entries))
		next.entries, next.durable = next.entries[:count], first+uint64(count)-1
		err = log.Delete(first+uint64(count), last)
	}
	if err != nil {
		w.doubted = append(w.doubted, next)
		return err
	}
	w.now = next
	return nil
}

func (w *workload) check(log *seglog.Log) {
	found := contents(w.t, log)
	if !slices.ContainsFunc(append(w.doubted, w.now), func(h history) bool { return h.allows(found) }) {
		w.t.Fatalf("found %v; had %v, synced up to %d", outline(found), outline(w.now.entries), w.now.durable)
	}
	_, last := log.Bounds()
	w.now, w.doubted = history{entries: found, durable: last}, nil
}

func TestCrashAtAnyPointKeepsWhatWasSyncedAndInventsNothing(t *testing.T) {
	for seed := range uint64(60) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &workload{t: t, random: rand.New(rand.NewPCG(seed, 1))}
			dir, fsys := t.TempDir(), crashdisk.New()
			for range 25 {
				calls, losesPower := 1+w.random.IntN([]int{10, 150}[w.random.IntN(2)]), w.random.IntN(3) > 0
				if losesPower {
					fsys.LosePowerAfter(calls, w.random.Uint64())
				} else {
					fsys.KillAfter(calls)
				}
				log, err := seglog.Open(fsys, dir, smallSizes())
				if err == nil {
					if _, err = fsys.List(dir); err == nil {
						w.check(log)
					}
					for err == nil {
						err = w.step(log)
					}
					_ = log.Close() // Its disk is gone.
				}
				if !errors.Is(err, crashdisk.ErrPowerLost) {
					t.Fatal(err)
				}
				must(t, fsys.LosePower(0)) // It only waits: this life is over.
				fsys = fsys.Kill()
			}
			w.check(open(t, fsys, dir))
		})
	}
}

func TestWritesThatFindTheDiskFullLoseNothingAndCanBeRetried(t *testing.T) {
	for seed := range uint64(30) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			w := &workload{t: t, random: rand.New(rand.NewPCG(seed, 2))}
			dir, fsys := t.TempDir(), crashdisk.New()
			log := open(t, fsys, dir)
			var calls atomic.Uint64
			fsys.Inject(func(op crashdisk.Op, _ string) error {
				needsRoom := []crashdisk.Op{crashdisk.OpWrite, crashdisk.OpCreate, crashdisk.OpPreallocate, crashdisk.OpRename}
				if slices.Contains(needsRoom, op) && rand.NewPCG(seed, calls.Add(1)).Uint64()%12 == 0 {
					return syscall.ENOSPC
				}
				return nil
			})
			refused := 0
			for range 150 {
				if err := w.step(log); errors.Is(err, syscall.ENOSPC) {
					refused++
					wantContents(t, log, w.now.entries)
				} else {
					must(t, err)
				}
			}
			if refused == 0 {
				t.Fatal("the disk was never full")
			}
			fsys.Inject(nil)
			_, last := log.Bounds()
			final := entries(last+1, 1, w.term+1, 100)
			store(t, log, final)
			must(t, fsys.LosePower(seed))
			wantContents(t, open(t, crashdisk.New(), dir), append(w.now.entries, final...))
		})
	}
}
