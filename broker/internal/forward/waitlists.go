package forward

import (
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

func (w *worker) readState() error {
	return w.view(w.shard, func(m *queue.Machine) error {
		w.state = m.ForwardingState(w.outbox.Queue)
		clear(w.waitlisted)
		for _, target := range w.state.Waitlists {
			w.waitlisted[target] = true
		}
		return nil
	})
}

func (w *worker) readWaitlist(target wire.Target, from wire.MessageID, count, bytes int) (messages []*outgoing, err error) {
	limit := bytes
	err = w.view(w.shard, func(machine *queue.Machine) error {
		messages, bytes = nil, limit // After damage it starts again.
		return machine.ReadWaitlist(w.outbox.Queue, target, from, func(id wire.MessageID, stored *message.Message, shared bool) bool {
			m := prepare(&relay.Held{Message: stored.Clone(), ID: id})
			m.reached, m.unrouted = shared, target == wire.Target{}
			messages, bytes = append(messages, m), bytes-m.Size()
			return len(messages) < count && bytes > 0
		})
	})
	return messages, err
}

// takeReceipts removes from the waitlists what their targets have taken.
func (w *worker) takeReceipts() error {
	var done []*outgoing
	ctx, stop := w.targetWait()
	defer stop()
	for target, retry := range w.retries {
		// It waits only in the last pass, or for a deleted target: that one's waitlist is about
		// to be routed afresh, which must come before later messages.
		if o := retry.offer; o != nil && (o.Answered() || w.ctx.Err() != nil || w.find(target) == nil) {
			if receipt := o.Await(ctx); !receipt.Late {
				retry.offer, done = nil, append(done, w.conclude(o, receipt)...)
			}
		}
	}
	return w.settle(done)
}

// serveWaitlists offers each target that is due the head of its waitlist, and does not wait
// for the answers. The order of a map gives each a turn when they are too many for the window.
func (w *worker) serveWaitlists() error {
	for target := range w.waitlisted {
		switch q, retry := w.find(target), w.retryOf(target); {
		case q == nil || retry.room() == 0:
		case retry.askFirst:
			retry.offer = &offer{Offer: w.window.AskForRoom(q, retry.refusedSize), question: true}
		case !w.window.Full():
			messages, err := w.readWaitlist(target, 0, retry.room(), creditBytes)
			if err != nil {
				return err
			} else if len(messages) > 0 {
				retry.offer = w.startOffers([]*topology.Queue{q}, messages)[0]
			}
		}
	}
	return nil
}
