package forward

import (
	"context"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/format"
)

const (
	// patience is how long one slow target may hold up the others. It is also how long a
	// courier that was told to stop still waits for answers, each of which saves a repeat.
	patience = time.Second
	// maxCopyBytes bounds what one command copies to waitlists, unless one message is more.
	maxCopyBytes = 4 << 20
)

// round is one pass over all that a courier has to do. It routes by one topology
// throughout, so a new binding cannot let a later message pass an earlier one.
type round struct {
	*courier
	ctx      context.Context
	topology *topology.State
}

func (r *round) run() error {
	if err := r.takeReceipts(); err != nil {
		return err
	}
	if err := r.rerouteStrays(); err != nil {
		return err
	}
	var err error
	if r.parcels, err = r.forward(r.parcels); err != nil {
		return err
	}
	return r.serveWaitlists()
}

func (r *round) hasWaitlists() bool { return r.topology.FeatureLevel() >= feature.Safekeeping }

// forward offers parcels to their targets, and returns those that it could neither settle
// nor put on waitlists.
func (r *round) forward(parcels []*parcel) (left []*parcel, err error) {
	var late []*offer
	offers := r.offerAll(parcels)
	ctx, stop := r.patiently()
	defer stop()
	for _, o := range offers {
		if o.await(ctx) {
			r.conclude(o)
			continue
		}
		for _, p := range o.parcels {
			p.waitFor = append(p.waitFor, targetOf(o.target))
		}
		late = append(late, o)
	}
	if left, err = r.dispose(parcels); err != nil {
		return nil, err
	}
	// A late offer's parcels are now the head of its target's waitlist, where the receipt will find them.
	for _, o := range late {
		if o.parcels, err = r.readWaitlist(targetOf(o.target), 0, len(o.parcels), noByteLimit); err != nil {
			return nil, err
		}
		r.obstacleAt(targetOf(o.target)).offer = o
	}
	return left, nil
}

// patiently returns a context that ends when it is no use to wait for a target any longer.
// Without waitlists, that is only when the courier has been told to stop.
func (r *round) patiently() (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(context.Background())
	if r.hasWaitlists() {
		timer := time.AfterFunc(patience, cancel)
		return ctx, func() { timer.Stop(); cancel() }
	}
	stop := context.AfterFunc(r.ctx, func() { time.AfterFunc(patience, cancel) })
	return ctx, func() { stop(); cancel() }
}

// offerAll starts an offer for each target that has no earlier message waiting.
func (r *round) offerAll(parcels []*parcel) (offers []*offer) {
	var targets []*topology.Queue
	wanted := map[*topology.Queue][]*parcel{}
	for _, p := range parcels {
		p.waitFor = nil
		for _, target := range r.address(p) {
			if wanted[target] == nil {
				targets = append(targets, target)
			}
			wanted[target] = append(wanted[target], p)
		}
	}
	congested := map[*shard.Link]bool{}
	for _, q := range targets {
		target, list, link, room := targetOf(q), wanted[q], r.Core.Link(q), 0
		if !r.waitlisted[target] && !congested[link] {
			room = min(r.obstacles[target].room(), len(list))
		}
		for _, p := range list[room:] {
			p.waitFor = append(p.waitFor, target)
		}
		if room > 0 {
			offers = append(offers, r.startOffer(q, list[:room]))
			ctx, stop := r.patiently()
			congested[link] = link.Wait(ctx, new(shard.Publisher)) != nil
			stop()
		}
	}
	return offers
}

// dispose settles the parcels that are done, and puts on waitlists those that are not. Once
// one has to stay in hand, all later ones do, or they would pass it.
func (r *round) dispose(parcels []*parcel) (left []*parcel, err error) {
	var batch []*parcel
	var copied int
	for _, p := range parcels {
		if len(p.waitFor) > 0 {
			if p.unrouted && p.waitFor[0] == (queue.Target{}) {
				continue // It is on that waitlist already.
			}
			if len(left) > 0 || !r.hasWaitlists() || len(r.waitlisted)+len(p.waitFor) > queue.MaxWaitlists {
				left = append(left, p)
				continue
			}
		}
		for _, target := range p.waitFor {
			r.waitlisted[target] = true
		}
		batch = append(batch, p)
		if copied += len(p.waitFor) * p.size(); copied >= maxCopyBytes {
			if err := r.settle(batch); err != nil {
				return nil, err
			}
			batch, copied = nil, 0
		}
	}
	return left, r.settle(batch)
}

// settle takes parcels out of their places. If that changes a waitlist, it waits for the change.
func (r *round) settle(parcels []*parcel) error {
	if len(parcels) == 0 {
		return nil
	}
	var changes []queue.Forwarded
	outcomes := make([]queue.Outcome, len(parcels))
	for i, p := range parcels {
		if outcomes[i] = r.account(p); p.delivery == 0 || len(p.waitFor) > 0 {
			changes = append(changes, queue.Forwarded{ID: p.id, WaitFor: p.waitFor, Reached: p.reached, Outcome: outcomes[i]})
		}
	}
	build := func(b *queue.Batch, request queue.RequestID) {
		if changes != nil {
			b.Forwarded(request, r.outbox.Queue, changes)
		}
		var credit int64
		for i, p := range parcels {
			if credit += p.cost; p.delivery != 0 {
				b.Settle(r.consumer.ID(), p.delivery, p.delivery, outcomes[i])
			}
		}
		b.Credit(r.consumer.ID(), credit)
	}
	link := r.consumer.Link()
	if changes == nil {
		link.Request(shard.Queue{}, build, nil)
		return nil
	}
	if _, err := link.Call(r.ctx, shard.Queue{}, build); err != nil {
		return err
	}
	return r.readSource()
}

// account returns how a parcel leaves its place, and counts and logs what it has missed.
func (r *round) account(p *parcel) queue.Outcome {
	outcome := queue.Ack
	if !p.reached && len(p.waitFor) == 0 {
		// Its owner never asked for the limit that it died of, so it must not be lost to it.
		if r.source.Config.DefaultLimit && r.source.DeletedAt == 0 && format.DiedOf(&p.message, queue.DeliveryLimit) {
			return queue.Park
		}
		outcome = queue.Discard
	}
	title := "Dead letters dropped"
	if r.outbox.DelayQueue {
		title = "Delayed messages dropped"
	}
	for _, why := range p.losses {
		r.Meter.DeadLettersDropped.Add(1)
		r.losses.add(loss{title, r.outbox.VHost, r.outbox.Name, why}, 1)
	}
	return outcome
}
