package relay

import (
	"context"
	"fmt"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// Offer is messages on their way to one queue.
type Offer struct {
	Target *topology.Queue
	Terms  wire.Terms

	window   *Window
	bytes    int
	receipt  Receipt // It is set before answered is closed.
	answered chan struct{}
}

// Receipt says what became of an offer.
type Receipt struct {
	// Err says why none of the messages may be settled. Unless the target is gone or has
	// refused them, it may yet have some.
	Err error
	// Gone says that the target is deleted, or about to be. Late says that the wait ended
	// before the answer came, and can be taken up again. Each comes with an Err.
	Gone, Late bool
	// Count and Data are those of the target's reply.
	Count uint64
	Data  []byte
}

// Verdict returns what became of the i-th message. One that the target never came to has NoRoom.
func (r *Receipt) Verdict(i int) wire.Verdict {
	if i >= len(r.Data) {
		return wire.NoRoom
	}
	return r.Data[i]
}

func (o *Offer) answer(reply wire.Reply, err error) {
	q, r := o.Target, &o.receipt
	// A shard learns of a deletion after the topology, and may have stored the messages in
	// between. Those that are sent at most once count as delivered, or they could be repeated.
	deleted := o.Terms != wire.AsPublished && o.window.node.State().Deleted(q.ID)
	switch {
	case err != nil:
		r.Err = unavailable(q, err)
	case reply.Status == wire.Unsupported:
		r.Err = refusal.Errorf(refusal.Invalid, "%s is of type %s, and the messages are for another type", q, q.Type)
	case reply.Status == wire.TooMany:
		r.Err = refusal.Errorf(refusal.Invalid, "%s remembers too many publishers or readers to take more", q)
	case reply.Status == wire.InUse:
		r.Err = refusal.Errorf(refusal.Invalid, "another run is copying to %s", q)
	case reply.Status != wire.OK || deleted:
		r.Err, r.Gone = topology.NoQueue(q.VHost, q.Name), true
	default:
		r.Count, r.Data = reply.Count, reply.Data
	}
	close(o.answered)
	o.window.answered.Raise()
}

func unavailable(q *topology.Queue, cause error) error {
	return fmt.Errorf("%w: %s: %w", admin.ErrUnavailable, q, cause)
}

// Answered reports whether Await would return at once.
func (o *Offer) Answered() bool {
	select {
	case <-o.answered:
		return true
	default:
		return false
	}
}

// Await takes the receipt, which frees the offer's room in its window. It has no time limit
// of its own: a link fails what a lost shard leaves unanswered, and to give up on a target
// that is only slow would repeat the messages.
func (o *Offer) Await(ctx context.Context) Receipt {
	select {
	case <-o.answered:
	case <-ctx.Done():
	}
	if !o.Answered() {
		return Receipt{Err: unavailable(o.Target, context.Cause(ctx)), Late: true}
	}
	o.window.bytes, o.bytes = o.window.bytes-o.bytes, 0
	return o.receipt
}
