package raftstore

import (
	"errors"
	"fmt"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/snapfile"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// source is a leader's snapshot as one follower copies it. Newer checkpoints do not affect it.
type source struct {
	group *Group
	state *snapfile.Reader
	files Offer // Nil unless the machine has files of its own.
}

func (p replicaPort) Offer(index uint64) (transport.Source, error) {
	g := p.g
	state, err := g.snapshots.files.Read()
	if err != nil {
		return nil, g.replaceIfDamaged(err)
	} else if state == nil {
		return nil, errors.New("there is no snapshot")
	}
	s := &source{group: g, state: state}
	if state.Index != index {
		err = fmt.Errorf("the snapshot at entry %d has been replaced", index)
	} else if bulk, ok := g.config.Machine.(BulkMachine); ok {
		s.files, err = bulk.Offer(state)
	}
	if err != nil {
		return nil, errors.Join(err, g.replaceIfDamaged(state.Close()))
	}
	return s, nil
}

func (p replicaPort) Refused(follower string, size, limit int64) {
	p.g.log.Error("a member cannot catch up, because the snapshot is too large for its release: upgrade Warren on it",
		"member", follower, "bytes", size, "limit", limit)
}

// replaceIfDamaged has the snapshot written again, from the machine's sound state, if err says
// that its file is damaged. It returns err.
func (g *Group) replaceIfDamaged(err error) error {
	if errors.Is(err, disk.ErrCorrupt) && !g.checkpointer.damaged.Swap(true) {
		g.log.Warn("the snapshot is damaged, and a checkpoint will replace it", "error", err)
		g.checkpointer.due.Raise()
	}
	return err
}

func (s *source) Pieces() (size int64, checksums []uint32) {
	return s.state.StateBytes, s.state.Checksums
}

func (s *source) Piece(n int) ([]byte, error) {
	piece, err := s.state.Piece(n)
	return piece, s.group.replaceIfDamaged(err)
}

func (s *source) Serve(request []byte) ([]byte, error) {
	if s.files == nil {
		return nil, errors.New("the snapshot needs no other files")
	}
	return s.files.Serve(request)
}

func (s *source) Outdated() bool {
	first, _ := s.group.store.span()
	return first > s.state.Index+1
}

func (s *source) Close() {
	if s.files != nil {
		s.files.Close()
	}
	_ = s.state.Close() // Nothing was written.
}
