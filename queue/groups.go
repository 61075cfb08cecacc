package queue

import (
	"encoding/binary"

	"github.com/warrenmq/warren/queue/wire"
)

// group is a message group whose turn is taken: one of its messages is held or aside.
// Later ones stay in their level, and are listed here at a byte or two each.
type group struct {
	name    string
	holders int // 1, unless groups were turned on while several were out.

	// blocked lists ids as differences: the first from popped, the last up to pushed.
	blocked        []byte
	popped, pushed wire.MessageID
}

func (g *group) block(id wire.MessageID) {
	g.blocked = binary.AppendVarint(g.blocked, int64(id-g.pushed))
	g.pushed = id
}

// firstBlocked returns the first blocked message that still waits, dropping any before
// it: they have expired or were removed.
func (d *dispatcher) firstBlocked(g *group) (wire.MessageID, bool) {
	for len(g.blocked) > 0 {
		difference, n := binary.Varint(g.blocked)
		id := g.popped + wire.MessageID(difference)
		if l := d.level(id.Slot()); l != nil && l.waiting.Has(id.Seq()) {
			return id, true
		}
		g.popped, g.blocked = id, g.blocked[max(n, 1):]
	}
	return 0, false
}

// loadedGroupName returns the name of the group of the message last read, which may be empty.
func (m *Machine) loadedGroupName() []byte { return m.described(&m.loaded).Group }

// groupOfLoaded returns the group of the message last read, or nil if it has none.
func (d *dispatcher) groupOfLoaded() *group {
	name := d.queue.machine.loadedGroupName()
	if len(name) == 0 {
		return nil
	}
	g := d.groups[string(name)]
	if g == nil {
		if d.groups == nil {
			d.groups = map[string]*group{}
		}
		g = &group{name: string(name)}
		d.groups[g.name] = g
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
		g.block(r.id)
		return false
	}
	return true
}

// passTurn makes the group's next message ready, now that the one before is finished.
func (d *dispatcher) passTurn(g *group) {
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
	if delete(d.groups, g.name); len(d.groups) == 0 {
		d.groups = nil
	}
}

// regroup follows a policy that turns message groups on or off.
func (d *dispatcher) regroup() {
	d.groups = nil
	for _, l := range d.levels {
		l.scan = 0
	}
	for r := range d.exceptions() {
		r.group = nil
		if !d.queue.config.MessageGroups {
			continue
		}
		if _, ok := d.load(r.id); !ok {
			return
		}
		d.shareTurn(r)
	}
}
