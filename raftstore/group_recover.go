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

func (g *Group) dir() string { return filepath.Join(g.host.config.Dir, g.config.Name) }

func logName(bolt bool) string {
	if bolt {
		return "log.db"
	}
	return "log"
}

func (g *Group) openStorage() (err error) {
	fsys := g.host.config.FS
	if g.snapshots, err = OpenSnapshots(fsys, filepath.Join(g.dir(), "snapshots")); err != nil {
		return err
	}
	if err := g.checkLogIsPresent(logName(g.config.Bolt)); err != nil {
		return err
	}
	g.store = &guardedLog{group: g}
	if path := filepath.Join(g.dir(), logName(g.config.Bolt)); g.config.Bolt {
		g.store.entryStore, err = boltstore.OpenLog(fsys, path)
	} else {
		g.store.entryStore, err = OpenLog(fsys, path)
	}
	return err
}

// checkLogIsPresent refuses a snapshot without a log, which is made before any
// snapshot. A new, empty log would hide the loss of all that came after it.
func (g *Group) checkLogIsPresent(name string) error {
	snapshots, err := g.snapshots.List()
	if err != nil || len(snapshots) == 0 {
		return err
	}
	entries, err := g.host.config.FS.List(g.dir())
	if err != nil || slices.ContainsFunc(entries, func(e disk.Entry) bool { return e.Name == name }) {
		return err
	}
	return disk.Corrupt(filepath.Join(g.dir(), name), "it is missing")
}

// recoverState makes the machine, the log and the ballot agree before Raft sees them.
func (g *Group) recoverState() error {
	if err := g.restoreNewest(); err != nil {
		return err
	}
	if err := g.standAloneIfAsked(); err != nil {
		return err
	}
	if err := g.settleBallot(); err != nil {
		return err
	}
	if former := g.host.config.FormerName; former != "" && former != g.self {
		if lone, err := g.onlyMemberIs(former); err != nil || !lone {
			return err
		}
		last := g.store.lastPosition()
		return g.storeConfiguration(transport.Position{Index: last.Index + 1, Term: last.Term}, []string{g.self})
	}
	return nil
}

// restoreNewest loads the newest snapshot, if any, and fits the log to it.
func (g *Group) restoreNewest() error {
	metas, err := g.snapshots.List()
	if err != nil {
		return err
	}
	var covered transport.Position
	if len(metas) > 0 {
		meta, data, err := g.snapshots.Open(metas[0].ID)
		if err != nil {
			return err
		}
		if err := errors.Join(g.applier.restore(meta, data), data.Close()); err != nil {
			return fmt.Errorf("restore the snapshot in %s: %w", g.dir(), err)
		}
		covered = transport.Position{Index: meta.Index, Term: meta.Term}
		g.checkpointer.index.Store(meta.Index)
		g.checkpointer.size.Store(meta.Size)
	}
	first, last := g.store.span()
	if first > covered.Index+1 {
		return disk.Corrupt(g.dir(), "its log starts at entry %d, but its snapshot ends at %d", first, covered.Index)
	}
	// An install leaves a log that ends before the snapshot, or has a stale tail.
	if last != 0 && first <= covered.Index && !g.store.holds(covered) {
		if err := g.store.DeleteRange(first, last); err != nil {
			return err
		}
		last = 0
	}
	if last != 0 {
		var entry raft.Log
		if err := g.store.entryStore.GetLog(last, &entry); err != nil {
			return err
		}
		covered = transport.Position{Index: entry.Index, Term: entry.Term}
	}
	g.store.last.Store(&covered)
	return g.store.failure()
}

// settleBallot founds a blank replica, and decides whether the replica may vote.
func (g *Group) settleBallot() error {
	ballot, last := g.host.votes.Get(g.config.Name), g.store.lastPosition()
	founders := slices.Compact(slices.Sorted(slices.Values(g.config.Founders)))
	founder := slices.Contains(founders, g.self)
	found := false
	switch {
	case last.Index == 0 && ballot.Term <= 1:
		// Only the caller can tell a new replica from one whose disk was wiped.
		found, ballot.Abstaining = founder, !founder || len(founders) > 1 && !g.config.NeverRan
	case last.Index == 0:
		if founder && len(founders) == 1 && (!ballot.Abstaining || ballot.Stale) {
			return disk.Corrupt(g.dir(), "its log is gone, though the group reached term %d", ballot.Term)
		}
		ballot.Abstaining = true
	case ballot.Term == 0: // The log has outlived the votes.
		lone, err := g.onlyMemberIs(g.self)
		if err != nil {
			return err
		}
		ballot.Abstaining = !lone
	}
	ballot.Term, ballot.Abstaining = max(ballot.Term, last.Term, 1), ballot.Abstaining || ballot.Stale
	if err := g.updateBallot(func(b *boltstore.Ballot) { *b = ballot }); err != nil {
		return err
	}
	g.failover.abstaining.Store(ballot.Abstaining)
	g.failover.stale.Store(ballot.Stale)
	if found {
		return g.storeConfiguration(foundingEntry(), founders)
	}
	return nil
}

// foundingEntry is where a log ends that holds only the founders' names.
func foundingEntry() transport.Position { return transport.Position{Index: 1, Term: 1} }

func (g *Group) storeConfiguration(at transport.Position, voters []string) error {
	var members raft.Configuration
	for _, name := range voters {
		members.Servers = append(members.Servers, raft.Server{Suffrage: raft.Voter, ID: raft.ServerID(name), Address: raft.ServerAddress(name)})
	}
	return g.store.StoreLog(&raft.Log{Index: at.Index, Term: at.Term, Type: raft.LogConfiguration, Data: raft.EncodeConfiguration(members)})
}

// onlyMemberIs looks for the latest configuration on disk.
func (g *Group) onlyMemberIs(name string) (bool, error) {
	members := g.applier.members
	_, last := g.store.span()
	for index := last; index > g.checkpointer.index.Load(); index-- {
		var entry raft.Log
		if err := g.store.entryStore.GetLog(index, &entry); err != nil {
			return false, err
		}
		if entry.Type == raft.LogConfiguration {
			members = raft.DecodeConfiguration(entry.Data)
			break
		}
	}
	return len(members.Servers) == 1 && string(members.Servers[0].ID) == name, nil
}
