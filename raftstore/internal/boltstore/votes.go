package boltstore

import (
	"encoding/binary"
	"errors"
	"fmt"
	"maps"
	"slices"

	raftboltdb "github.com/hashicorp/raft-boltdb/v2"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/lock"
	"github.com/warrenmq/warren/raftstore/internal/block"
)

// All ballots are one value, so that damage cannot pass for a missing group:
//
//	| CRC-32C of the rest u32 | version | count | count x (group, term, vote term, candidate, abstaining) | stale group... |
//
// The first release ignores the stale groups, and takes them for other abstainers.
const (
	votesKey     = "ballots"
	votesVersion = 1
)

// Ballot is what a replica must remember about elections.
type Ballot struct {
	Term, VoteTerm uint64
	Candidate      string
	// Abstaining marks a replica that may have lost entries which it once acknowledged.
	Abstaining bool
	// Stale marks an abstainer that runs on a copy of its files.
	Stale bool
}

// Votes holds the ballots of a node's groups. It is safe for concurrent use.
type Votes struct {
	file    *file
	mu      lock.Mutex
	ballots map[string]Ballot
}

// OpenVotes opens or creates the file at path.
func OpenVotes(fsys disk.FS, path string) (*Votes, error) {
	return loadVotes(openFile(fsys, path, func(s *raftboltdb.BoltStore) error { return s.Set([]byte(votesKey), encodeBallots(nil)) }))
}

// ReadVotes is OpenVotes for a file that exists, and is not to change.
func ReadVotes(fsys disk.FS, path string) (*Votes, error) {
	return loadVotes(openFile(fsys, path, nil))
}

func loadVotes(f *file, err error) (*Votes, error) {
	if err != nil {
		return nil, err
	}
	v := &Votes{file: f, ballots: map[string]Ballot{}}
	if err := f.read(v.load); err != nil {
		return nil, errors.Join(err, f.close())
	}
	return v, nil
}

func (v *Votes) load() error {
	value, err := v.file.store.Get([]byte(votesKey))
	if err != nil || len(value) < 4 || binary.BigEndian.Uint32(value) != block.Checksum(0, value[4:]) {
		return disk.Corrupt(v.file.path, "its terms and votes fail their checksum")
	}
	r := codec.NewReader(value[4:])
	r.Version("the file", votesVersion)
	for range r.Count() {
		group := r.Text()
		v.ballots[group] = Ballot{Term: r.Uint(), VoteTerm: r.Uint(), Candidate: r.Text(), Abstaining: r.Bool()}
	}
	for r.Len() > 0 && r.Err() == nil {
		group := r.Text()
		ballot := v.ballots[group]
		ballot.Stale = true
		v.ballots[group] = ballot
	}
	if r.Err() != nil {
		return fmt.Errorf("%s: %w", v.file.path, r.Err())
	}
	return nil
}

func encodeBallots(ballots map[string]Ballot) []byte {
	b := codec.AppendUints(make([]byte, 4), votesVersion, uint64(len(ballots)))
	var stale []byte
	for _, group := range slices.Sorted(maps.Keys(ballots)) {
		ballot := ballots[group]
		b = codec.AppendUints(codec.AppendBytes(b, group), ballot.Term, ballot.VoteTerm)
		b = codec.AppendBool(codec.AppendBytes(b, ballot.Candidate), ballot.Abstaining)
		if ballot.Stale {
			stale = codec.AppendBytes(stale, group)
		}
	}
	b = append(b, stale...)
	binary.BigEndian.PutUint32(b, block.Checksum(0, b[4:]))
	return b
}

// Get returns a group's ballot, which is zero for an unknown group.
func (v *Votes) Get(group string) Ballot {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.ballots[group]
}

// Abstainers names the groups whose ballots are abstaining.
func (v *Votes) Abstainers() (groups []string) {
	v.mu.Lock()
	defer v.mu.Unlock()
	for group, ballot := range v.ballots {
		if ballot.Abstaining {
			groups = append(groups, group)
		}
	}
	return groups
}

// Update changes a group's ballot durably. A zero ballot forgets the group.
func (v *Votes) Update(group string, change func(*Ballot)) error {
	v.mu.Lock()
	defer v.mu.Unlock()
	ballot := v.ballots[group]
	change(&ballot)
	if ballot == v.ballots[group] {
		return nil
	}
	next := maps.Clone(v.ballots)
	next[group] = ballot
	if ballot == (Ballot{}) {
		delete(next, group)
	}
	if err := v.file.write(func() error { return v.file.store.Set([]byte(votesKey), encodeBallots(next)) }); err != nil {
		return err
	}
	v.ballots = next
	return nil
}

// Close closes the file.
func (v *Votes) Close() error { return v.file.close() }
