package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// membersCoder codes a dispatcher's members. It has what their encoding takes from the dispatcher
// and their shares, since a capture may reach a member long after those have changed.
type membersCoder struct {
	dispatcher  *dispatcher
	active      *consumer
	regroupings uint32

	capture   *codec.Capture
	drafts    map[*consumer]*codec.Draft // Of the members that have changed.
	blockedAt map[*share]uint64          // Of the shares that have.
}

func (d *dispatcher) codeMembers(c *codec.Coder) {
	k := membersCoder{dispatcher: d, active: d.active, regroupings: d.regroupings}
	if c.Reading() {
		c.ReadEach(func() { k.code(c, new(consumer)) })
		return
	}
	if c.WriteCount(len(d.members)); c.Postpones(len(d.members)) {
		k.postpone(c)
		return
	}
	for _, member := range d.members {
		k.code(c, member)
	}
}

func (k membersCoder) postpone(c *codec.Coder) {
	k.capture, k.drafts, k.blockedAt = c.Capture(), map[*consumer]*codec.Draft{}, map[*share]uint64{}
	members := slices.Clone(k.dispatcher.members)
	c.Later(func(out *codec.Capture) {
		for _, member := range members {
			k.keep(member)
			draft := k.drafts[member]
			if delete(k.drafts, member); !out.Write(draft) {
				return
			}
		}
	}, codec.Attach(&k.dispatcher.savingMembers, &k))
}

func (k *membersCoder) keep(member *consumer) {
	if captures := member.epoch.machine.captures; member.captured != captures {
		member.captured = captures
		k.drafts[member] = k.capture.Draft(func(c *codec.Coder) { k.code(c, member) })
	}
}

func (k *membersCoder) keepShare(s *share) { k.blockedAt[s] = k.blockedAtOf(s) }

func (k *membersCoder) blockedAtOf(s *share) uint64 {
	if turn, changed := k.blockedAt[s]; changed {
		return turn
	}
	return s.blockedAt
}

// code is a consumer's part of a snapshot. Reading it also rebuilds the indexes that list it.
func (k *membersCoder) code(c *codec.Coder, member *consumer) {
	d, m := k.dispatcher, k.dispatcher.queue.machine
	var from wire.Epoch
	var poolID, blockedAt uint64
	active, abandoned := k.active == member, !c.Reading() && member.rosterPosition == 0
	if !c.Reading() {
		if from = member.epoch.Epoch; member.pool != nil {
			poolID, blockedAt = member.pool.id, k.blockedAtOf(member.share)
		}
	}
	codec.Uints(c, &member.id)
	codec.Uints(c, &from.Node, &poolID, &member.joined, &member.turn, &member.lastDelivery)
	codec.Uints(c, &member.prefetch, &member.readAhead)
	codec.Ints(c, &member.credit, &member.priority, &member.timeout, &member.defaultTimeout)
	c.Bools(&member.exclusive, &member.noAck, &member.get, &member.cancelled, &member.timedOut, &active)
	if member.contender.code(c); m.safekeeping() {
		c.Bools(&member.borrower, &abandoned, &member.polls)
		codec.Uints(c, &member.recalledThrough, &from.ID, &blockedAt)
	} else if ep := m.epochs[from.Node]; ep != nil {
		from = ep.Epoch
	}
	if member.codeHeld(c, d, k.regroupings); !c.Reading() {
		return
	}
	member.dispatcher, member.epoch = d, m.findEpoch(from)
	if c.Require(member.epoch != nil); c.Failed() {
		return
	}
	if member.enrol(); member.borrower {
		d.lent += member.held.count
	}
	if member.recountAhead(); member.polls {
		member.startPolling()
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
