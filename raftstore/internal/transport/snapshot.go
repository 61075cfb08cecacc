package transport

import (
	"context"
	"errors"
	"io"
	"time"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/internal/peer"
)

const (
	// offerPatience is how long in all a snapshot is held for a follower that is not copying it.
	offerPatience = 5 * time.Minute
	// maxWholeSnapshot is what fits into the one message that the first release reads.
	maxWholeSnapshot = peer.MaxMessage - 64<<10
)

var errNoOffer = errors.New("the leader no longer offers that snapshot")

// openOffer lets one request at a time use a Source, and none after its end. It may be nil.
type openOffer struct {
	index uint64

	mu     lock.Mutex
	source Source
	failed bool // A read has, so the follower needs a new offer.
}

func (o *openOffer) read(read func() ([]byte, error)) ([]byte, error) {
	if o == nil {
		return nil, errNoOffer
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.source == nil {
		return nil, errNoOffer
	}
	answer, err := read()
	o.failed = o.failed || err != nil
	return answer, err
}

func (o *openOffer) serve(request []byte) ([]byte, error) {
	return o.read(func() ([]byte, error) { return o.source.Serve(request) })
}

func (o *openOffer) piece(index uint64, n int) ([]byte, error) {
	if o != nil && o.index != index {
		return nil, errNoOffer
	}
	return o.read(func() ([]byte, error) { return o.source.Piece(n) })
}

func (o *openOffer) worthKeeping() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return !o.failed && !o.source.Outdated()
}

func (o *openOffer) close() {
	o.mu.Lock()
	defer o.mu.Unlock()
	o.source.Close()
	o.source = nil
}

func (e *Endpoint) offerTo(name string) *openOffer {
	for _, f := range e.currentFollowers() {
		if f.name == name {
			f.mu.Lock()
			defer f.mu.Unlock()
			return f.offer
		}
	}
	return nil
}

// InstallSnapshot implements raft.Transport. The follower copies the snapshot through Piece, and
// whatever else it needs through Ask, and then installs it off its Raft loop.
func (e *Endpoint) InstallSnapshot(id raft.ServerID, _ raft.ServerAddress, req *raft.InstallSnapshotRequest, resp *raft.InstallSnapshotResponse, _ io.Reader) error {
	f := e.follower(string(id), req.Term)
	ctx, cancel := context.WithCancel(e.ctx)
	defer cancel()
	go func() {
		defer cancel()
		for ctx.Err() == nil && e.replicatesTo(f.name, f.term) {
			clock.Sleep(ctx, callTimeout)
		}
	}()
	// Pin nothing for a follower that is away, and give Raft no error to back off from.
	for {
		a, err := e.sendHeartbeat(ctx, f.name, f.term)
		if err == nil && !a.ok {
			resp.Term = a.term
			return nil
		} else if err == nil {
			break
		} else if ctx.Err() != nil {
			return err
		}
		e.awaitPeer(ctx, f.name, err)
	}
	if !e.takesPieces(f.name) && req.Size > maxWholeSnapshot {
		return e.refuse(ctx, f, req)
	}

	f.mu.Lock()
	f.Installing, f.Refused, f.stream = req.LastLogIndex, false, nil
	f.mu.Unlock()
	err := e.sendSnapshot(ctx, f, req)
	f.mu.Lock()
	defer f.mu.Unlock()
	if f.Installing = 0; err == nil {
		f.Match, f.Contact = req.LastLogIndex, time.Now()
		resp.Term, resp.Success = req.Term, true
	}
	return err
}

func (e *Endpoint) takesPieces(name string) bool {
	return e.mesh.Peer(name).Level >= feature.Safekeeping
}

// refuse waits until the follower has been upgraded, or there is another snapshot, which may be smaller.
func (e *Endpoint) refuse(ctx context.Context, f *follower, req *raft.InstallSnapshotRequest) error {
	f.mu.Lock()
	reported := f.Refused
	f.Refused = true
	f.mu.Unlock()
	if !reported {
		e.replica.Refused(f.name, req.Size, maxWholeSnapshot)
	}
	for ctx.Err() == nil && !e.takesPieces(f.name) && e.replica.SnapshotIndex() == req.LastLogIndex {
		clock.Sleep(ctx, callTimeout)
	}
	return peer.ErrTooLarge
}

func (e *Endpoint) sendSnapshot(ctx context.Context, f *follower, req *raft.InstallSnapshotRequest) error {
	source, err := e.replica.Offer(req.LastLogIndex)
	if err != nil {
		return err
	}
	size, checksums := source.Pieces()
	o := &openOffer{index: req.LastLogIndex, source: source}
	defer o.close()
	f.mu.Lock()
	f.offer = o
	f.mu.Unlock()
	if !e.takesPieces(f.name) {
		return e.sendWhole(ctx, f.name, req, o, len(checksums))
	}
	// The same snapshot is offered again after a failure. Raft would choose the newest, of which
	// the follower has nothing.
	request := appendPieces(appendSnapshotHead(e.head(opInstall), req), size, checksums)
	for waited, delay := time.Duration(0), retryDelay; ; waited, delay = waited+delay, min(2*delay, callTimeout) {
		_, err := e.call(ctx, f.name, peer.Bulk, request)
		if err == nil || waited > offerPatience || !clock.Sleep(ctx, delay) || !o.worthKeeping() || !e.takesPieces(f.name) {
			return err
		}
	}
}

// sendWhole sends a snapshot as the first release reads it.
func (e *Endpoint) sendWhole(ctx context.Context, to string, req *raft.InstallSnapshotRequest, o *openOffer, pieces int) error {
	parts := [][]byte{appendSnapshotHead(e.head(opInstallWhole), req)}
	for n := range pieces {
		piece, err := o.piece(o.index, n)
		if err != nil {
			return err
		}
		parts = append(parts, piece)
	}
	_, err := e.call(ctx, to, peer.Bulk, parts...)
	return err
}
