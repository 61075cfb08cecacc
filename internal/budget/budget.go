// Package budget shares out a node's memory, and its descriptors.
//
// Each kind of use has a pool with a fixed part of the budget, so that one kind never waits
// for another: publishers cannot starve deliveries, and nothing starves acks.
//
// Invariant: whoever waits for a pool waits only for the node's own work. What a client can
// keep for as long as it likes is taken with TryTake or within Allowance, and never waited for.
//
// Users count per buffer or per batch, never per small message. All is safe for concurrent use.
package budget

import "sync/atomic"

// Kind is a use of memory.
type Kind uint8

// The kinds.
const (
	// Connections is the buffers that busy connections have borrowed.
	Connections Kind = iota
	// Unfinished is messages that are partly read, and open transactions.
	Unfinished
	// Reloaded is such messages once they are whole, and read back from the spool.
	Reloaded
	// Unconfirmed is the batches that links have sent and shards have yet to apply.
	Unconfirmed
	// Log is entries that wait for a leader or a peer, and recent ones.
	Log
	// Lanes is stored messages that are not yet written, or have been read back.
	Lanes
	// Deliveries is messages between their shard and their consumer's socket.
	Deliveries
	// Replies is the other output that clients have yet to read.
	Replies
	// StreamReads is the blocks that readers of streams are working through.
	StreamReads
	// StreamLoads is the blocks that are being read for them, each taken to be of the largest size.
	StreamLoads
	// Unacked is the records of deliveries that clients have yet to settle.
	Unacked
	// Batches is the expanded form of compressed stream batches.
	Batches
	// Keys is the filters of deduplication keys, which also borrow what other pools leave unused.
	Keys
	// State is the rest of what machines keep for each message: schedules, retries and groups.
	State
	// Requests is the bodies of HTTP requests and of their replies.
	Requests
	// Relays is the messages that the node itself is moving between queues.
	Relays

	kindCount
)

// kinds gives each kind's name in the API and in metrics, and its part of the budget.
var kinds = [kindCount]struct {
	name    string
	percent int64
}{
	Connections: {"connections", 5},
	Unfinished:  {"unfinished", 5},
	Reloaded:    {"reloaded", 2},
	Unconfirmed: {"unconfirmed", 6},
	Log:         {"log", 8},
	Lanes:       {"lanes", 10},
	Deliveries:  {"deliveries", 12},
	Replies:     {"replies", 3},
	StreamReads: {"stream_reads", 4},
	StreamLoads: {"stream_loads", 1},
	Unacked:     {"unacked", 14},
	Batches:     {"batches", 6},
	Keys:        {"keys", 14},
	State:       {"state", 6},
	Requests:    {"requests", 2},
	Relays:      {"relays", 2},
}

const (
	// assumedMemory stands in where the system does not tell.
	assumedMemory = 2 << 30
	// leastMemory keeps every pool large enough to work.
	leastMemory = 32 << 20
)

// Budget is the pools of one node.
type Budget struct {
	limit   atomic.Int64
	pools   [kindCount]Pool
	sockets Sockets
}

// New returns the budget of a node that has so much memory. See Resize.
func New(memory int64) *Budget {
	b := new(Budget)
	b.sockets.budget = b
	b.Resize(memory)
	return b
}

// Resize makes the budget half of the node's memory, which is unknown unless it is above 0. The
// other half is for the program, the topology and garbage. A node calls it before its parts start.
func (b *Budget) Resize(memory int64) {
	if memory <= 0 {
		memory = assumedMemory
	}
	limit := max(memory, leastMemory) / 2
	b.limit.Store(limit)
	for kind := range b.pools {
		b.pools[kind].limit.Store(limit / 100 * kinds[kind].percent)
	}
}

// Limit returns the bytes of all pools together.
func (b *Budget) Limit() int64 { return b.limit.Load() }

// Used returns the bytes that are taken from all pools together.
func (b *Budget) Used() (bytes int64) {
	for kind := range b.pools {
		bytes += b.pools[kind].Used()
	}
	return bytes
}

// Pool returns the pool of a kind. A part that runs without a node has a nil budget, and gets a
// new pool of the usual size at each call.
func (b *Budget) Pool(kind Kind) *Pool {
	if b == nil {
		b = New(0)
	}
	return &b.pools[kind]
}

// Use is a reading of one pool.
type Use struct {
	Kind  string `json:"kind"`
	Used  int64  `json:"used"`
	Limit int64  `json:"limit"`
}

// Uses reads every pool.
func (b *Budget) Uses() []Use {
	uses := make([]Use, kindCount)
	for kind := range b.pools {
		p := &b.pools[kind]
		uses[kind] = Use{kinds[kind].name, p.Used(), p.Limit()}
		if measure := p.measure.Load(); measure != nil {
			uses[kind].Used += (*measure)()
		}
	}
	return uses
}
