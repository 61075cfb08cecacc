package replica

import (
	"io"
	"runtime"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/raftstore"
)

// A replica's snapshot names the messages, which stay in the store. The machine's part can be
// large all the same, so it is written and read in pieces.
//
//	version | index of the last entry | store's snapshot length+bytes | machine's snapshot
//
// Both parts are empty in the one that a plain log starts from.
const snapshotVersion = 1

// image is the head of a snapshot.
type image struct {
	index uint64
	store []byte
	// machine reads on after the head.
	machine io.Reader
}

func (i image) writeTo(w io.Writer) error {
	_, err := w.Write(codec.AppendBytes(codec.AppendUints(nil, snapshotVersion, i.index), i.store))
	return err
}

func readImage(from io.Reader) (i image, err error) {
	c := codec.StreamDecoder(from)
	c.In.Version("a shard's snapshot", snapshotVersion)
	codec.Uints(c, &i.index)
	c.Bytes(&i.store)
	i.machine = c.Rest()
	return i, c.In.Err()
}

// capture is a checkpoint on its way to the disk.
type capture struct {
	replica                *Replica
	lanes                  *queue.Checkpoint
	state                  *queue.Capture
	logBytes, machineBytes int64
	image
}

var _ raftstore.Preparer = (*raftLog)(nil)

// PrepareSnapshot implements raftstore.Preparer.
func (j *raftLog) PrepareSnapshot() { j.replica.spillAhead() }

// spillAhead writes the lanes' tails between entries, so that capture finds few. Entries make new
// ones meanwhile, so it gives up after a few times as many as there were.
func (r *Replica) spillAhead() {
	const passes = 4
	for done, most, goOn := 0, 0, true; goOn; done++ {
		goOn = false
		_ = r.View(func(*queue.Machine) error { // What fails here fails again in capture.
			left := r.store.StridesToSpill()
			if done == 0 {
				most = passes * left
			}
			goOn = left > 0 && done < most && r.store.SpillStride() == nil
			return nil
		})
	}
}

// capture must be followed by Done, unless it fails.
func (r *Replica) capture() (*capture, error) {
	c := &capture{replica: r}
	err := r.View(func(machine *queue.Machine) (err error) {
		c.index, c.logBytes = r.Applied(), r.unsaved.Load()
		if c.lanes, err = r.store.Checkpoint(c.index); err == nil {
			c.state = machine.Capture()
		}
		return err
	})
	return c, err
}

// Save makes the messages durable and writes the snapshot that needs them.
func (c *capture) Save(w io.Writer) (err error) {
	if c.store, err = c.lanes.Sync(); err != nil {
		c.replica.haltIfDamaged(err)
		return err
	}
	err = c.writeTo(w)
	for more := true; more && err == nil; {
		more, err = c.saveStride(w)
	}
	return err
}

// longestRest bounds the pause after a stride, which may only have been slow to get a processor.
const longestRest = 2 * time.Millisecond

// saveStride rests for as long as it has held the machine, so that entries have most of its time.
func (c *capture) saveStride(w io.Writer) (more bool, err error) {
	var piece []byte
	var held time.Duration
	err = c.replica.View(func(*queue.Machine) (err error) {
		began := time.Now()
		piece, more, err = c.state.Next()
		held = time.Since(began)
		return err
	})
	if err != nil {
		return false, err
	}
	c.machineBytes += int64(len(piece))
	if _, err = w.Write(piece); more {
		time.Sleep(min(held, longestRest))
	}
	return more, err
}

// Done gives back the files that only older snapshots needed.
func (c *capture) Done(saved bool) {
	r := c.replica
	r.mu.Lock()
	c.state.Close()
	r.mu.Unlock()
	if saved {
		r.unsaved.Add(-c.logBytes)
		r.checkpoints.machineBytes.Store(c.machineBytes)
		r.commit(c.image)
	}
}

func (r *Replica) commit(durable image) {
	if err := r.store.Commit(durable.store); err != nil {
		r.haltIfDamaged(err)
		r.set.options.Log.Warn("cannot delete files that are no longer needed", "shard", r.id, "error", err)
	}
}

// restore replaces the replica's state with a snapshot's.
func (r *Replica) restore(from io.Reader) (image, error) {
	saved, err := readImage(from)
	if err != nil || len(saved.store) == 0 {
		return image{}, err
	}
	err = r.exclusively(func() error {
		if err := r.store.Restore(saved.store); err != nil {
			return err
		}
		r.dropMachine()
		state := &io.LimitedReader{R: saved.machine, N: unlimited}
		machine, err := queue.RestoreMachine(r.store, format.Reader{}, state)
		if err != nil {
			if r.Group() != nil { // It is in service, and nobody may read or save the empty machine.
				r.halt(err)
			}
			return err
		}
		r.machine, r.speaking = machine, false
		r.level.Store(uint64(machine.FeatureLevel()))
		r.applied.Store(saved.index)
		r.unsaved.Store(0)
		r.checkpoints.machineBytes.Store(unlimited - state.N)
		return nil
	})
	return saved, err
}

const (
	// unlimited makes an io.LimitedReader a counter.
	unlimited = 1 << 62
	// largeState is the footprint that is worth a collection of its own.
	largeState = 16 << 20
)

// dropMachine lets the next machine have the memory of this one. The caller holds mu.
func (r *Replica) dropMachine() {
	large := r.machine.Footprint() >= largeState
	if r.machine = queue.NewMachine(r.store, format.Reader{}); large {
		runtime.GC()
	}
}
