package replica

import (
	"errors"
	"fmt"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/raftstore"
)

// ClassicDir holds the classic queues, inside Options.Dir.
const ClassicDir = "classic"

const (
	// quiesceAfter is the idle time after which the log records that it is complete.
	quiesceAfter = 100 * time.Millisecond
	// inlineSyncBytes is the size up to which a lone entry is synced on the spot,
	// since handing it over would cost more than the overlap gains.
	inlineSyncBytes = 16 << 10
	// maxCheckpointsBehind bounds the log while checkpoints are slower than it is.
	maxCheckpointsBehind = 4
)

// localLog is the journal of this node's classic queues: a log with no Raft.
// One goroutine appends each entry and applies it at once. Only what the entry says
// waits for an fsync, if the machine asks for one.
type localLog struct {
	replica   *Replica
	log       *raftstore.Log
	snapshots *raftstore.Snapshots
	gate      *gate

	stop, stopped chan struct{}
}

func openLocal(s *Set) (*localLog, error) {
	dir := filepath.Join(s.options.Dir, ClassicDir)
	snapshots, err := raftstore.OpenSnapshots(s.options.FS, filepath.Join(dir, "snapshots"))
	if err != nil {
		return nil, err
	}
	r, err := newReplica(s, shard.Local(s.transport.Node()), filepath.Join(dir, "lanes"))
	if err != nil {
		return nil, err
	}
	j := &localLog{replica: r, snapshots: snapshots, stop: make(chan struct{}), stopped: make(chan struct{})}
	r.journal = j
	if err := j.recover(dir); err != nil {
		if j.log != nil {
			err = errors.Join(err, j.log.Close())
		}
		return nil, errors.Join(err, r.store.Close())
	}
	s.replicas.Put(r.id, r)
	return j, nil
}

func (j *localLog) start() {
	j.gate = startGate(j.replica, j.log)
	j.replica.role.set(true, 0)
	j.replica.repairer.start()
	go j.run()
}

// recover replays the log over the snapshot. A first start makes the log's directory,
// then an empty snapshot, and only then other files, so the loss of either is noticed.
func (j *localLog) recover(dir string) error {
	r, logDir, snapshotDir := j.replica, filepath.Join(dir, "log"), filepath.Join(dir, "snapshots")
	_, snapshot, err := j.snapshots.Load()
	if err != nil {
		return err
	}
	if snapshot == nil {
		return j.begin(logDir, snapshotDir)
	}
	r.store.KeepSnapshot() // A start that is refused for its log must have deleted nothing.
	saved, err := r.restore(snapshot)
	if err = errors.Join(err, snapshot.Close()); err != nil {
		return fmt.Errorf("cannot restore the snapshot in %s: %w", snapshotDir, err)
	}
	if _, err := r.set.options.FS.List(logDir); disk.IsMissing(err) {
		return disk.Corrupt(logDir, "it is missing")
	}
	if j.log, err = raftstore.OpenLog(r.set.options.FS, logDir); err != nil {
		return err
	}
	if len(saved.store) > 0 {
		r.commit(saved)
	}
	err = j.log.Replay(saved.index+1, func(index uint64, entry []byte) error {
		return r.apply(index, entry, func(queue.Result) error { return nil })
	})
	if err != nil {
		return fmt.Errorf("cannot replay %s: %w", logDir, err)
	}
	r.rest()
	// A snapshot may be ahead of a log that lost its unsynced tail.
	return j.log.CutThrough(saved.index)
}

func (j *localLog) begin(logDir, snapshotDir string) (err error) {
	r := j.replica
	if j.log, err = raftstore.OpenLog(r.set.options.FS, logDir); err != nil {
		return err
	}
	lanes, err := r.set.options.FS.List(r.dir)
	if err != nil && !disk.IsMissing(err) {
		return err
	}
	if len(lanes) > 0 || j.log.BytesAfter(0) > 0 {
		return disk.Corrupt(snapshotDir, "its snapshot is missing")
	}
	return j.snapshots.Save(0, image{}.writeTo)
}

func (j *localLog) run() {
	defer close(j.stopped)
	if err := j.serve(); err != nil && j.replica.open.Err() == nil {
		j.replica.halt(err)
	}
}

func (j *localLog) serve() error {
	r := j.replica
	// Nothing may come first: a Quiesce would forget what the lost tail delivered.
	if err := j.commitItem(wire.AppendRecovered); err != nil {
		return err
	}
	idle := time.NewTimer(quiesceAfter)
	defer idle.Stop()
	timing, timedFrom := true, r.Applied()
	for {
		select {
		case <-r.inbox.ready:
			if err := j.commitNext(); err != nil {
				return err
			}
		case <-idle.C:
			timing = false
			if r.Applied() == timedFrom {
				if err := j.quiesce(); err != nil {
					return err
				}
				j.gate.syncSoon(r.Applied())
				timedFrom = r.Applied()
			}
		case <-j.stop:
			r.role.set(false, 0) // This node's link has drained; others must not keep it busy.
			return j.quiesce()
		}
		if !timing && r.Applied() != timedFrom {
			timing, timedFrom = true, r.Applied()
			idle.Reset(quiesceAfter)
		}
	}
}

func (j *localLog) quiesce() error {
	quiet := true
	err := j.replica.View(func(machine *queue.Machine) error {
		quiet = machine.Quiet()
		return nil
	})
	if err != nil || quiet {
		return err
	}
	return j.commitItem(wire.AppendQuiesce)
}

// commitItem commits an entry of the replica's own, ahead of the inbox.
func (j *localLog) commitItem(item func([]byte) []byte) error {
	return j.commit(item(wire.StartEntry(nil, j.replica.entryTime())))
}

// commitNext takes one entry from the inbox, and signals again if more wait.
func (j *localLog) commitNext() error {
	r := j.replica
	taken := r.inbox.take(0)
	if taken == nil {
		return nil
	}
	if err := j.commit(stamp(taken, r.entryTime())); err != nil {
		return err
	}
	r.inbox.recycle(taken)
	if !r.inbox.empty() {
		r.inbox.ready.Raise()
	}
	j.limitLog()
	return nil
}

func (j *localLog) commit(entry []byte) error {
	r := j.replica
	index := r.Applied() + 1
	if err := r.untilRoom(func() error { return j.log.Append(index, entry) }); err != nil {
		return err
	}
	defer r.rest()
	return r.apply(index, entry, func(result queue.Result) error {
		inline := result.NeedsSync && len(entry) <= inlineSyncBytes && r.inbox.empty()
		return j.gate.pass(index, result, inline)
	})
}

func (j *localLog) limitLog() {
	r := j.replica
	between := r.checkpoints.logBetween()
	if r.unsaved.Load() >= between {
		r.checkpoints.start()
	}
	if r.unsaved.Load() > maxCheckpointsBehind*between {
		r.checkpoints.await()
	}
}

func (j *localLog) checkpoint() error {
	j.replica.spillAhead()
	c, err := j.replica.capture()
	if err != nil {
		return err
	}
	err = j.snapshots.Save(c.index, c.Save)
	if c.Done(err == nil); err != nil {
		return err
	}
	return j.log.CutThrough(c.index)
}

func (j *localLog) close() error {
	close(j.stop)
	<-j.stopped
	j.gate.close()
	j.replica.checkpoints.close()
	return j.log.Close()
}
