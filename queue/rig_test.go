package queue_test

import (
	"bytes"
	"testing"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/crashdisk"
)

// replica is a machine on a store with so little memory that its lanes spill.
type replica struct {
	t        testing.TB
	dir      string
	disk     *crashdisk.Disk
	store    *queue.Store
	machine  *queue.Machine
	applied  uint64
	captures *captures // Nil unless it is for ever being captured.
}

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func newReplica(t testing.TB) *replica {
	r := &replica{t: t, dir: t.TempDir(), disk: crashdisk.New()}
	r.open()
	r.machine = queue.NewMachine(r.store, format.Reader{})
	t.Cleanup(func() { must(t, r.store.Close()) })
	return r
}

func (r *replica) open() {
	store, err := queue.OpenStore(r.disk, r.dir, queue.NewBudget(budget.New(0), 256<<10))
	must(r.t, err)
	r.store = store
}

func (r *replica) apply(entry []byte) queue.Result {
	r.t.Helper()
	r.captures.beforeEntry(r.machine)
	result, err := r.machine.Apply(entry)
	must(r.t, err)
	must(r.t, r.store.Maintain())
	r.applied++
	return result
}

// reopen takes a snapshot, forgets all else, and starts again from it.
func (r *replica) reopen() {
	r.t.Helper()
	r.captures.finish()
	state := r.machine.Snapshot()
	checkpoint, err := r.store.Checkpoint(r.applied)
	must(r.t, err)
	lanes, err := checkpoint.Sync()
	must(r.t, err)
	must(r.t, r.store.Commit(lanes))
	must(r.t, r.store.Close())
	r.open()
	must(r.t, r.store.Restore(lanes))
	r.machine, err = queue.RestoreMachine(r.store, format.Reader{}, bytes.NewReader(state))
	must(r.t, err)
	r.machine.SetLeading(true)
}

// rig plays one node against two replicas, and requires them to say and hold the same.
type rig struct {
	t            testing.TB
	steady, twin *replica
	now          int64
	epoch        wire.Epoch
	sequence     uint64
	seen         uint64
	saidAt       map[uint64]int64 // When each event was handled.
	result       queue.Result
}

func newRig(t testing.TB) *rig {
	r := &rig{t: t, steady: newReplica(t), twin: newReplica(t), now: 1_700_000_000_000, epoch: wire.Epoch{Node: 1, ID: 1}}
	r.twin.captures = newCaptures(t)
	r.saidAt = map[uint64]int64{}
	r.steady.machine.SetLeading(true)
	r.twin.machine.SetLeading(true)
	return r
}

// apply applies an entry of the items, and returns its reports without handling them.
func (r *rig) apply(items []byte) (reports []wire.Report) {
	r.t.Helper()
	entry := append(wire.StartEntry(nil, wire.Time{Now: r.now}), items...)
	r.result = r.steady.apply(entry)
	other := r.twin.apply(entry)
	if len(other.Reports) != len(r.result.Reports) || other.NeedsSync != r.result.NeedsSync {
		r.t.Fatalf("the replicas' results differ: %+v and %+v", r.result, other)
	}
	for i, out := range r.result.Reports {
		if !bytes.Equal(out.Data, other.Reports[i].Data) {
			r.t.Fatalf("the replicas' reports differ:\n%x\n%x", out.Data, other.Reports[i].Data)
		}
		report, err := wire.ParseReport(bytes.Clone(out.Data))
		must(r.t, err)
		reports = append(reports, report)
	}
	return reports
}

// handle returns the events of the current epoch that are new, as a node would.
func (r *rig) handle(reports []wire.Report) (events []wire.Event) {
	r.t.Helper()
	for _, report := range reports {
		if report.Epoch != r.epoch.ID || report.LinkState != wire.InStep || report.After > r.seen {
			continue
		}
		for e := (wire.Event{}); report.Next(&e); e = (wire.Event{}) {
			if e.Number > r.seen {
				events, r.saidAt[e.Number] = append(events, e), r.now
			}
		}
		must(r.t, report.Err())
		r.seen = report.Through
	}
	return events
}

// item wraps commands as the epoch's next batch.
func (r *rig) item(build func(*wire.Batch)) []byte {
	batch := wire.Batch{Level: r.steady.machine.FeatureLevel()}
	build(&batch)
	r.sequence++
	return wire.AppendBatch(nil, r.epoch, r.sequence, r.seen, &batch)
}

func (r *rig) send(build func(*wire.Batch)) []wire.Event {
	r.t.Helper()
	return r.handle(r.apply(r.item(build)))
}

// advance lets time pass, applying an entry whenever the machine asks for one.
func (r *rig) advance(millis int64) (events []wire.Event) {
	r.t.Helper()
	end := r.now + millis
	for wake, ok := r.steady.machine.NextWake(); ok && wake <= end; wake, ok = r.steady.machine.NextWake() {
		r.now = max(r.now, wake)
		events = append(events, r.handle(r.apply(nil))...)
	}
	r.now = end
	return events
}

func (r *rig) newEpoch() {
	r.epoch.ID++
	r.sequence, r.seen = 0, 0
}

func (r *rig) info(id wire.ID) queue.Info {
	r.t.Helper()
	info, ok := r.steady.machine.Info(id)
	if !ok {
		r.t.Fatalf("queue %d does not exist", id)
	}
	return info
}

func (r *rig) requireSameState() {
	r.t.Helper()
	if a, b := r.steady.machine.Snapshot(), r.twin.machine.Snapshot(); !bytes.Equal(a, b) {
		r.t.Fatalf("the restored replica differs from the uninterrupted one:\n%x\n%x", a, b)
	}
}
