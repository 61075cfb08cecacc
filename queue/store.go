package queue

import (
	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue/internal/keyset"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/wire"
)

type (
	// Store holds the messages of one Machine, and only that Machine may use its lanes.
	// Maintain, Checkpoint, Restore and Close belong to the goroutine that applies
	// entries; any may call the rest. The Machine is restored after its Store.
	Store struct {
		*lane.Store
		filters     *keyset.Cache
		reportBytes int // The size at which a report is full.
	}
	// Budget is the memory that all the stores of a node share for messages and deduplication keys.
	Budget struct {
		lanes       *lane.Budget
		filters     *keyset.Cache
		reportBytes int // The size at which a report is full.
	}
	// Checkpoint is a captured store. Its Sync makes it durable, on any
	// goroutine, and returns a small snapshot that is the same on every replica.
	Checkpoint = lane.Checkpoint
	// Log is a log whose segments a Store may adopt.
	Log = lane.Log
	// Offer serves the messages of a snapshot to a follower's Fetch.
	Offer = lane.Offer
)

// NewBudget returns a budget of so many bytes for messages, or of 16 MiB for 0. What keys
// need is drawn from the node's.
func NewBudget(node *budget.Budget, bytes int64) *Budget {
	return &Budget{lane.NewBudget(bytes), keyset.NewCache(node), int(min(node.Pool(budget.Deliveries).Limit()/3, maxReportBytes))}
}

// Used returns the bytes of messages that the stores have in memory.
func (b *Budget) Used() int64 { return b.lanes.Used() }

// OpenStore returns a store that owns dir, and is empty until Restore.
func OpenStore(fsys disk.FS, dir string, memory *Budget) (*Store, error) {
	lanes, err := lane.Open(fsys, dir, memory.lanes)
	if err != nil {
		return nil, err
	}
	return &Store{lanes, memory.filters, memory.reportBytes}, nil
}

// beginCopies has the store keep a message for many lanes once, until the store's EndCopies.
// The first level cannot: the first release must be able to read its snapshots.
func (m *Machine) beginCopies(data []byte, copies int) *Store {
	if !m.safekeeping() {
		copies = 1
	}
	m.store.BeginCopies(data, copies)
	return m.store
}

// beginCopiesOf is beginCopies for a stored message. If that shares its body, so do its copies,
// whatever the machine has changed in front of the body.
func (m *Machine) beginCopiesOf(from *lane.Lane, seq uint64, copies int) *Store {
	if !m.safekeeping() {
		copies = 1
	}
	m.check(from.BeginCopiesOf(seq, copies))
	return m.store
}

// beginCopy is beginCopiesOf for one copy of a message in the dispatcher's own lanes.
func (d *dispatcher) beginCopy(id wire.MessageID) *Store {
	return d.queue.machine.beginCopiesOf(d.level(id.Slot()).lane, id.Seq(), 1)
}
