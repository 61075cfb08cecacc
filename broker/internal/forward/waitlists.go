package forward

import (
	"errors"
	"math"
	"slices"

	"github.com/warrenmq/warren/queue"
)

const (
	noByteLimit = math.MaxInt
	// maxOfferedBytes bounds what a courier has on offer from all of its waitlists together.
	maxOfferedBytes = 4 << 20
)

var errNoReplica = errors.New("this node no longer has the shard")

func (c *courier) view(read func(*queue.Machine) error) error {
	replica := c.Replicas.Get(c.consumer.Link().Shard())
	if replica == nil {
		return errNoReplica
	}
	return replica.View(read)
}

func (c *courier) readSource() error {
	return c.view(func(m *queue.Machine) error {
		c.source = m.ForwardingState(c.outbox.Queue)
		clear(c.waitlisted)
		for _, target := range c.source.Waitlists {
			c.waitlisted[target] = true
		}
		return nil
	})
}

func (c *courier) readWaitlist(target queue.Target, from queue.MessageID, count, bytes int) (parcels []*parcel, err error) {
	err = c.view(func(m *queue.Machine) error {
		return m.ReadWaitlist(c.outbox.Queue, target, from, func(id queue.MessageID, msg *queue.Message, shared bool) bool {
			p := newParcel(id, msg)
			p.reached, p.unrouted = shared, target == queue.Target{}
			parcels, bytes = append(parcels, p), bytes-p.size()
			return len(parcels) < count && bytes > 0
		})
	})
	return parcels, err
}

// takeReceipts removes from the waitlists what their targets have taken.
func (r *round) takeReceipts() error {
	var done []*parcel
	ctx, stop := r.patiently()
	defer stop()
	for target, obstacle := range r.obstacles {
		// The waitlist of a deleted target is about to be routed afresh, which must come before later messages.
		if o := obstacle.offer; o != nil && (o.isAnswered() || r.find(target) == nil && o.await(ctx)) {
			obstacle.offer = nil
			r.conclude(o)
			done = append(done, slices.DeleteFunc(o.parcels, func(p *parcel) bool { return len(p.waitFor) > 0 })...)
		}
	}
	return r.settle(done)
}

// serveWaitlists offers each target that is due the head of its waitlist, and does not wait
// for the answers. The order of a map gives each a turn when they are too many for one round.
func (r *round) serveWaitlists() error {
	budget := maxOfferedBytes
	for _, obstacle := range r.obstacles {
		if obstacle.offer != nil {
			budget -= sizeOf(obstacle.offer.parcels)
		}
	}
	for target := range r.waitlisted {
		q, obstacle := r.find(target), r.obstacleAt(target)
		if q == nil || obstacle.room() == 0 {
			continue
		}
		if obstacle.askFirst {
			obstacle.offer = r.askForRoom(q, obstacle.refusedSize)
			continue
		}
		if budget <= 0 {
			continue
		}
		parcels, err := r.readWaitlist(target, 0, obstacle.room(), creditBytes)
		if err != nil {
			return err
		}
		if budget -= sizeOf(parcels); len(parcels) > 0 {
			obstacle.offer = r.startOffer(q, parcels)
		}
	}
	return nil
}

func sizeOf(parcels []*parcel) (bytes int) {
	for _, p := range parcels {
		bytes += p.size()
	}
	return bytes
}
