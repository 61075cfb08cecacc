package lane_test

import (
	"bytes"
	"math/rand/v2"
	"sync"
	"testing"

	"github.com/warrenmq/warren/queue/internal/lane"
)

// fanOut appends data to the lanes of queues from first on.
func (r *replica) fanOut(data []byte, first, queues uint64) {
	r.BeginCopies(data, int(queues))
	for q := range queues {
		r.Lane(lane.ID{Queue: first + q}).Append(0, data)
	}
	r.EndCopies()
	must(r.t, r.Maintain())
}

func TestABodyForManyLanesIsStoredReadAndFetchedOnce(t *testing.T) {
	const queues, size = 1000, 2 << 20
	const once = size + queues*200
	leader, follower, data := newReplica(t, 256<<10), newReplica(t, 256<<10), body(lane.ID{}, 0, size)
	leader.fanOut(data, 0, queues)
	leader.checkpoint()
	if stored := leader.DiskBytes(); stored > once {
		t.Errorf("stored %d bytes", stored)
	}
	if copied := catchUp(t, follower, leader); copied > once {
		t.Errorf("fetched %d bytes", copied)
	}
	for q := range uint64(queues) {
		l := follower.Lane(lane.ID{Queue: q})
		record, err := l.Read(0)
		must(t, err)
		if len(record.Data) != size || q%100 == 99 && !bytes.Equal(record.Data, data) {
			t.Fatalf("queue %d has the wrong body", q)
		}
		l.Release(0)
		must(t, follower.Maintain())
	}
	if read := follower.bytesRead.Load(); read > once {
		t.Errorf("read %d bytes", read)
	}

	before := leader.bytesRead.Load()
	for q := range uint64(queues) {
		leader.Drop(lane.ID{Queue: q})
	}
	leader.checkpoint()
	if read, stored := leader.bytesRead.Load()-before, leader.DiskBytes(); read != 0 || stored != 0 {
		t.Errorf("dropping the lanes read %d bytes and left %d", read, stored)
	}
}

func TestReferencesCostRunsAndNotRecords(t *testing.T) {
	const queues, messages = 130, 640
	for name, c := range map[string]struct{ audiences, most uint64 }{"steady": {1, 30}, "alternating": {2, 300}} {
		r := newReplica(t, 0)
		for i := range uint64(messages) {
			r.fanOut(body(lane.ID{}, i, 300), i%c.audiences*queues, queues)
		}
		r.checkpoint()
		if perLane := uint64(len(r.snapshot)) / (c.audiences * queues); perLane > c.most || r.DiskBytes() > messages*queues*10 {
			t.Errorf("%s: %d bytes of snapshot a lane, and %d of disk", name, perLane, r.DiskBytes())
		}
	}
}

func TestScatteredSmallBodiesStopBeingSharedBeforeLargeOnes(t *testing.T) {
	const queues = 1000
	r := newReplica(t, 0)
	small, large := body(lane.ID{}, 1, 300), body(lane.ID{}, 2, 4000)
	scatter := func(data []byte) int64 {
		for q := range uint64(queues) {
			l := r.Lane(lane.ID{Queue: q})
			l.AppendSpan(0, 100, nil) // Too long a gap for a run to go on.
		}
		r.fanOut(data, 0, queues)
		return r.ExtraRuns()
	}
	for range 40 {
		scatter(small)
	}
	if runs := scatter(small); runs != 32<<10 || scatter(large) != runs+queues {
		t.Errorf("small bodies made %d runs, and with a large one there are %d", runs, r.ExtraRuns())
	}
}

func TestAReaderOfSharedBodiesRacesTheirRelease(t *testing.T) {
	const n, size = 3000, 400
	r, id := newReplica(t, 64<<10), lane.ID{}
	l := r.Lane(id)
	l.Share()
	var reading sync.WaitGroup
	reading.Go(func() {
		reader, kept := l.NewReader(), 0
		for from := uint64(0); from < n; {
			<-reader.Grown(from)
			records, err := reader.Read(from)
			for _, record := range records {
				if from = record.End(); !bytes.Equal(record.Data, body(id, record.Seq, size)) {
					t.Errorf("bad record %d", record.Seq)
				} else if from%3 == 0 {
					kept++
				}
			}
			if err != nil || from == n && kept != n/3 {
				t.Errorf("the reader ended with %v after %d kept records", err, kept)
				return
			}
		}
	})
	for seq := range uint64(n) {
		data := body(id, seq, size)
		r.BeginCopies(data, int(seq%5)*1000)
		l.Append(0, data)
		r.EndCopies()
		if old := seq - 200; old < n && (old+1)%3 != 0 {
			l.Release(old)
		}
		if must(t, r.Maintain()); seq%1000 == 0 {
			r.checkpoint()
		}
	}
	reading.Wait()
}

func TestACheckpointCopiesNothingAndIgnoresLaterChanges(t *testing.T) {
	const lanes, records = 5000, 60_000
	deep, rng := lane.ID{Queue: lanes}, rand.New(rand.NewPCG(1, 4))
	busy, still := newReplica(t, 0), newReplica(t, 0)
	order := rng.Perm(records)
	for _, r := range []*replica{busy, still} {
		for q := range uint64(lanes) {
			r.fill(lane.ID{Queue: q}, 1, 8)
		}
		r.fill(deep, records, 8)
		r.checkpoint()
		for _, seq := range order[:records/2] {
			r.Lane(deep).Release(uint64(seq))
		}
		must(t, r.Maintain())
	}
	var c *lane.Checkpoint
	var err error
	if allocations := testing.AllocsPerRun(1, func() { c, err = busy.Checkpoint(2) }); allocations > 20 {
		t.Errorf("a checkpoint made %v allocations", allocations)
	}
	must(t, err)
	change := func(seqs []int) {
		for _, seq := range seqs {
			busy.Lane(deep).Release(uint64(seq))
			busy.Drop(lane.ID{Queue: uint64(seq % lanes)})
		}
		must(t, busy.Maintain())
	}
	change(order[records/2:][:1000])
	var syncing sync.WaitGroup
	syncing.Go(func() { busy.snapshot, err = c.Sync() })
	change(order[records/2:])
	syncing.Wait()
	must(t, err)
	if still.checkpoint(); !bytes.Equal(busy.snapshot, still.snapshot) {
		t.Fatal("later changes are in the snapshot")
	}
	must(t, busy.restart())
	for _, seq := range order[records/2:][:200] {
		busy.want(deep, uint64(seq), uint64(seq)+1, 8)
	}
}
