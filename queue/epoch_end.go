package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// ending is why an epoch ends.
type ending uint8

// The numbers are stored: only add to them.
const (
	nodeSilent ending = iota
	nodeMovedOn
	shardRestarted
)

type inIDOrder struct{ *consumer }

func (c inIDOrder) before(other inIDOrder) bool { return c.id < other.id }
func (c inIDOrder) place(position int)          { c.rosterPosition = position }

// end takes back what the epoch's consumers hold. That is no fault of the messages,
// so it does not count toward their delivery limit.
func (ep *epoch) end(why ending) {
	if ep.ended {
		return
	}
	ep.startReport()
	ep.ended, ep.why, ep.kept = true, why, nil
	ep.limitState(0)
	if len(ep.consumers) > 0 {
		ep.machine.ending = append(ep.machine.ending, ep)
		ep.proceed()
	}
}

// proceed is an ended epoch's turn as a job.
func (ep *epoch) proceed() {
	m := ep.machine
	for len(ep.roster) > 0 {
		if m.exhausted() {
			m.startJob(&ep.job)
			return
		}
		c := ep.roster[0].consumer
		c.beforeChange()
		ep.roster.remove(1)
		c.abandon(ep.why)
	}
}

func (c *consumer) abandon(why ending) {
	if c.polls {
		c.get = false // What a get gives back can go to the back of the queue. Read-ahead must keep its place.
	}
	if d := c.dispatcher; why == nodeSilent && d.queue.config.DisconnectedTimeout > 0 && d.isMain() && !c.borrower {
		c.perform(&task{kind: delayTask, last: c.lastDelivery})
	}
	if why == shardRestarted {
		c.close(c.lastDelivery, wire.Requeue) // An auto-delete queue outlives its broker.
	} else {
		c.leave(func() { c.close(c.lastDelivery, wire.Requeue) })
	}
}

func (c *consumer) delaySome(t *task) (done bool) {
	d := c.dispatcher
	due := d.queue.machine.now + min(d.queue.config.DisconnectedTimeout, longestWait)
	return c.releaseSome(t, costOfReturn, func(r *ref) {
		r.acquired++
		d.setAside(*r, due)
	})
}

// findEpoch also finds an epoch that its node has replaced, as long as it has consumers.
func (m *Machine) findEpoch(id wire.Epoch) *epoch {
	if ep := m.epochs[id.Node]; ep != nil && ep.Epoch == id {
		return ep
	}
	for _, ep := range m.ending {
		if ep.Epoch == id {
			return ep
		}
	}
	return nil
}

// presence counts the members that one epoch has in a queue.
type presence struct {
	epoch   *epoch
	members int
}

// hasEndedMembers reports whether the end of an epoch has yet to take back all that it will.
func (q *queue) hasEndedMembers() bool {
	return len(q.machine.ending) > 0 && slices.ContainsFunc(q.presences, func(p presence) bool { return p.epoch.ended })
}

func (q *queue) presenceOf(ep *epoch) int {
	return slices.IndexFunc(q.presences, func(p presence) bool { return p.epoch == ep })
}

func (ep *epoch) add(c *consumer) {
	ep.consumers[c.id] = c
	ep.roster.push(inIDOrder{c})
	q := c.dispatcher.queue
	if i := q.presenceOf(ep); i >= 0 {
		q.presences[i].members++
	} else {
		q.presences = append(q.presences, presence{ep, 1})
	}
}

func (ep *epoch) remove(c *consumer) {
	m, q := ep.machine, c.dispatcher.queue
	if delete(ep.consumers, c.id); c.rosterPosition != 0 {
		ep.roster.remove(c.rosterPosition)
	}
	i := q.presenceOf(ep)
	if q.presences[i].members--; q.presences[i].members == 0 {
		if q.presences = slices.Delete(q.presences, i, i+1); ep.ended && m.safekeeping() {
			q.markAllDirty()
		}
	}
	if ep.ended && len(ep.consumers) == 0 {
		m.stopJob(&ep.job)
		m.ending = slices.DeleteFunc(m.ending, func(other *epoch) bool { return other == ep })
	}
}

// codeEnding codes the ended epochs that still have consumers, and returns those that m.epochs lacks.
func (m *Machine) codeEnding(c *codec.Coder) (replaced []*epoch) {
	ending := m.ending
	codec.List(c, &ending, func(item **epoch) {
		var id wire.Epoch
		if !c.Reading() {
			id = (*item).Epoch
		}
		if codec.Uints(c, &id.Node, &id.ID); c.Reading() {
			if *item = m.findEpoch(id); *item == nil {
				*item = m.newEpoch(id)
				(*item).ended = true
			}
			m.ending = append(m.ending, *item)
		}
		ep := *item
		codec.Uints(c, &ep.why)
		if ep.job.code(c, m); m.epochs[id.Node] != ep {
			replaced = append(replaced, ep)
		}
	})
	return replaced
}
