package raftstore

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/snapfile"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// piecesInFlight lets the leader read and send while the follower writes. It bounds the memory
// that a copy takes on either.
const piecesInFlight = 4

// installer runs one install at a time. A newer one ends its predecessor.
type installer struct {
	turn    lock.Mutex
	abandon atomic.Pointer[context.CancelFunc]
	// The leader tries again every second, so the log gets only what differs from these.
	lastIndex   uint64
	lastFailure string
}

// Install brings a follower up to the leader's snapshot. The term does not matter:
// a snapshot holds only what is committed.
func (p replicaPort) Install(leader string, s transport.Snapshot) error {
	g, i := p.g, &p.g.installer
	ctx, cancel := context.WithCancel(g.ctx)
	defer cancel()
	if abandon := i.abandon.Swap(&cancel); abandon != nil {
		(*abandon)()
	}
	i.turn.Lock()
	defer i.turn.Unlock()
	if ctx.Err() != nil {
		return ctx.Err()
	}
	if g.covers(s.Last) {
		return g.ctx.Err()
	}
	if s.Last.Index != i.lastIndex {
		i.lastIndex, i.lastFailure = s.Last.Index, ""
		g.log.Info("catching up from the leader's snapshot", "leader", leader, "index", s.Last.Index, "bytes", s.Size, "applied", g.Applied())
	}
	err := g.install(ctx, leader, s)
	if err != nil && ctx.Err() == nil && err.Error() != i.lastFailure {
		i.lastFailure = err.Error()
		g.log.Warn("cannot catch up from the leader's snapshot yet", "leader", leader, "error", err)
	}
	return err
}

// install copies the snapshot and then the machine's files, while Raft goes on. What it has copied
// counts for the next attempt.
func (g *Group) install(ctx context.Context, leader string, s transport.Snapshot) error {
	getPiece := func(n int) ([]byte, error) { return g.port.Piece(ctx, leader, s.Last.Index, n) }
	if len(s.Data) > 0 {
		s.Checksums = snapfile.Checksums(s.Data)
		getPiece = func(n int) ([]byte, error) {
			return s.Data[n*snapfile.PieceBytes : min((n+1)*snapfile.PieceBytes, len(s.Data))], nil
		}
	}
	description := encodeSnapshotMeta(&raft.SnapshotMeta{
		Version: raft.SnapshotVersionMax, Term: s.Last.Term, Configuration: s.Configuration, ConfigurationIndex: s.ConfigurationIndex,
	})
	file, err := g.snapshots.files.Copy(snapfile.Snapshot{Index: s.Last.Index, Description: description, StateBytes: s.Size, Checksums: s.Checksums})
	if err != nil {
		return err
	}
	defer file.Close()
	// A copy that cannot fit would only take the room that the node's other groups need.
	if free, err := g.host.config.FS.FreeSpace(g.dir()); err == nil && free < uint64(file.MissingBytes()) {
		return fmt.Errorf("the disk has no room for the remaining %d bytes of the snapshot", file.MissingBytes())
	}
	if err := copyPieces(file, len(s.Checksums), getPiece); err != nil {
		return err
	}
	if err := g.fetchFiles(ctx, leader, file); err != nil {
		return err
	}
	return g.replaceInstance(s.Last, file)
}

func copyPieces(to *snapfile.Copy, count int, get func(n int) ([]byte, error)) error {
	type answer struct {
		piece []byte
		err   error
	}
	var asked []chan answer
	for to.Next() < count {
		for n := to.Next() + len(asked); n < count && len(asked) < piecesInFlight; n++ {
			done := make(chan answer, 1)
			asked = append(asked, done)
			go func() {
				piece, err := get(n)
				done <- answer{piece, err}
			}()
		}
		a := <-asked[0]
		if asked = asked[1:]; a.err != nil {
			return a.err
		}
		if err := to.Add(a.piece); err != nil {
			return err
		}
	}
	return to.Sync()
}

func (g *Group) fetchFiles(ctx context.Context, leader string, file *snapfile.Copy) error {
	bulk, ok := g.config.Machine.(BulkMachine)
	if !ok {
		return nil
	}
	var fetchErr error
	state, err := file.Read()
	if err == nil {
		fetchErr = bulk.Fetch(ctx, state, func(request []byte) ([]byte, error) { return g.port.Ask(ctx, leader, request) })
		err = state.Close()
	}
	if errors.Is(err, disk.ErrCorrupt) {
		file.Discard()
	}
	return errors.Join(fetchErr, err)
}

func (g *Group) covers(last transport.Position) bool {
	return g.checkpointer.index.Load() >= last.Index || g.store.holds(last)
}

// replaceInstance swaps the replica's state while Raft is stopped. An instance that
// installs a snapshot itself remembers its stale tail, and asks for snapshots for ever.
func (g *Group) replaceInstance(last transport.Position, file *snapfile.Copy) error {
	g.maintenance.Lock()
	defer g.maintenance.Unlock()
	if g.ctx.Err() != nil {
		return ErrClosed
	}
	g.instance.Load().stop()
	g.leadership.review.Raise()

	var saveErr, fatal error
	if g.covers(last) {
		file.Discard()
	} else if saveErr = file.Commit(); saveErr == nil {
		g.checkpointer.applied.Store(0)
		if fatal = g.restoreNewest(); fatal == nil {
			fatal = g.updateBallot(func(b *boltstore.Ballot) { b.Term = max(b.Term, last.Term) })
		}
	}
	if fatal == nil {
		fatal = g.startInstance()
	}
	if fatal != nil {
		g.fail(fatal)
		return fatal
	}
	return saveErr
}
