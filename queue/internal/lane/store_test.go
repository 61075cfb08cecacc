package lane_test

import (
	"bytes"
	"errors"
	"fmt"
	"math/rand/v2"
	"path/filepath"
	"sync"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestStoreAgreesWithAModelAndEndsEmpty(t *testing.T) {
	for seed := range uint64(8) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			rng := rand.New(rand.NewPCG(seed, 0))
			r, m := newReplica(t, 16<<10<<seed), newModel()
			for i := range 600 {
				m.step(rng, r.Store)
				switch n := rng.IntN(40); {
				case n == 0:
					r.checkpoint()
				case n < 30:
					must(t, r.Maintain())
				}
				if i%60 == 0 {
					m.check(t, r.Store, rng)
				}
			}
			for _, id := range m.ids {
				r.Lane(id).ReleaseRange(0, r.Lane(id).Next())
			}
			must(t, r.Maintain())
			if memory := r.MemoryBytes(); memory != 0 {
				t.Errorf("empty lanes hold %d bytes of memory", memory)
			}
			r.checkpoint()
			if files := r.paths("*"); len(files) != 1 || r.Reclaimable() != 0 {
				t.Errorf("an empty store keeps %v", files)
			}
		})
	}
}

func TestMessagesConsumedBeforeTheySpillAreNeverWritten(t *testing.T) {
	id := lane.ID{Queue: 1}
	r := newReplica(t, 1<<20)
	for round := range uint64(50) {
		r.fill(id, 200, 1000)
		r.Lane(id).ReleaseRange(1, (round+1)*200)
	}
	if files := r.paths("*"); len(files) > 0 {
		t.Fatalf("wrote %v", files)
	}
	r.checkpoint()
	if size := r.DiskBytes(); size > 1100 {
		t.Errorf("one held message takes %d bytes of disk", size)
	}
}

func TestManyNearlyEmptyQueuesShareAFile(t *testing.T) {
	const queues = 100_000
	r := newReplica(t, 0)
	for q := range uint64(queues) {
		r.fill(lane.ID{Queue: q}, 1, 20)
	}
	r.checkpoint()
	if files := r.paths("*.lane"); len(files) != 1 {
		t.Errorf("made %d files", len(files))
	}
	must(t, r.restart())
	for q := uint64(0); q < queues; q += 97 {
		r.want(lane.ID{Queue: q}, 0, 1, 20)
	}
}

func TestFanOutInOneEntryStaysNearTheBudgetAndKeepsLentBytes(t *testing.T) {
	const budget, size = 1 << 20, 300 << 10
	r := newReplica(t, budget)
	r.fill(lane.ID{}, 1, size)
	lent, err := r.Lane(lane.ID{}).Read(0)
	must(t, err)
	for q := range uint64(60) {
		id := lane.ID{Queue: q + 1}
		r.Lane(id).Append(0, body(id, 0, size))
		r.want(lane.ID{Queue: q / 2}, 0, 1, size)
		if memory := r.MemoryBytes(); memory > 4*budget {
			t.Fatalf("%d bytes in memory after %d lanes", memory, q)
		}
	}
	if !bytes.Equal(lent.Data, body(lane.ID{}, 0, size)) {
		t.Error("bytes returned by Read changed before Maintain")
	}
}

func TestHeldMessagesPinLittle(t *testing.T) {
	const n = 40_000
	id := lane.ID{Queue: 1}
	r := newReplica(t, 1<<20)
	r.fill(id, n, 1000)
	r.checkpoint()
	for seq := uint64(0); seq < n; seq += 1000 {
		r.Lane(id).ReleaseRange(seq+1, seq+1000)
	}
	must(t, r.Maintain())
	if got := r.Reclaimable(); got < n*990 {
		t.Errorf("only %d bytes are said to be reclaimable", got)
	}
	r.index-- // An idle shard checkpoints the same entry again.
	r.checkpoint()
	if size := r.DiskBytes(); size > 50_000 || r.Reclaimable() != 0 {
		t.Errorf("40 held messages keep %d bytes", size)
	}
	must(t, r.restart())
	for seq := uint64(0); seq < n; seq += 1000 {
		r.want(id, seq, seq+1, 1000)
	}
}

func TestRestoreReadsNoMessagesAndASeekReadsFew(t *testing.T) {
	const n = 300_000
	id := lane.ID{Queue: 1}
	r := newReplica(t, 1<<20)
	r.fill(id, n, 100)
	r.checkpoint()
	must(t, r.Close())
	reads := 0
	r.disk.Inject(func(op crashdisk.Op, path string) error {
		if op == crashdisk.OpRead && filepath.Ext(path) == ".lane" {
			reads++
		}
		return nil
	})
	r.open()
	must(t, r.Restore(r.snapshot))
	if reads != 0 {
		t.Errorf("Restore made %d reads", reads)
	}
	if seq, err := r.Lane(id).SeekTime(n - 5); seq != n-5 || err != nil || reads > 130 {
		t.Errorf("SeekTime gave %d, %v after %d reads", seq, err, reads)
	}
}

func TestReadersFollowTheOwnerThroughSpillsAndRewrites(t *testing.T) {
	const n = 30_000
	id := lane.ID{Queue: 1}
	r := newReplica(t, 256<<10)
	l := r.Lane(id)
	l.Share()
	var readers, finished sync.WaitGroup
	for range 3 {
		readers.Add(1)
		finished.Go(func() {
			reader, kept, atEnd := l.NewReader(), 0, sync.OnceFunc(readers.Done)
			defer atEnd()
			for from := uint64(0); ; {
				<-reader.Grown(from)
				records, err := reader.Read(from)
				if err != nil {
					if !errors.Is(err, lane.ErrClosed) || kept != n/10 {
						t.Errorf("a reader ended with %v after %d kept messages", err, kept)
					}
					return
				}
				for _, record := range records {
					if record.Seq < from || !bytes.Equal(record.Data, body(id, record.Seq, 200)) {
						t.Errorf("bad record %d", record.Seq)
					}
					if from = record.End(); from%10 == 0 {
						kept++
					}
				}
				if from == n {
					atEnd()
				}
			}
		})
	}
	for seq := uint64(0); seq < n; seq += 1000 {
		r.fill(id, 1000, 200)
		for old := max(seq, 3000) - 3000; old+2000 < seq; old += 10 {
			l.ReleaseRange(old, old+9)
		}
		if seq%4000 == 0 {
			r.checkpoint()
		}
	}
	readers.Wait()
	r.Drop(id)
	finished.Wait()
}

func BenchmarkAppendReadRelease(b *testing.B) {
	for _, size := range []int{16, 1024} {
		for name, backlog := range map[string]uint64{"memory": 0, "disk": uint64(64 << 20 / size)} {
			b.Run(fmt.Sprint(name, "/", size), func(b *testing.B) {
				s, err := lane.Open(disk.OS{}, b.TempDir(), lane.NewBudget(0))
				must(b, err)
				defer func() { must(b, s.Close()) }()
				l, data := s.Lane(lane.ID{}), make([]byte, size)
				for range backlog {
					l.Append(0, data)
				}
				b.ReportAllocs()
				for seq := uint64(0); b.Loop(); seq++ {
					l.Append(0, data)
					if _, err := l.Read(seq); err != nil {
						b.Fatal(err)
					}
					if l.Release(seq); seq%256 == 0 {
						must(b, s.Maintain())
					}
				}
			})
		}
	}
}
