package replica

import (
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/wake"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// entryBytes is the size at which an entry takes no more items.
	entryBytes = 256 << 10
	// smallEntryBytes is the size below which an entry costs much the same whatever it holds.
	smallEntryBytes = 64 << 10
	// What waits for a leader is bounded by the budget, within these two. Links' windows keep it
	// lower, but they repeat themselves to a leader that is stuck. The least lets each of three
	// nodes have a message of the usual largest size on its way.
	leastInboxBytes = 24 << 20
	maxInboxBytes   = 64 << 20
	// leastInFlight is how much may be taken and not yet applied, however small the budget is.
	leastInFlight = 4 << 20

	stampRoom = 24 // Before an entry's items, for its version and time.
	itemRoom  = 64 // For what an item holds besides its commands.

	minSlabBytes = 4 << 10
	maxSlabBytes = 1 << 20
	maxFreeSlabs = 8
)

// inbox packs the items that wait for a leader into entries.
//
// Raft keeps each entry for a while, so entries are cut one after another from a
// slab and left to the collector. A plain log keeps none, and gives them back.
type inbox struct {
	ready    wake.Signal // Raised when there may be something to take.
	recycles bool

	mu        sync.Mutex
	accepting bool
	dropped   bool
	full      [][]byte
	current   []byte
	bytes     int
	linger    linger
	taken     []flight
	inFlight  int
	memory    budget.Account // It has no pool until useBudget.
	rest      []byte         // Of the newest slab.
	slabBytes int
	free      [][]byte
}

// flight is an entry that has been taken, and is not done.
type flight struct{ bytes, items int }

// add lets write append an item with size bytes of commands, and reports whether
// this replica leads. An item past the limit is dropped.
func (in *inbox) add(size int, write func([]byte) []byte) bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.addLocked(size, write)
}

func (in *inbox) addLocked(size int, write func([]byte) []byte) bool {
	if !in.accepting {
		return false
	}
	if in.bytes > in.limit() {
		in.dropped = true
		return true
	}
	size += itemRoom
	if in.current != nil && cap(in.current)-len(in.current) < size {
		in.finish()
	}
	before := len(in.current)
	if in.current == nil {
		in.current = in.allocate(stampRoom + size)[:stampRoom]
	}
	in.current = write(in.current)
	in.bytes += len(in.current) - before
	in.count()
	if awaited := in.linger.add(); len(in.current) >= entryBytes {
		in.finish()
	} else if grown := before < smallEntryBytes && len(in.current) >= smallEntryBytes; before > 0 && !awaited && !grown {
		return true // Whoever began the entry has signalled.
	}
	in.ready.Raise()
	return true
}

func (in *inbox) useBudget(pool *budget.Pool) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.memory.Pool = pool
}

func (in *inbox) limit() int {
	if in.memory.Pool == nil {
		return maxInboxBytes
	}
	return int(min(max(in.memory.Pool.Limit(), leastInboxBytes), maxInboxBytes))
}

func (in *inbox) count() {
	const step = 64 << 10 // Small entries cost the pool nothing.
	if in.memory.Pool != nil {
		in.memory.Set(int64(in.bytes+in.inFlight) / step * step)
	}
}

// poke makes sure that an entry follows, if only to let time pass.
func (in *inbox) poke() { in.add(0, func(b []byte) []byte { return b }) }

func (in *inbox) finish() {
	entry := in.current
	if !in.recycles {
		entry, in.rest = entry[:len(entry):len(entry)], entry[len(entry):]
	}
	in.full, in.current = append(in.full, entry), nil
}

func (in *inbox) allocate(size int) []byte {
	if n := len(in.free); n > 0 {
		in.rest, in.free[n-1], in.free = in.free[n-1], nil, in.free[:n-1]
	}
	slab := in.rest
	in.rest = nil
	if cap(slab) >= size {
		return slab
	}
	limit := maxSlabBytes
	if in.recycles {
		limit = 2 * entryBytes
	}
	in.slabBytes = min(max(2*in.slabBytes, minSlabBytes, size), limit)
	return make([]byte, 0, max(in.slabBytes, size))
}

// take returns the oldest entry, for stamp, or nil. It leaves one that has room for more
// and is smaller than least. Each entry counts as in flight until done or recycle.
func (in *inbox) take(least int) []byte {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.inFlight >= leastInFlight && in.memory.Pool != nil && int64(in.inFlight) >= in.memory.Pool.Limit()/2 {
		return nil
	}
	if len(in.full) == 0 {
		if size := len(in.current); size == 0 || size < least || size < smallEntryBytes && in.linger.holds(in.ready) {
			return nil
		}
		in.finish()
	}
	entry := in.full[0]
	last := copy(in.full, in.full[1:])
	in.full[last], in.full = nil, in.full[:last]
	in.bytes -= len(entry)
	in.taken, in.inFlight = append(in.taken, flight{len(entry), in.linger.take()}), in.inFlight+len(entry)
	return entry
}

// answering says that so many of the oldest entries in flight are about to be applied.
func (in *inbox) answering(entries int, commit time.Duration) {
	in.mu.Lock()
	defer in.mu.Unlock()
	items := 0
	for _, f := range in.taken[:min(entries, len(in.taken))] {
		items += f.items
	}
	in.linger.expect(items, commit)
}

// done says that the oldest entry in flight has been applied, or lost.
func (in *inbox) done() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.doneLocked()
}

func (in *inbox) doneLocked() {
	in.inFlight -= in.taken[0].bytes
	in.taken = slices.Delete(in.taken, 0, 1)
	in.count()
}

// stamp turns what take returned into an entry of the given time.
func stamp(taken []byte, now wire.Time) []byte {
	var room [stampRoom]byte
	head := wire.StartEntry(room[:0], now)
	entry := taken[stampRoom-len(head):]
	copy(entry, head)
	return entry
}

// recycle takes back what take returned.
func (in *inbox) recycle(taken []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.doneLocked()
	if cap(taken) == in.slabBytes && len(in.free) < maxFreeSlabs {
		in.free = append(in.free, taken[:0])
	}
}

func (in *inbox) empty() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	return in.bytes == 0
}

// accept opens the inbox, with a first item unless that is nil, or closes it and drops what waits.
func (in *inbox) accept(accepting bool, first func([]byte) []byte) {
	in.mu.Lock()
	defer in.mu.Unlock()
	if in.accepting = accepting; !accepting {
		in.full, in.current, in.bytes = nil, nil, 0
		in.linger.take()
		in.count()
	} else if first != nil {
		in.addLocked(0, first)
	}
}

// noteLoss records that an item, or a report, did not get through.
func (in *inbox) noteLoss() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.dropped = true
}

// takeLoss reports a loss once, as soon as there is room to repeat what was lost.
func (in *inbox) takeLoss() bool {
	in.mu.Lock()
	defer in.mu.Unlock()
	lost := in.dropped && in.bytes < in.limit()/2
	in.dropped = in.dropped && !lost
	return lost
}

// trim lets go of spare memory.
func (in *inbox) trim() {
	in.mu.Lock()
	defer in.mu.Unlock()
	in.rest, in.free, in.slabBytes = nil, nil, 0
}
