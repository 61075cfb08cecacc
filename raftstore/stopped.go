package raftstore

import (
	"errors"
	"fmt"
	"path/filepath"
	"slices"

	"github.com/hashicorp/raft"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore/internal/boltstore"
	"github.com/warrenmq/warren/raftstore/internal/transport"
)

// Stopped reads the directory of a Host that does not run.
type Stopped struct {
	// FS should be a disk.Overlay, because opening a log or a snapshot tidies its files.
	FS  disk.FS
	Dir string
}

// Position names a log entry.
type Position = transport.Position

// Replay gives a machine the snapshot of a group and all of its log, committed or not. It
// returns where that ends, which is zero for a blank replica.
func (s Stopped) Replay(group string, bolt bool, machine Machine) (last Position, err error) {
	dir := filepath.Join(s.Dir, group)
	if last, err = s.restore(dir, machine); err != nil {
		return last, err
	}
	entries, err := s.FS.List(dir)
	if err != nil {
		return last, err
	}
	path := filepath.Join(dir, logName(bolt))
	if !slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == logName(bolt) }) {
		if last.Index > 0 {
			err = disk.Corrupt(path, "it is missing")
		}
		return last, err
	}
	var log entryStore
	if bolt {
		log, err = boltstore.ReadLog(s.FS, path)
	} else {
		log, err = OpenLog(s.FS, path)
	}
	if err != nil {
		return last, err
	}
	last, err = replayAfter(last, log, path, machine)
	return last, errors.Join(err, log.Close())
}

func (s Stopped) restore(dir string, machine Machine) (covered Position, err error) {
	snapshots, err := OpenSnapshots(s.FS, filepath.Join(dir, "snapshots"))
	if err != nil {
		return covered, err
	}
	metas, err := snapshots.List()
	if err != nil || len(metas) == 0 {
		return covered, err
	}
	meta, data, err := snapshots.Open(metas[0].ID)
	if err != nil {
		return covered, err
	}
	if err := errors.Join(machine.Restore(data), data.Close()); err != nil {
		return covered, fmt.Errorf("restore the snapshot in %s: %w", dir, err)
	}
	return Position{Index: meta.Index, Term: meta.Term}, nil
}

func replayAfter(covered Position, log entryStore, path string, machine Machine) (Position, error) {
	first, firstErr := log.FirstIndex()
	end, endErr := log.LastIndex()
	if err := errors.Join(firstErr, endErr); err != nil || end == 0 {
		return covered, err
	} else if first > covered.Index+1 {
		return covered, disk.Corrupt(path, "it starts at entry %d, but its snapshot ends at %d", first, covered.Index)
	}
	last := covered
	for index := max(first, covered.Index); index <= end; index++ {
		var entry raft.Log
		if err := log.GetLog(index, &entry); err != nil {
			return last, err
		}
		if index == covered.Index && entry.Term != covered.Term {
			break // An install has left a tail that the snapshot replaces.
		}
		if index > covered.Index && entry.Type == raft.LogCommand && len(entry.Data) > 0 {
			if err := machine.Apply([]Entry{{Index: index, Data: entry.Data}}); err != nil {
				return last, err
			}
		}
		last = Position{Index: index, Term: entry.Term}
	}
	return last, nil
}

// CatchingUp names the groups whose replicas began blank or stale, and had yet to catch up.
func (s Stopped) CatchingUp() ([]string, error) {
	votes, err := boltstore.ReadVotes(s.FS, s.VotesPath())
	if err != nil {
		return nil, err
	}
	return votes.Abstainers(), votes.Close()
}

// VotesPath returns where the terms and votes are. A replica that stands alone can do without them.
func (s Stopped) VotesPath() string { return filepath.Join(s.Dir, votesFileName) }
