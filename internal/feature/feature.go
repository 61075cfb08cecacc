// Package feature names the feature levels. A level is all that one release adds to what
// nodes log and say to each other, and to how they apply a log.
//
// Invariant: a cluster rises to a level only once every member supports it, and each
// replicated log learns of that through an entry of its own. So all replicas change their
// behaviour at the same entry, and a log replays as it was first applied.
package feature

// Level is a feature level. It never falls.
type Level uint64

// The levels. The numbers are stored: only add to them.
const (
	// First is the level of the first release, whose nodes announce none.
	First Level = 1
	// Safekeeping parks the messages that First drops, and lets no transfer evict one.
	Safekeeping Level = 2

	// Newest is the highest level that this build supports.
	Newest = Safekeeping
)
