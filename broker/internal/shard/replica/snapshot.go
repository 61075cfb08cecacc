package replica

import (
	"bytes"
	"io"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
)

// A replica's snapshot is small: it names the messages, which stay in the store.
//
//	version | index of the last entry | store's snapshot length+bytes | machine's snapshot
//
// Both parts are empty in the one that a plain log starts from.
const snapshotVersion = 1

type image struct {
	index          uint64
	store, machine []byte
}

func (i image) writeTo(w io.Writer) error {
	head := codec.AppendUints(nil, snapshotVersion, i.index)
	if _, err := w.Write(codec.AppendBytes(head, i.store)); err != nil {
		return err
	}
	_, err := w.Write(i.machine)
	return err
}

func readImage(from io.Reader) (image, error) {
	data, err := io.ReadAll(from)
	if err != nil {
		return image{}, err
	}
	in := codec.NewReader(data)
	in.Version("a shard's snapshot", snapshotVersion)
	// The store's part is kept, and must not pin the machine's.
	return image{in.Uint(), bytes.Clone(in.Bytes()), in.Rest()}, in.Err()
}

// capture is a checkpoint on its way to the disk.
type capture struct {
	replica  *Replica
	lanes    *queue.Checkpoint
	logBytes int64
	image
}

func (r *Replica) capture() (*capture, error) {
	c := &capture{replica: r}
	err := r.View(func(machine *queue.Machine) (err error) {
		c.index, c.logBytes = r.Applied(), r.unsaved.Load()
		if c.lanes, err = r.store.Checkpoint(c.index); err == nil {
			c.machine = machine.Snapshot()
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
	return c.writeTo(w)
}

// Done gives back the files that only older snapshots needed.
func (c *capture) Done(saved bool) {
	if saved {
		c.replica.unsaved.Add(-c.logBytes)
		c.replica.commit(c.image)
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
	err = r.View(func(*queue.Machine) error {
		if err := r.store.Restore(saved.store); err != nil {
			return err
		}
		machine, err := queue.RestoreMachine(r.store, format.Reader{}, saved.machine)
		if err != nil {
			return err
		}
		r.machine, r.speaking = machine, false
		r.level.Store(uint64(machine.FeatureLevel()))
		r.applied.Store(saved.index)
		r.unsaved.Store(0)
		return nil
	})
	return saved, err
}
