package snapfile

import (
	"bufio"
	"errors"
	"io"

	"github.com/warrenmq/warren/internal/disk"
)

// writeBackBytes keeps the sync of a large snapshot short, since the syncs of logs can wait for it.
const writeBackBytes = 8 << 20

var errCancelled = errors.New("the snapshot was cancelled")

// Writer takes the state of a new snapshot. It is a raft.SnapshotSink.
type Writer struct {
	store    *Store
	snapshot Snapshot
	file     disk.File
	buffer   *bufio.Writer // It repeats its first failure, so none is missed.
	finished bool
	outcome  error
}

// Create starts a snapshot of the state after the entry at index.
func (s *Store) Create(index uint64, description []byte) (*Writer, error) {
	number := s.issue()
	w := &Writer{
		store:    s,
		snapshot: Snapshot{Number: number, Index: index, Description: description, Path: s.dir.Path(number)},
	}
	var err error
	if w.file, err = s.dir.FS.Create(w.snapshot.Path); err != nil {
		return nil, err
	}
	w.buffer = bufio.NewWriterSize(io.NewOffsetWriter(w.file, 0), bufferBytes)
	w.snapshot.begin()
	if _, err := w.buffer.Write(w.snapshot.head()); err != nil {
		return nil, errors.Join(err, w.Cancel())
	}
	return w, nil
}

// ID returns what the snapshot will be known by.
func (w *Writer) ID() string { return w.snapshot.ID() }

func (w *Writer) Write(p []byte) (int, error) {
	if w.finished {
		return 0, errors.New("write to a finished snapshot")
	}
	n, err := w.buffer.Write(p)
	if w.snapshot.extend(p[:n]); w.snapshot.StateBytes%writeBackBytes < int64(n) {
		w.file.StartWriteBack()
	}
	return n, err
}

// Close makes the snapshot durable and current, unless the current one is at a
// later index. After a failure a restart may find either. A second call returns
// what the first did.
func (w *Writer) Close() error {
	if w.finished {
		return w.outcome
	}
	dir := w.store.dir
	err := w.buffer.Flush()
	if err == nil {
		err = w.file.Sync()
	}
	if err = errors.Join(err, w.file.Close()); err == nil {
		err = dir.FS.SyncDir(dir.Dir)
	}
	if err == nil {
		err = w.store.install(w.snapshot)
	} else {
		dir.Discard(w.snapshot.Number)
	}
	w.finished, w.outcome = true, err
	return err
}

// Cancel abandons the snapshot, unless Close came first. It never fails.
func (w *Writer) Cancel() error {
	if !w.finished {
		w.finished, w.outcome = true, errCancelled
		_ = w.file.Close() // Nothing in it matters now.
		w.store.dir.Discard(w.snapshot.Number)
	}
	return nil
}
