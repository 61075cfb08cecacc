package shard

import "github.com/warrenmq/warren/internal/budget"

// A window is how much a link has in flight before publishers take turns. It never has more than
// twice that, plus one message for each publisher. Within these bounds it is a quarter of what the
// other links leave of their pool, so that a shard which has stalled leaves room for the rest.
const (
	largestWindow  = 8 << 20
	smallestWindow = 2 * batchBytes
)

// publishOverhead is what a message counts for beyond its bytes. Without it, a window
// of tiny ones would hold so much work that the consumers' credit, which waits behind
// it, could not keep up. It counts once for each queue that the message goes to, but for no
// more than fill a window.
const (
	publishOverhead   = 256
	mostCopiesCounted = largestWindow / publishOverhead
)

func (b *batch) weight() int { return b.Len() + publishOverhead*b.copies }

// window bounds what a link has in flight, and shares the room among publishers.
type window struct {
	account   budget.Account
	size      int
	unapplied int           // The weight of the pending batches.
	room      chan struct{} // Closed when there is room again.
	waiting   int
	crowd     int // How many waited the last time.
}

func newWindow(pool *budget.Pool) window {
	w := window{account: budget.Account{Pool: pool}}
	w.release(0)
	return w
}

// take counts a batch that has been sealed.
func (w *window) take(weight int) {
	w.unapplied += weight
	w.account.Set(int64(w.unapplied))
}

// stops reports whether a publisher that has sent some weight since it last waited should wait
// again. One that has had less than its share goes on, so that a flood does not stall a trickle.
func (w *window) stops(open *batch, sent int) bool {
	load := w.unapplied + open.weight()
	if open.Len() >= batchBytes { // It is not sealed while its shard is unavailable.
		w.account.Set(int64(load))
	}
	return load > w.size && (load > 2*w.size || sent > w.size/2/max(1, w.crowd, w.waiting))
}

func (w *window) hasRoom(open *batch) bool { return w.unapplied+open.weight() <= w.size }

// await returns a channel that is closed when there is room, or nil if there is room now.
func (w *window) await(open *batch) <-chan struct{} {
	if w.hasRoom(open) {
		return nil
	}
	if w.room == nil {
		w.room = make(chan struct{})
	}
	w.waiting++
	return w.room
}

func (w *window) release(bytes int) {
	w.take(-bytes)
	pool := w.account.Pool
	w.size = int(min(max((pool.Limit()-pool.Used()+w.account.Held())/4, smallestWindow), largestWindow))
	if w.room != nil && w.unapplied <= w.size {
		close(w.room)
		w.room, w.crowd, w.waiting = nil, w.waiting, 0
	}
}

// Budget returns the budget of the link's node.
func (l *Link) Budget() *budget.Budget { return l.manager.Budget() }

// Budget returns the budget of the manager's node.
func (m *Manager) Budget() *budget.Budget { return m.options.Budget }
