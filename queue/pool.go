package queue

import (
	"cmp"
	"slices"
)

// pool is a channel's global prefetch: one bound over several consumers.
type pool struct {
	id       uint64
	machine  *Machine
	prefetch uint32
	held     int
	members  []*consumer // By id.
	turn     uint64      // Rotates who is offered freed room first.
	dirty    bool
}

func (p *pool) hasRoom() bool { return p.held < int(p.prefetch) }

func (p *pool) markDirty() {
	if !p.dirty {
		p.dirty = true
		p.machine.dirtyPools = append(p.machine.dirtyPools, p)
	}
}

func (p *pool) reopen() {
	p.dirty = false
	p.turn++
	for i := range p.members {
		p.members[(p.turn+uint64(i))%uint64(len(p.members))].reopen()
	}
}

func (ep *epoch) joinPool(c *consumer, id uint64) *pool {
	p := ep.pools[id]
	if p == nil {
		p = &pool{id: id, machine: ep.machine}
		ep.pools[id] = p
	}
	at, _ := slices.BinarySearchFunc(p.members, c, func(a, b *consumer) int { return cmp.Compare(a.id, b.id) })
	p.members = slices.Insert(p.members, at, c)
	p.held += c.held.count
	c.pool = p
	return p
}

func (ep *epoch) leavePool(c *consumer) {
	p := c.pool
	if p.members = slices.DeleteFunc(p.members, func(member *consumer) bool { return member == c }); len(p.members) == 0 {
		delete(ep.pools, p.id)
	}
}
