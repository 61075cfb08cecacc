package forward

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// slowTargetWait is how long one slow target may hold up the others.
	slowTargetWait = time.Second
	// maxCopyBytes bounds what one command copies to waitlists, unless one message is more.
	maxCopyBytes = 4 << 20
)

// pass goes once over all that the worker has to do.
func (w *worker) pass() error {
	if err := cmp.Or(w.AwaitCurrent(w.ctx), w.readState()); err != nil {
		return err
	}
	w.topology = w.Core.State()
	if err := w.takeReceipts(); err != nil {
		return err
	}
	if err := w.rerouteWaitlists(); err != nil {
		return err
	}
	free := w.affordable()
	left, err := w.forward(w.held[:free:free])
	if err != nil {
		return err
	}
	w.held = append(left, w.held[free:]...)
	return w.serveWaitlists()
}

// affordable returns how many of the held messages may go on. During a disk alarm that is those
// before the first with several targets, whose copies could take the room that consumers need.
func (w *worker) affordable() int {
	if w.LowOnDisk() {
		if i := slices.IndexFunc(w.held, func(m *outgoing) bool { return len(w.route(&m.Message).targets) > 1 }); i >= 0 {
			return i
		}
	}
	return len(w.held)
}

func (w *worker) hasWaitlists() bool { return w.topology.FeatureLevel() >= feature.Safekeeping }

// forward offers messages to their targets, and returns those that it could neither settle
// nor put on waitlists.
func (w *worker) forward(messages []*outgoing) (left []*outgoing, err error) {
	var late []*offer
	offers := w.offerAll(messages)
	ctx, stop := w.targetWait()
	defer stop()
	for _, o := range offers {
		receipt := o.Await(ctx)
		if w.conclude(o, receipt); receipt.Late {
			late = append(late, o)
		}
	}
	if left, err = w.dispose(messages); err != nil {
		return nil, err
	}
	// A late offer's messages are now the head of its target's waitlist, where the receipt will find them.
	for _, o := range late {
		offered := o.messages
		if o.messages, err = w.readWaitlist(targetOf(o.Target), 0, len(offered), math.MaxInt); err != nil {
			return nil, err
		}
		shareBodies(o.messages, offered)
		w.retryOf(targetOf(o.Target)).offer = o
	}
	return left, nil
}

// targetWait returns a context that ends when it is no use to wait for a target any longer.
// Without waitlists, or once the worker has been told to stop, waiting holds up nothing.
func (w *worker) targetWait() (context.Context, context.CancelFunc) {
	if w.ctx.Err() != nil || !w.hasWaitlists() {
		return context.WithCancel(w.lingering)
	}
	return context.WithTimeout(w.lingering, slowTargetWait)
}

// offerAll starts an offer for each target that has no earlier message waiting.
func (w *worker) offerAll(messages []*outgoing) (offers []*offer) {
	var targets []*topology.Queue
	wanted := map[*topology.Queue][]*outgoing{}
	for _, m := range messages {
		m.waitFor = nil
		for _, target := range w.address(m) {
			if wanted[target] == nil {
				targets = append(targets, target)
			}
			wanted[target] = append(wanted[target], m)
		}
	}
	congested := map[*shard.Link]bool{}
	for _, g := range w.groupTargets(targets, wanted) {
		if congested[g.link] {
			for _, q := range g.targets {
				waitFor(targetOf(q), g.messages)
			}
			continue
		}
		offers = append(offers, w.startOffers(g.targets, g.messages)...)
		ctx, stop := w.targetWait()
		congested[g.link] = g.link.Wait(ctx, new(shard.Publisher)) != nil
		stop()
	}
	return offers
}

// dispose settles the messages that are done, and puts on waitlists those that are not. Once
// one has to stay held, all later ones do, or they would overtake it.
func (w *worker) dispose(messages []*outgoing) (left []*outgoing, err error) {
	var batch []*outgoing
	var copied int
	for _, m := range messages {
		if len(m.waitFor) > 0 {
			if m.unrouted && m.waitFor[0] == (wire.Target{}) {
				continue // It is on that waitlist already.
			}
			if len(left) > 0 || !w.hasWaitlists() || len(w.waitlisted)+len(m.waitFor) > wire.MaxWaitlists {
				left = append(left, m)
				continue
			}
		}
		for _, target := range m.waitFor {
			w.waitlisted[target] = true
		}
		batch = append(batch, m)
		if copied += len(m.waitFor) * m.Size(); copied >= maxCopyBytes {
			if err := w.settle(batch); err != nil {
				return nil, err
			}
			batch, copied = nil, 0
		}
	}
	return left, w.settle(batch)
}

// settle takes messages out of their places. If that changes a waitlist, it waits for the change.
func (w *worker) settle(messages []*outgoing) error {
	if len(messages) == 0 {
		return nil
	}
	var changes []wire.Forwarded
	held := make([]*relay.Held, len(messages))
	for i, m := range messages {
		if held[i], m.Outcome = m.Held, w.account(m); m.Delivery == 0 || len(m.waitFor) > 0 {
			changes = append(changes, wire.Forwarded{ID: m.ID, WaitFor: m.waitFor, Reached: m.reached, Outcome: m.Outcome})
		}
	}
	if changes == nil {
		w.source.Settle(held)
		return nil
	}
	if err := w.source.SettleBehind(w.ctx, func(b *wire.Batch, r wire.RequestID) { b.Forwarded(r, w.outbox.Queue, changes) }, held); err != nil {
		return err
	}
	return w.readState()
}

// account returns how a message leaves its place, and counts and logs what it has missed.
func (w *worker) account(m *outgoing) wire.Outcome {
	outcome := wire.Ack
	if !m.reached && len(m.waitFor) == 0 {
		// Its owner never asked for the limit that it died of, so it must not be lost to it.
		if w.state.Config.DefaultLimit && w.state.DeletedAt == 0 && format.DiedOf(&m.Message, message.DeliveryLimit) {
			return wire.Park
		}
		outcome = wire.Discard
	}
	title := "Dead letters dropped"
	if w.outbox.DelayQueue {
		title = "Delayed messages dropped"
	}
	for _, why := range m.losses {
		w.Meter.DeadLettersDropped.Add(1)
		w.losses.add(loss{title, w.outbox.VHost, w.outbox.Name, why}, 1)
	}
	return outcome
}
