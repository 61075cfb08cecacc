package raftstore

// Locate returns the number of the segment that holds an entry, and where in that file the
// entry's data starts. The number is 0 if the log does not hold the entry.
func (l *Log) Locate(index uint64) (segment uint64, offset int64) { return l.entries.Locate(index) }

// Link gives a segment's file a second name on the same volume. The entries in it then stay as
// they are, whatever the log drops.
func (l *Log) Link(segment uint64, path string) error { return l.entries.Link(segment, path) }

// Log returns the group's log, for Locate, Link and Sync. It is nil for a group that uses Bolt.
func (g *Group) Log() *Log {
	log, _ := g.store.entryStore.(*Log)
	return log
}
