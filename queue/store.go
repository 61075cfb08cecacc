package queue

import (
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue/internal/lane"
)

type (
	// Budget is the memory that all the stores of a node share for messages.
	Budget = lane.Budget
	// Checkpoint is a captured store. Its Sync makes it durable, on any
	// goroutine, and returns a small snapshot that is the same on every replica.
	Checkpoint = lane.Checkpoint
	// Offer serves the messages of a snapshot to a follower's Fetch.
	Offer = lane.Offer
	// StoreStats is what a store takes up.
	StoreStats = lane.Stats
)

// NewBudget returns a budget of so many bytes, or of 16 MiB for 0.
func NewBudget(bytes int64) *Budget { return lane.NewBudget(bytes) }

// Store holds the messages of one Machine. Maintain, Checkpoint, Restore and
// Close belong to the goroutine that applies entries; any may call the rest.
type Store struct {
	lanes *lane.Store
}

// OpenStore returns a store that owns dir, and is empty until Restore.
func OpenStore(fsys disk.FS, dir string, budget *Budget) (*Store, error) {
	lanes, err := lane.Open(fsys, dir, budget)
	if err != nil {
		return nil, err
	}
	return &Store{lanes: lanes}, nil
}

// Maintain recycles memory and moves messages to disk. Call it between entries.
func (s *Store) Maintain() error { return s.lanes.Maintain() }

// Checkpoint captures the store after the log entry at index, without an fsync.
func (s *Store) Checkpoint(index uint64) (*Checkpoint, error) { return s.lanes.Checkpoint(index) }

// Commit is told that a snapshot is durable, and removes what only older ones needed.
func (s *Store) Commit(snapshot []byte) error { return s.lanes.Commit(snapshot) }

// Restore returns to a durable snapshot that this store made or has fetched.
// The Machine is restored after it.
func (s *Store) Restore(snapshot []byte) error { return s.lanes.Restore(snapshot) }

// Reclaimable estimates the disk space that checkpoints would give back.
func (s *Store) Reclaimable() int64 { return s.lanes.Reclaimable() }

// Stats returns what the store takes up.
func (s *Store) Stats() StoreStats { return s.lanes.Stats() }

// Offer keeps a snapshot's messages for a follower until it is closed.
func (s *Store) Offer(snapshot []byte) (*Offer, error) { return s.lanes.Offer(snapshot) }

// Fetch copies what this store lacks of another replica's snapshot, resumably;
// call reaches that replica's Offer.Serve.
func (s *Store) Fetch(snapshot []byte, call func(request []byte) ([]byte, error)) error {
	return s.lanes.Fetch(snapshot, call)
}

// Close writes nothing: what came after the last checkpoint is in the log.
func (s *Store) Close() error { return s.lanes.Close() }
