package forward

import (
	"errors"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// A worker holds at most this many messages of its outbox, and about this many bytes.
	prefetch    = 1024
	creditBytes = 1 << 20

	// idleLimit is how long a worker waits for more, so that an idle queue has none.
	idleLimit = 2 * time.Second
)

// worker is one subscription to an outbox. It works in passes: it offers all that it
// holds, waits for the answers, and settles what is done. What a target cannot take yet goes
// on that target's waitlist, and so does all that follows for it until the list is empty.
type worker struct {
	*Forwarder
	*leadership
	outbox queue.Outbox
	source *relay.Source
	window *relay.Window
	router *core.Router

	held []*outgoing // Taken from the outbox, and not yet settled.
	// topology is the one that the present pass routes by throughout, so that a new binding
	// cannot let a later message overtake an earlier one.
	topology *topology.State
	// state is the queue as it was last read, and waitlisted the set of its Waitlists.
	state      queue.ForwardingState
	waitlisted map[wire.Target]bool
	retries    map[wire.Target]*retryState
	search     routeSearch
}

// outgoing is a message on its way out of an outbox or a waitlist.
type outgoing struct {
	*relay.Held
	unrouted bool // It is from the waitlist of the messages that had no route.
	// atLeastOnce says that it waits for a target that is full or missing.
	atLeastOnce bool

	answered []wire.Target // Those that have it, or have refused it for good.
	reached  bool          // Some target has it, or waits for another copy.
	losses   []string      // Why others never will.
	waitFor  []wire.Target // Those that could not take it in this pass.
}

// prepare readies a message of an outbox or a waitlist for sending.
func prepare(held *relay.Held) *outgoing {
	m := &outgoing{Held: held, atLeastOnce: held.AtLeastOnce}
	m.AtLeastOnce = false // The strategy is the source's, and ends at the target.
	return m
}

func (m *outgoing) lose(target wire.Target, why string) {
	if !slices.Contains(m.answered, target) {
		m.answered, m.losses = append(m.answered, target), append(m.losses, why)
	}
}

func newWorker(f *Forwarder, l *leadership, outbox queue.Outbox) *worker {
	return &worker{
		Forwarder: f, leadership: l, outbox: outbox, router: f.Core.System(outbox.VHost).NewRouter(),
		source: relay.NewSource(f.Shards.Link(l.shard), shard.Queue{ID: outbox.Queue}), window: relay.NewWindow(f.Core),
		waitlisted: map[wire.Target]bool{}, retries: map[wire.Target]*retryState{},
	}
}

// run returns nil once there is nothing more for this node to do. After an error the outbox
// may still have messages.
func (w *worker) run() error {
	w.source.Subscribe(wire.Subscription{Outbox: true, Prefetch: prefetch, Credit: creditBytes})
	for wait := idleLimit; ; wait = w.nextWait() {
		select {
		case <-w.source.Changed():
		case <-w.window.Answered():
		case <-w.ctx.Done():
		case <-time.After(wait):
			if w.idle() {
				return nil
			}
		}
		if w.ctx.Err() != nil {
			return w.takeReceipts() // The next leader then does not repeat what has just arrived.
		}
		arrived, err := w.source.Collect()
		if errors.Is(err, relay.ErrDeleted) {
			return nil
		} else if err != nil {
			return err
		}
		for _, held := range arrived {
			w.held = append(w.held, prepare(held))
		}
		if err := w.pass(); err != nil {
			return err
		}
	}
}

func (w *worker) idle() bool { return len(w.held)+len(w.waitlisted) == 0 }

// nextWait returns how long to rest if nothing arrives, and forgets the targets that lack nothing.
func (w *worker) nextWait() time.Duration {
	wait := lastRetry
	if w.idle() {
		wait = idleLimit
	}
	for target, retry := range w.retries {
		switch {
		case retry.offer != nil: // Its answer wakes the worker.
		case !w.waitlisted[target] && !slices.ContainsFunc(w.held, func(m *outgoing) bool { return slices.Contains(m.waitFor, target) }):
			delete(w.retries, target)
		case !retry.retryAt.IsZero() && retry.goneSince.IsZero():
			wait = min(wait, max(time.Until(retry.retryAt), soonestRetry))
		}
	}
	return wait
}
