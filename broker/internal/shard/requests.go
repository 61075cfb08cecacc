package shard

import (
	"time"

	"github.com/warrenmq/warren/queue/wire"
)

// Each repeat of a request waits a step longer, so that one which waits for another node
// does not fill the log meanwhile.
const (
	repeatStep    = time.Millisecond
	longestRepeat = 100 * time.Millisecond
)

type request struct {
	done Done
	// build adds the command again, if the shard did not finish it.
	build func(*wire.Batch, wire.RequestID)
	pause time.Duration // Before the last repeat.
	// starts is the consumer that exists only if the request succeeds.
	starts *Consumer
	// needsCount says that it succeeds only by delivering something.
	needsCount bool
}

// failedToStart reports whether a reply means that the request's consumer does not exist.
func (r request) failedToStart(reply wire.Reply) bool {
	return r.starts != nil && (reply.Status != wire.OK || r.needsCount && reply.Count == 0)
}

// requests holds the requests of an epoch until their replies come.
type requests struct {
	waiting map[wire.RequestID]request
	lastID  wire.RequestID // It goes on counting across epochs.
}

// expect registers a request, or returns 0 if nobody needs its reply.
func (rs *requests) expect(r request) wire.RequestID {
	if r.done == nil && r.starts == nil {
		return 0
	}
	rs.lastID++
	rs.waiting[rs.lastID] = r
	return rs.lastID
}

// answer returns the request that a reply is for, and whether it must be sent again after its
// pause. Such a request stays registered, so that the end of its epoch still answers it.
func (rs *requests) answer(id wire.RequestID, reply wire.Reply) (r request, repeat bool) {
	r, waiting := rs.waiting[id]
	if waiting && reply.Status == wire.Unfinished {
		r.pause = min(r.pause+repeatStep, longestRepeat)
		rs.waiting[id] = r
		return r, true
	}
	delete(rs.waiting, id)
	return r, false
}
