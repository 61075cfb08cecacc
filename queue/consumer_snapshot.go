package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// code is a consumer's part of a snapshot. Reading it also rebuilds the indexes that list it.
func (member *consumer) code(c *codec.Coder, d *dispatcher) {
	m := d.queue.machine
	var from wire.Epoch
	var poolID, blockedAt uint64
	active, abandoned := d.active == member, !c.Reading() && member.rosterPosition == 0
	if !c.Reading() {
		if from = member.epoch.Epoch; member.pool != nil {
			poolID, blockedAt = member.pool.id, member.share.blockedAt
		}
	}
	codec.Uints(c, &member.id)
	codec.Uints(c, &from.Node, &poolID, &member.joined, &member.turn, &member.lastDelivery)
	codec.Uints(c, &member.prefetch, &member.readAhead)
	codec.Ints(c, &member.credit, &member.priority, &member.timeout, &member.defaultTimeout)
	c.Bools(&member.exclusive, &member.noAck, &member.get, &member.cancelled, &member.timedOut, &active)
	if member.contender.code(c); m.safekeeping() {
		c.Bools(&member.borrower, &abandoned)
		codec.Uints(c, &member.recalledThrough, &from.ID, &blockedAt)
	} else if ep := m.epochs[from.Node]; ep != nil {
		from = ep.Epoch
	}
	held := slices.Collect(member.held.all())
	codec.Pointers(c, &held, func(h *holding) {
		h.code(c, d)
		codec.Uints(c, &h.delivery, &h.event)
		codec.Ints(c, &h.since)
		c.Require(h.event != 0 && !h.settled())
	})
	if !c.Reading() {
		return
	}
	member.dispatcher, member.epoch = d, m.findEpoch(from)
	if c.Require(member.epoch != nil); c.Failed() {
		return
	}
	for _, h := range held {
		*member.held.push() = *h
	}
	if member.enrol(); member.borrower {
		d.lent += len(held)
	}
	if poolID != 0 {
		if member.epoch.joinPool(member, poolID); blockedAt != 0 && member.share.blockedAt == 0 {
			member.share.blockAt(blockedAt)
		}
	}
	if abandoned {
		member.epoch.roster.remove(member.rosterPosition)
	}
	if active {
		d.active = member
	}
	if !member.cancelled {
		member.serve()
	}
}
