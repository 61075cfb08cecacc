package workaround

import (
	"fmt"
	"io"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/raftstore/internal/boltstore"
)

// noData is the Extensions of an entry that lacks its data. No stored entry has these.
const noData = "data not loaded"

// WithoutData stands for a command whose data is still on the disk. The library counts entries
// and not bytes, so it would read dozens of large ones at once for a follower, and thousands for
// the machine.
//
// It is safe because the library only passes a command on, to the transport or to the applier.
// Both load it first, and fail unless the stored entry has this term.
func WithoutData(index, term uint64) raft.Log {
	return raft.Log{Index: index, Term: term, Type: raft.LogCommand, Extensions: []byte(noData)}
}

// Unreadable stands for an entry that could not be read. The library answers an error with a
// panic on a goroutine of its own, which would take every other group down with this one.
//
// It is safe because no entry has term 0. So this one matches no leader's, and can never be
// loaded: it is neither sent, nor applied, nor passed over. Besides, the replica has been stopped.
func Unreadable(index uint64) raft.Log { return WithoutData(index, 0) }

// LacksData reports whether an entry is from WithoutData or Unreadable.
func LacksData(entry *raft.Log) bool { return string(entry.Extensions) == noData }

// UnopenedSnapshots lets Raft choose a snapshot for a follower without opening it. The library
// would hold the file for as long as the follower is away, and cannot read a part of it again.
//
// It is safe because the library only hands the reader to the transport, which opens the file
// itself and checks its index. Raft restores nothing from this store.
type UnopenedSnapshots struct{ raft.SnapshotStore }

// Open describes the newest snapshot, and gives none of its bytes.
func (s UnopenedSnapshots) Open(id string) (*raft.SnapshotMeta, io.ReadCloser, error) {
	metas, err := s.List()
	if err != nil {
		return nil, nil, err
	} else if len(metas) == 0 {
		return nil, nil, fmt.Errorf("there is no snapshot %q", id)
	}
	return metas[0], io.NopCloser(io.MultiReader()), nil
}

// The keys under which the library keeps its state.
const (
	termKey      = "CurrentTerm"
	voteTermKey  = "LastVoteTerm"
	candidateKey = "LastVoteCand"
)

// StableStore is a raft.StableStore over a group's ballot. The library writes a vote's term and
// its candidate apart, and a crash in between would give the new term's vote to the old candidate.
// So the term waits here for its candidate. The library also panics if it cannot write its
// current term, so it is not told.
//
// The first is safe because the library grants a vote only after both writes. The second is safe
// because Update stops the replica before it fails, so nobody hears of the term.
type StableStore struct {
	Ballot   func() boltstore.Ballot
	Update   func(change func(*boltstore.Ballot)) error
	voteTerm uint64
}

// GetUint64 implements raft.StableStore.
func (s *StableStore) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case termKey:
		return s.Ballot().Term, nil
	case voteTermKey:
		return s.Ballot().VoteTerm, nil
	}
	return 0, unknownKey(key)
}

// SetUint64 implements raft.StableStore.
func (s *StableStore) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case termKey:
		_ = s.Update(func(b *boltstore.Ballot) { b.Term = value }) // A failure has stopped the replica.
	case voteTermKey:
		s.voteTerm = value
	default:
		return unknownKey(key)
	}
	return nil
}

// Get implements raft.StableStore.
func (s *StableStore) Get(key []byte) ([]byte, error) {
	if string(key) != candidateKey {
		return nil, unknownKey(key)
	}
	if candidate := s.Ballot().Candidate; candidate != "" {
		return []byte(candidate), nil
	}
	return nil, nil
}

// Set implements raft.StableStore.
func (s *StableStore) Set(key, value []byte) error {
	if string(key) != candidateKey {
		return unknownKey(key)
	}
	return s.Update(func(b *boltstore.Ballot) { b.VoteTerm, b.Candidate = s.voteTerm, string(value) })
}

func unknownKey(key []byte) error { return fmt.Errorf("unknown Raft state %q", key) }
