package shard

import (
	"time"

	"github.com/warrenmq/warren/queue"
)

// Each repeat of a request waits a step longer, so that one which waits for another node
// does not fill the log meanwhile.
const (
	repeatStep    = time.Millisecond
	longestRepeat = 100 * time.Millisecond
)

// repeat sends a request again that the shard has answered with queue.Unfinished. It stays
// registered meanwhile, so that the end of its session still answers it. It needs the lock.
func (l *Link) repeat(id queue.RequestID, r request) {
	r.pause = min(r.pause+repeatStep, longestRepeat)
	l.requests[id] = r
	time.AfterFunc(r.pause, func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		r, waiting := l.requests[id]
		switch {
		case !waiting:
		case r.starts != nil && l.consumers[r.starts.id] == nil:
			l.commands().Cancel(id, r.starts.id) // It was closed, and only needs a reply.
		default:
			r.build(l.commands(), id)
		}
		l.flush()
	})
}
