package queue

import (
	"cmp"
	"slices"
)

// pool is a channel's global prefetch: one bound over several consumers.
type pool struct {
	id       uint64
	machine  *Machine
	epoch    *epoch
	prefetch uint32
	held     int
	members  []*consumer
	sorted   bool // The members are in order of id.
	shares   map[*dispatcher]*share
	blocked  heap[inBlockOrder] // The shares that wait for room.
	turn     uint64             // Orders who is offered freed room first.
	dirty    bool
	job      job
}

func (p *pool) full() bool { return p.prefetch > 0 && p.held >= int(p.prefetch) }

func (p *pool) markDirty() {
	if !p.dirty {
		p.dirty = true
		p.machine.dirtyPools = append(p.machine.dirtyPools, p)
	}
}

func (p *pool) setPrefetch(prefetch uint32) {
	p.beforeChange()
	lifted := p.prefetch > 0 && prefetch == 0
	if p.prefetch = prefetch; lifted {
		for _, s := range p.shares {
			s.rank() // A recall no longer keeps it out.
		}
		p.machine.charge(len(p.shares) * costOfAck)
	}
	p.markDirty()
}

// freed follows a member's settling. Its share gets the room only after those that wait.
func (p *pool) freed(by *consumer, count int) {
	if p.held -= count; !p.machine.safekeeping() {
		p.markDirty()
		return
	}
	if by.dispatcher.markDirty(); len(p.blocked) > 0 {
		by.share.block()
		p.markDirty()
	}
}

func (p *pool) hasRoomToOffer() bool { return len(p.blocked) > 0 && !p.full() }

// reopen offers the pool's room to the share that has waited longest.
func (p *pool) reopen() {
	if !p.machine.safekeeping() {
		p.reopenAll()
	} else if p.hasRoomToOffer() {
		s := p.blocked[0].share
		s.unblock()
		s.dispatcher.markDirty()
		p.machine.charge(costOfDelivery)
	}
}

// goesOn follows the dispatching after reopen, and reports whether the next share's turn has come.
func (p *pool) goesOn() bool {
	m := p.machine
	if p.dirty = m.safekeeping() && p.hasRoomToOffer(); p.dirty && m.exhausted() {
		p.dirty = false
		m.startJob(&p.job)
	}
	return p.dirty
}

// proceed is the pool's turn as a job.
func (p *pool) proceed() { p.markDirty() }

// reopenAll is the first level's way, which offers the room to every member's queue, starting
// one further each time.
func (p *pool) reopenAll() {
	p.beforeChange()
	p.turn++
	for len(p.blocked) > 0 {
		p.blocked[0].unblock()
	}
	if len(p.shares) == 1 {
		p.members[0].dispatcher.markDirty()
		return
	}
	p.sortMembers()
	for i := range p.members {
		p.members[(p.turn+uint64(i))%uint64(len(p.members))].dispatcher.markDirty()
	}
}

func (p *pool) sortMembers() {
	if p.sorted {
		return
	}
	p.sorted = true
	slices.SortFunc(p.members, func(a, b *consumer) int { return cmp.Compare(a.id, b.id) })
	for i, c := range p.members {
		c.poolIndex = i
	}
}

func (ep *epoch) joinPool(c *consumer, id uint64) *pool {
	p := ep.pools[id]
	if p == nil {
		p = &pool{id: id, machine: ep.machine, epoch: ep, shares: map[*dispatcher]*share{}}
		p.beforeChange()
		p.job.owner, ep.pools[id] = p, p
	}
	if c.share = p.shares[c.dispatcher]; c.share == nil {
		c.share = &share{dispatcher: c.dispatcher, pool: p}
		p.shares[c.dispatcher] = c.share
	}
	c.share.members++
	c.pool, c.poolIndex = p, len(p.members)
	p.members, p.sorted = append(p.members, c), false
	p.held += c.held.count
	return p
}

func (ep *epoch) leavePool(c *consumer) {
	p, last := c.pool, len(c.pool.members)-1
	if c.share.members--; c.share.members == 0 {
		c.share.unblock()
		delete(p.shares, c.dispatcher)
	}
	p.members[last].poolIndex = c.poolIndex
	p.members[c.poolIndex] = p.members[last]
	if p.members, p.sorted = slices.Delete(p.members, last, last+1), false; last == 0 {
		ep.machine.stopJob(&p.job)
		p.beforeChange()
		delete(ep.pools, p.id)
	}
}
