// Package transport carries the Raft traffic of all of a node's groups over the
// peer mesh. Package workaround adapts what the Raft library would mishandle.
//
// Invariants:
//   - A follower never commits past the entries that the same request has proved
//     to match the leader's. That makes it safe to split, merge and add requests.
//   - Entries may leave before the leader's own fsync, but Raft hears of a
//     follower's answer only when it asks, which is after that fsync.
//   - Nothing is sent in a term that this replica no longer leads, and nothing at
//     all once its endpoint's context has ended.
//
// A Switch belongs to a node, a Port to a group, and an Endpoint to one life of
// that group's Raft instance. One goroutine per Endpoint feeds appends to Raft.
package transport

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/peer"
)

// MaxBatchEntries is the value for raft.Config.MaxAppendEntries.
const MaxBatchEntries = 64

// ErrNoReplica means that the peer is up but does not run the group just now.
var ErrNoReplica = peer.ErrNoService

// Replica is the group behind a Port. Only the methods that say so may block.
type Replica interface {
	// Heard reports a request from the leader of a current or newer term.
	Heard(leader string, term uint64)
	// CaughtUp reports that the log has held all that the leader's did. It may block.
	CaughtUp()
	// Vote decides whether Raft may see a vote request, calls decide if so, and
	// returns whether the vote was granted. It may block.
	Vote(c Candidacy, preVote bool, decide func() bool) bool
	// Opinion answers a poll.
	Opinion() Opinion
	Abstaining() bool
	// Stale reports whether it abstains because its files may be an old copy.
	Stale() bool
	// Disk reports whether storage has been busy for long, and for too long.
	Disk() (slow, stalled bool)
	// Changed reports that Endpoint.Muted may have changed.
	Changed()
	// SnapshotIndex is the index of the newest snapshot.
	SnapshotIndex() uint64
	// Compacted is the last entry that the snapshot holds and the log does not.
	Compacted() uint64
	// Floor is the index after which the leader keeps entries for its followers.
	Floor() uint64
	// AwaitRoom blocks while too many committed entries wait to be applied.
	AwaitRoom(ctx context.Context)
	// Offer opens the newest snapshot for a follower, unless its index is another. It may block.
	Offer(index uint64) (Source, error)
	// Refused reports a follower of the first release that needs too large a snapshot.
	Refused(follower string, size, limit int64)
	// Install blocks until the replica holds the leader's snapshot or an equal log.
	Install(leader string, s Snapshot) error
}

// Offer answers the requests of a follower that installs a snapshot.
type Offer interface {
	Serve(request []byte) ([]byte, error)
	Close()
}

// Source is a snapshot, and the files that it needs, held open for one follower. One goroutine at
// a time uses it.
type Source interface {
	Offer
	// Pieces returns the size of the state, and the checksum of each of its pieces.
	Pieces() (size int64, checksums []uint32)
	Piece(n int) ([]byte, error)
	// Outdated reports whether the log that follows the snapshot is gone.
	Outdated() bool
}

// Switch hands each request from the mesh to its group.
type Switch struct {
	name  string
	mesh  *peer.Mesh // Nil on a lone node.
	ports sync.Map   // Group name to *Port.
}

// NewSwitch takes over the mesh's Raft service.
func NewSwitch(name string, mesh *peer.Mesh) *Switch {
	s := &Switch{name: name, mesh: mesh}
	if mesh != nil {
		mesh.HandleOrdered(peer.ServiceRaft, s.Receive)
		mesh.Handle(peer.ServiceRaft, func(from string, msg []byte) { s.Receive(from, msg, nil) })
	}
	return s
}

// Receive takes one request without blocking. A one-way message has no answer.
func (s *Switch) Receive(from string, request []byte, answer func([]byte, error)) {
	if answer == nil {
		answer = func([]byte, error) {}
	}
	r := codec.NewReader(request)
	r.Version("a Raft message", wireVersion)
	op, group := operation(r.Byte()), r.Text()
	err := r.Err()
	if err == nil {
		err = ErrNoReplica
		if port, ok := s.ports.Load(group); ok {
			if e := port.(*Port).endpoint.Load(); e != nil && e.ctx.Err() == nil {
				err = e.receive(from, op, &r, answer)
			}
		}
	}
	if err != nil {
		answer(nil, err)
	}
}

// Port is a group's place on the Switch.
type Port struct {
	*Switch
	group    string
	class    peer.Class // Of appends.
	replica  Replica
	endpoint atomic.Pointer[Endpoint]
	floor    atomic.Uint64
	// verifiedTerm is the last whose leader an abstainer may follow.
	verifiedTerm atomic.Uint64
}

// Open adds a group. Its entries travel in the given class.
func (s *Switch) Open(group string, class peer.Class, replica Replica) *Port {
	p := &Port{Switch: s, group: group, class: class, replica: replica}
	s.ports.Store(group, p)
	return p
}

// Close removes the group.
func (p *Port) Close() { p.ports.CompareAndDelete(p.group, p) }

// LeaderFloor returns the leader's latest Replica.Floor.
func (p *Port) LeaderFloor() uint64 { return p.floor.Load() }

// Poll asks a voter for its opinion.
func (p *Port) Poll(ctx context.Context, voter string) (Opinion, error) {
	answer, err := p.call(ctx, voter, peer.Control, p.head(opPoll))
	if err != nil {
		return Opinion{}, err
	}
	r := codec.NewReader(answer)
	return readOpinion(&r), r.Err()
}

// Ask sends a request to the Offer that the leader holds for this replica.
func (p *Port) Ask(ctx context.Context, leader string, request []byte) ([]byte, error) {
	return p.copyFrom(ctx, leader, p.head(opAsk), request)
}

// Piece gets a piece of the snapshot that the leader holds for this replica.
func (p *Port) Piece(ctx context.Context, leader string, index uint64, n int) ([]byte, error) {
	return p.copyFrom(ctx, leader, codec.AppendUints(p.head(opPiece), index, uint64(n)))
}

func (p *Port) copyFrom(ctx context.Context, leader string, request ...[]byte) ([]byte, error) {
	answer, err := p.call(ctx, leader, peer.Bulk, request...)
	if err != nil {
		return nil, fmt.Errorf("copy from %s: %w", leader, err)
	}
	return answer, nil
}

func (p *Port) head(op operation) []byte {
	b := codec.AppendUint(make([]byte, 0, 64+len(p.group)), wireVersion)
	return codec.AppendBytes(append(b, byte(op)), p.group)
}

func (p *Port) call(ctx context.Context, to string, class peer.Class, parts ...[]byte) ([]byte, error) {
	if err := ctx.Err(); err != nil {
		return nil, err
	}
	if p.mesh == nil {
		return nil, peer.ErrUnreachable
	}
	return p.mesh.Call(ctx, to, class, peer.ServiceRaft, parts...)
}

// awaitPeer waits until it is worth repeating a request that failed with err.
func (p *Port) awaitPeer(ctx context.Context, to string, err error) {
	if p.mesh != nil && errors.Is(err, peer.ErrUnreachable) && !p.mesh.Peer(to).Connected {
		ctx, cancel := context.WithTimeout(ctx, callTimeout)
		defer cancel()
		if !errors.Is(p.mesh.WaitConnected(ctx, to), peer.ErrClosed) {
			return
		}
	}
	clock.Sleep(ctx, retryDelay)
}
