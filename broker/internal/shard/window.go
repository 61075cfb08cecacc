package shard

// windowBytes is how much a link has in flight before publishers take turns. It
// never has more than twice that, plus one message for each publisher.
const windowBytes = 8 << 20

// publishOverhead is what a message counts for beyond its bytes. Without it, a window
// of tiny ones would hold so much work that the consumers' credit, which waits behind
// it, could not keep up.
const publishOverhead = 256

func (b *batch) weight() int { return b.Len() + publishOverhead*b.Publishes() }

// window bounds what a link has in flight, and shares the room among publishers.
type window struct {
	unapplied int           // The weight of the pending batches.
	room      chan struct{} // Closed when there is room again.
	waiting   int
	crowd     int // How many waited the last time.
}

// stops reports whether a publisher that has sent some weight since it last waited should wait
// again. One that has had less than its share goes on, so that a flood does not stall a trickle.
func (w *window) stops(open *batch, sent int) bool {
	load := w.unapplied + open.weight()
	return load > windowBytes && (load > 2*windowBytes || sent > windowBytes/2/max(1, w.crowd, w.waiting))
}

// await returns a channel that is closed when there is room, or nil if there is room now.
func (w *window) await(open *batch) <-chan struct{} {
	if w.unapplied+open.weight() <= windowBytes {
		return nil
	}
	if w.room == nil {
		w.room = make(chan struct{})
	}
	w.waiting++
	return w.room
}

func (w *window) release(bytes int) {
	w.unapplied -= bytes
	if w.room != nil && w.unapplied <= windowBytes {
		close(w.room)
		w.room, w.crowd, w.waiting = nil, w.waiting, 0
	}
}
