package lane_test

import (
	"bytes"
	"encoding/binary"
	"maps"
	"math/rand/v2"
	"path/filepath"
	"slices"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/test/crashdisk"
)

// replica is a store on a disk that can crash, and its last durable snapshot.
type replica struct {
	*lane.Store
	t         testing.TB
	disk      *crashdisk.Disk
	dir       string
	budget    int64
	index     uint64
	snapshot  []byte
	bytesRead atomic.Int64 // From files of messages.
}

type countingFS struct {
	disk.FS
	read *atomic.Int64
}

func (c countingFS) Open(path string) (disk.File, error) { return c.count(path, c.FS.Open) }

func (c countingFS) Create(path string) (disk.File, error) { return c.count(path, c.FS.Create) }

func (c countingFS) count(path string, open func(string) (disk.File, error)) (disk.File, error) {
	f, err := open(path)
	if err != nil || filepath.Ext(path) != ".lane" && filepath.Ext(path) != ".adopted" {
		return f, err
	}
	return countingFile{f, c.read}, nil
}

type countingFile struct {
	disk.File
	read *atomic.Int64
}

func (f countingFile) ReadAt(p []byte, offset int64) (int, error) {
	f.read.Add(int64(len(p)))
	return f.File.ReadAt(p, offset)
}

func newReplica(t testing.TB, budget int64) *replica {
	r := &replica{t: t, disk: crashdisk.New(), dir: t.TempDir(), budget: budget}
	r.open()
	t.Cleanup(func() { must(t, r.Close()) })
	return r
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func (r *replica) open() {
	r.t.Helper()
	store, err := lane.Open(countingFS{r.disk, &r.bytesRead}, r.dir, lane.NewBudget(r.budget))
	must(r.t, err)
	r.Store = store
}

// restart opens the directory again, and returns the error of Restore.
func (r *replica) restart() error {
	must(r.t, r.Close())
	r.disk = crashdisk.New()
	r.open()
	if r.snapshot == nil {
		return nil
	}
	return r.Restore(r.snapshot)
}

func (r *replica) tryCheckpoint() error {
	r.index++
	c, err := r.Checkpoint(r.index)
	if err != nil {
		return err
	}
	snapshot, err := c.Sync()
	if err != nil {
		return err
	}
	r.snapshot = snapshot
	return r.Commit(snapshot)
}

func (r *replica) checkpoint() {
	r.t.Helper()
	must(r.t, r.tryCheckpoint())
}

// fill appends n messages, with a Maintain for every 64.
func (r *replica) fill(id lane.ID, n, size int) {
	r.t.Helper()
	l := r.Lane(id)
	for i := range n {
		l.Append(int64(l.Next()), body(id, l.Next(), size))
		if i%64 == 63 || i == n-1 {
			must(r.t, r.Maintain())
		}
	}
}

// want reads back what fill wrote.
func (r *replica) want(id lane.ID, from, to uint64, size int) {
	r.t.Helper()
	for seq := from; seq < to; seq++ {
		record, err := r.Lane(id).Read(seq)
		must(r.t, err)
		if !bytes.Equal(record.Data, body(id, seq, size)) {
			r.t.Fatalf("message %d of %v has the wrong body", seq, id)
		}
	}
}

func (r *replica) paths(pattern string) []string {
	paths, err := filepath.Glob(filepath.Join(r.dir, pattern))
	must(r.t, err)
	return paths
}

func body(id lane.ID, seq uint64, size int) []byte {
	word := binary.LittleEndian.AppendUint64(nil, (seq+1)*0x9e3779b97f4a7c15+id.Queue<<8+uint64(id.Level))
	return bytes.Repeat(word, size/8+1)[:size]
}

// model is what a store should hold: for each live sequence, its record.
type model struct {
	lanes map[lane.ID]*modelLane
	ids   []lane.ID
	made  uint64
	now   int64
}

type modelLane struct {
	next uint64
	live map[uint64]lane.Record
}

func newModel() *model { return &model{lanes: map[lane.ID]*modelLane{}} }

func (m *model) clone() *model {
	c := &model{lanes: map[lane.ID]*modelLane{}, ids: slices.Clone(m.ids), made: m.made, now: m.now}
	for id, l := range m.lanes {
		c.lanes[id] = &modelLane{l.next, maps.Clone(l.live)}
	}
	return c
}

// step makes one random change to the model and to each store.
func (m *model) step(rng *rand.Rand, stores ...*lane.Store) {
	if len(m.ids) < 5 {
		m.made++
		id := lane.ID{Queue: m.made / 2, Level: uint16(m.made % 2)}
		m.ids, m.lanes[id] = append(m.ids, id), &modelLane{live: map[uint64]lane.Record{}}
	}
	which := rng.IntN(len(m.ids))
	id := m.ids[which]
	l := m.lanes[id]
	release := func(from, to uint64) {
		for seq := from; seq < to; seq++ {
			delete(l.live, seq)
		}
		for _, s := range stores {
			s.Lane(id).ReleaseRange(from, to)
		}
	}
	switch n := rng.IntN(100); {
	case n < 10:
		m.fanOut(rng, stores)
	case n < 14:
		m.copyRecord(rng, id, stores)
	case n < 50:
		size := []int{0, 10, 300, 3000, 40_000}[rng.IntN(5)]
		for range 1 + rng.IntN(min(60, 100_000/(size+1))) {
			m.now += int64(rng.IntN(4) / 3)
			r := lane.Record{Seq: l.next, Span: uint32(1 + rng.IntN(10)/9*4), At: m.now, Data: body(id, l.next, size)}
			for ; l.next < r.End(); l.next++ {
				l.live[l.next] = r
			}
			for _, s := range stores {
				s.Lane(id).AppendSpan(r.At, r.Span, r.Data)
			}
		}
	case n < 75:
		for range 40 {
			seq := rng.Uint64N(l.next + 1)
			release(seq, seq+1)
		}
	case n < 99:
		from := rng.Uint64N(l.next+1) * uint64(rng.IntN(2))
		release(from, from+rng.Uint64N(200))
	default:
		m.ids = slices.Delete(m.ids, which, which+1)
		delete(m.lanes, id)
		for _, s := range stores {
			s.Drop(id)
		}
	}
}

func (m *model) appendTo(id lane.ID, data []byte, stores []*lane.Store) {
	l := m.lanes[id]
	l.live[l.next] = lane.Record{Seq: l.next, Span: 1, At: m.now, Data: data}
	l.next++
	for _, s := range stores {
		s.Lane(id).Append(m.now, data)
	}
}

// fanOut gives some of the lanes the same few records.
func (m *model) fanOut(rng *rand.Rand, stores []*lane.Store) {
	size, skipped := []int{300, 3000, 70_000}[rng.IntN(3)], rng.IntN(3)
	for range 1 + rng.IntN(min(80, 100_000/size)) {
		data := body(lane.ID{}, rng.Uint64(), size)
		for _, s := range stores {
			s.BeginCopies(data, 1000)
		}
		for _, id := range m.ids {
			if rng.IntN(4) >= skipped {
				m.appendTo(id, data, stores)
			}
		}
		for _, s := range stores {
			s.EndCopies()
		}
	}
}

// copyRecord moves a late record to another lane with another start, as a dead letter does.
func (m *model) copyRecord(rng *rand.Rand, from lane.ID, stores []*lane.Store) {
	l := m.lanes[from]
	r, live := l.live[l.next-1-rng.Uint64N(3)]
	if !live || r.Span > 1 {
		return
	}
	copies := 1 + rng.IntN(2)*1000
	for _, s := range stores {
		_ = s.Lane(from).BeginCopiesOf(r.Seq, copies) // If the disk has lost power, the next write says so.
		s.Lane(from).Release(r.Seq)
	}
	delete(l.live, r.Seq)
	data := slices.Concat(body(from, r.Seq, rng.IntN(40)), r.Data[min(rng.IntN(40), len(r.Data)):])
	m.appendTo(m.ids[rng.IntN(len(m.ids))], data, stores)
	for _, s := range stores {
		s.EndCopies()
	}
}

// check compares every way of reading the store with the model.
func (m *model) check(t *testing.T, s *lane.Store, rng *rand.Rand) {
	t.Helper()
	for _, id := range m.ids {
		want, l := m.lanes[id], s.Lane(id)
		if l.Next() != want.next || l.Len() != uint64(len(want.live)) {
			t.Fatalf("%v has %d of %d, want %d of %d", id, l.Len(), l.Next(), len(want.live), want.next)
		}
		same := func(got lane.Record, seq uint64) {
			t.Helper()
			if r := want.live[seq]; got.Seq != r.Seq || got.Span != r.Span || got.At != r.At || !bytes.Equal(got.Data, r.Data) {
				t.Fatalf("%v, sequence %d: got record %d+%d at %d, want %d+%d at %d", id, seq, got.Seq, got.Span, got.At, r.Seq, r.Span, r.At)
			}
		}
		for _, seq := range rng.Perm(int(want.next))[:min(want.next, 30)] {
			got, err := l.Read(uint64(seq))
			if _, live := want.live[uint64(seq)]; live != (err == nil) {
				t.Fatalf("%v, sequence %d: live is %v, and Read says %v", id, seq, live, err)
			}
			same(got, uint64(seq))
		}
		at, found := rng.Int64N(m.now+2), want.next
		reader, from := l.NewReader(), uint64(0)
		var batch []lane.Record
		for _, seq := range slices.Sorted(maps.Keys(want.live)) {
			got, err := l.Read(seq)
			must(t, err)
			same(got, seq)
			if got.At >= at {
				found = min(found, seq)
			}
			if seq >= from {
				if len(batch) == 0 {
					batch, err = reader.Read(from)
					must(t, err)
				}
				same(batch[0], seq)
				from, batch = batch[0].End(), batch[1:]
			}
		}
		if rest, err := reader.Read(from); len(rest)+len(batch) > 0 || err != nil {
			t.Fatalf("%v: a reader found more than is live (%v)", id, err)
		}
		if got, err := l.SeekTime(at); got != found || err != nil {
			t.Fatalf("%v: SeekTime(%d) = %d, %v, want %d", id, at, got, err, found)
		}
	}
}
