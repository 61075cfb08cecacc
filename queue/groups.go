package queue

import (
	"encoding/binary"

	"github.com/warrenmq/warren/queue/wire"
)

// group is a message group whose turn is taken: one of its messages is held or aside.
// Later ones stay in their level, and are listed here at a byte or two each.
type group struct {
	name        string
	regroupings uint32 // The dispatcher's, when it was made.
	holders     int    // 1, unless groups were turned on while several were out.

	// blocked lists ids as differences: the first from popped, the last up to pushed.
	blocked        []byte
	popped, pushed wire.MessageID
}

func (d *dispatcher) block(g *group, id wire.MessageID) {
	d.setBlocked(g, binary.AppendVarint(g.blocked, int64(id-g.pushed)))
	g.pushed = id
}

func (d *dispatcher) setBlocked(g *group, list []byte) {
	d.blockedBytes += int64(len(list) - len(g.blocked))
	g.blocked = list
}

// firstBlocked returns the first blocked message that still waits, dropping any before
// it: they have expired or were removed.
func (d *dispatcher) firstBlocked(g *group) (wire.MessageID, bool) {
	if d.ready.count == 0 { // As after a purge, which may leave millions to drop.
		g.popped = g.pushed
		d.setBlocked(g, nil)
	}
	for len(g.blocked) > 0 {
		d.queue.machine.charge(costOfVisit)
		difference, n := binary.Varint(g.blocked)
		id := g.popped + wire.MessageID(difference)
		if l := d.level(id.Slot()); l != nil && l.waiting.Has(id.Seq()) {
			return id, true
		}
		g.popped = id
		d.setBlocked(g, g.blocked[max(n, 1):])
	}
	return 0, false
}

// loadedGroupName returns the name of the group of the message last read, which may be empty.
func (m *Machine) loadedGroupName() []byte { return m.described(&m.loaded).Group }

// groupOfLoaded returns the group of the message last read for the caller to change, or nil if it has none.
func (d *dispatcher) groupOfLoaded() *group {
	name := d.queue.machine.loadedGroupName()
	if len(name) == 0 {
		return nil
	}
	if d.savingGroups != nil {
		d.savingGroups.BeforeChange(string(name))
	}
	g := d.groups[string(name)]
	if g == nil {
		if d.groups == nil {
			d.groups = map[string]*group{}
		}
		g = &group{name: string(name), regroupings: d.regroupings}
		d.groups[g.name] = g
		d.groupNameBytes += int64(len(name))
	}
	return g
}

// shareTurn makes the message last read a holder of its group's turn, whoever else holds it.
func (d *dispatcher) shareTurn(r *ref) {
	if r.group = d.groupOfLoaded(); r.group != nil {
		r.group.holders++
	}
}

// claimTurn reports whether the message just peeked may be delivered. If not, it is blocked.
func (d *dispatcher) claimTurn(l *level, r *ref) bool {
	l.scan = r.id.Seq() + 1
	g := d.groupOfLoaded()
	switch {
	case g == nil:
	case g.holders == 0:
		g.holders, r.group = 1, g
	default:
		d.firstBlocked(g)
		d.block(g, r.id)
		return false
	}
	return true
}

// passTurn makes the group's next message ready, now that the one before is finished.
func (d *dispatcher) passTurn(g *group) {
	d.queue.machine.charge(costOfStep)
	d.savingGroups.BeforeChange(g.name)
	if g.holders--; g.holders > 0 {
		return
	}
	if id, ok := d.firstBlocked(g); ok {
		if r, ok := d.takeByID(id, false); ok {
			g.holders, r.group = 1, g
			d.setAside(r, 0)
			return
		}
	}
	d.setBlocked(g, nil)
	d.groupNameBytes -= int64(len(g.name))
	if delete(d.groups, g.name); len(d.groups) == 0 {
		d.groups = nil
	}
}

// groupOf returns the group whose turn a message that is held or aside has. Whoever takes one
// from there must ask, because regroup leaves them pointing to the old groups.
func (d *dispatcher) groupOf(r *ref) *group {
	if r.group != nil && r.group.regroupings != d.regroupings {
		return nil
	}
	return r.group
}

// regroup follows a policy that turns message groups on or off.
func (d *dispatcher) regroup() {
	d.groups, d.groupNameBytes, d.blockedBytes = nil, 0, 0
	d.regroupings++
	for _, l := range d.levels {
		l.scan = 0
	}
	if !d.queue.config.MessageGroups {
		return
	}
	for _, c := range d.members {
		c.perform(&task{kind: claimHeldTask, last: c.lastDelivery})
	}
	if t := (task{kind: claimAsideTask}); d.queue.hasTasks() || !d.claimAsideTurns(&t) {
		d.queue.addTask(&t)
	}
}

func (c *consumer) claimHeldTurns(t *task) (done bool) {
	c.beforeChange()
	first := t.first
	for h := range c.held.startingAt(func(h *holding) bool { return h.delivery >= first }) {
		c.held.saving.beforeChange(h)
		if t.first = h.delivery; !c.dispatcher.joinGroup(&h.ref) {
			return false
		}
	}
	return true
}

func (d *dispatcher) claimAsideTurns(t *task) (done bool) {
	for a := d.nextAside(wire.MessageID(t.first)); a != nil; a = d.nextAside(a.id + 1) {
		d.savingAside.BeforeChange(a.id)
		if t.first = uint64(a.id); !d.joinGroup(&a.ref) {
			return false
		}
	}
	return true
}

// joinGroup makes a message that is out a holder of its group's turn, if there is effort left.
func (d *dispatcher) joinGroup(r *ref) bool {
	m := d.queue.machine
	if m.exhausted() {
		return false
	}
	if m.charge(costOfStep); d.queue.config.MessageGroups && d.groupOf(r) == nil {
		if _, ok := d.load(r.id); ok {
			d.shareTurn(r)
		}
	}
	return true
}
