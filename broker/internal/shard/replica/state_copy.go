package replica

import (
	"errors"
	"fmt"
	"io"
	"math"
	"path/filepath"
	"time"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/raftstore"
)

// A stalled replica can take the state of a member that is further on. Unlike a Raft snapshot, that
// leaves its log and its vote alone, so any number of members can do it at once. It is durable only
// with the replica's next checkpoint. Until then a restart meets the same stall.
const (
	copyName       = "copied.snapshot"
	copyPieceBytes = 1 << 20
	// copyTimeout covers the checkpoint with which a copy starts.
	copyTimeout = 5 * time.Minute
	// copyIdleTimeout is how long a member keeps a snapshot for a borrower that has gone silent.
	copyIdleTimeout = time.Minute
)

func (r *Replica) copyPath() string { return filepath.Join(r.dir, copyName) }

// fetchCopy gets all that restoreCopy needs, and leaves the machine as it is.
func (r *Replica) fetchCopy(member string, through uint64) (err error) {
	ask := func(kind uint64, payload []byte) ([]byte, error) {
		return r.call(r.open, member, copyTimeout, kind, payload)
	}
	if _, err := ask(callOpenCopy, codec.AppendUint(nil, through)); err != nil {
		return err
	}
	file, err := r.set.options.FS.Create(r.copyPath())
	defer func() {
		if _, _ = ask(callCloseCopy, nil); err != nil { // Its own timer closes it too.
			r.removeCopy()
		}
	}()
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, file.Close()) }()
	var size int64
	for {
		piece, err := ask(callReadCopy, nil)
		if err != nil {
			return err
		} else if len(piece) == 0 {
			break
		}
		if _, err := file.WriteAt(piece, size); err != nil {
			return err
		}
		size += int64(len(piece))
	}
	return r.journal.(*raftLog).fetch(io.NewSectionReader(file, 0, size), func(request []byte) ([]byte, error) { return ask(callFetchCopy, request) })
}

func (r *Replica) restoreCopy() error {
	file, err := r.set.options.FS.Open(r.copyPath())
	if err != nil {
		return err
	}
	defer r.removeCopy()
	from := r.Applied()
	_, err = r.restore(io.NewSectionReader(file, 0, math.MaxInt64))
	if err = errors.Join(err, file.Close()); err != nil {
		return err
	}
	r.set.options.Log.Warn("A replica got past damaged messages by copying another member's state", "shard", r.id, "from_entry", from, "to_entry", r.Applied())
	r.inbox.noteLoss() // A leader has sent no reports for the entries in between.
	r.repairer.unsaved.Store(true)
	return nil
}

func (r *Replica) removeCopy() {
	_ = r.set.options.FS.Remove(r.copyPath()) // There may be none, and the next start tries again.
}

// lender serves the snapshots that other members copy.
type lender struct {
	replica *Replica

	mu    lock.Mutex
	loans map[string]*loan // By member.
}

type loan struct {
	state io.ReadCloser
	files raftstore.Offer
	timer *time.Timer
}

func (l *lender) answer(member string, kind uint64, payload []byte) ([]byte, error) {
	if kind == callOpenCopy {
		in := codec.NewReader(payload)
		return nil, l.open(member, in.Uint())
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	lent := l.loans[member]
	if lent == nil {
		return nil, errors.New("no copy is open")
	}
	lent.timer.Reset(copyIdleTimeout)
	switch kind {
	case callReadCopy:
		return io.ReadAll(io.LimitReader(lent.state, copyPieceBytes))
	case callFetchCopy:
		return lent.files.Serve(payload)
	case callCloseCopy:
		l.end(member)
		return nil, nil
	}
	return nil, fmt.Errorf("%w: unknown call %d about damage", codec.ErrMalformed, kind)
}

func (l *lender) open(member string, through uint64) error {
	r := l.replica
	if r.store.Committed() < through {
		if err := r.journal.checkpoint(); err != nil {
			return err
		}
	}
	lent, err := r.lend(through)
	if err != nil {
		return err
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.end(member); l.loans == nil {
		l.loans = map[string]*loan{}
	}
	l.loans[member], lent.timer = lent, time.AfterFunc(copyIdleTimeout, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		if l.loans[member] == lent {
			l.end(member)
		}
	})
	if r.open.Err() != nil {
		l.end(member)
	}
	return r.open.Err()
}

func (r *Replica) lend(through uint64) (*loan, error) {
	index, head, err := r.Group().OpenSnapshot()
	if err != nil {
		return nil, err
	}
	files, err := r.journal.(*raftLog).Offer(head)
	if _ = head.Close(); err != nil { // Offer has had any failure to read.
		return nil, err
	}
	again, state, err := r.Group().OpenSnapshot()
	if err == nil && (again != index || index < through) {
		err = errors.Join(errors.New("the snapshot has changed"), state.Close())
	}
	if err != nil {
		files.Close()
		return nil, err
	}
	return &loan{state: state, files: files}, nil
}

// end is called with mu held.
func (l *lender) end(member string) {
	if lent := l.loans[member]; lent != nil {
		delete(l.loans, member)
		lent.timer.Stop()
		lent.files.Close()
		_ = lent.state.Close() // Nothing was written.
	}
}

func (l *lender) close() {
	l.mu.Lock()
	defer l.mu.Unlock()
	for member := range l.loans {
		l.end(member)
	}
}
