package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

type office uint8

const (
	outOfOffice office = iota
	inOffice
	leavingOffice
)

// contender is a consumer's part in an election. Most have the zero one, and no part.
type contender struct {
	wire.Candidacy
	office office
}

func (c *contender) code(to *codec.Coder) {
	c.Code(to)
	codec.Uints(to, &c.office)
}

// elections indexes a stream's readers by name, so that a change costs only its own election.
// It follows from the consumers, and is no part of a snapshot.
type elections struct {
	byName  map[string]*election
	changed []*election
}

// election is the readers of one name.
type election struct {
	readers []*consumer // By seniority.
	holder  *consumer   // The one that is in office or leaving it, if any.
	changed bool
}

// changeElection returns the consumer's election, which is to be held again, or nil if it has none.
func (c *consumer) changeElection() *election {
	s, name := c.dispatcher.queue.stream, c.contender.Name
	if name == "" || s == nil || !c.dispatcher.isMain() {
		return nil
	}
	all := &s.elections
	e := all.byName[name]
	if e == nil {
		if e = new(election); all.byName == nil {
			all.byName = map[string]*election{}
		}
		all.byName[name] = e
	}
	if !e.changed {
		e.changed, all.changed = true, append(all.changed, e)
	}
	return e
}

// enterElection is called once for each consumer that is served.
func (c *consumer) enterElection() {
	if e := c.changeElection(); e != nil {
		at, _ := slices.BinarySearchFunc(e.readers, c, bySeniority)
		if e.readers = slices.Insert(e.readers, at, c); c.contender.office != outOfOffice {
			e.holder = c
		}
	}
}

// leaveElection is called once for each consumer that is served no more.
func (c *consumer) leaveElection() {
	e := c.changeElection()
	if e == nil {
		return
	}
	if at, _ := slices.BinarySearchFunc(e.readers, c, bySeniority); at == 0 {
		e.readers[0], e.readers = nil, e.readers[1:]
	} else {
		e.readers = slices.Delete(e.readers, at, at+1)
	}
	if e.holder == c {
		e.holder = nil
	}
	if len(e.readers) == 0 {
		delete(c.dispatcher.queue.stream.elections.byName, c.contender.Name)
	}
}

// electReaders runs after a stream's readers have changed.
func (d *dispatcher) electReaders() {
	all := &d.queue.stream.elections
	changed := slices.DeleteFunc(all.changed, func(e *election) bool { return len(e.readers) == 0 })
	slices.SortFunc(changed, func(a, b *election) int { return bySeniority(a.readers[0], b.readers[0]) })
	all.changed = nil
	for _, e := range changed {
		e.hold()
	}
}

// hold lets a reader keep its place until it yields or is gone, so that two never work at once.
func (e *election) hold() {
	e.changed = false
	switch elected := e.readers[e.readers[0].contender.Partition%uint32(len(e.readers))]; {
	case e.holder == nil:
		elected.beforeChange()
		e.holder, elected.contender.office = elected, inOffice
		elected.epoch.emit(&wire.Event{Kind: wire.Activated, Consumer: elected.id})
	case e.holder != elected && e.holder.contender.office == inOffice:
		e.holder.beforeChange()
		e.holder.contender.office = leavingOffice
		e.holder.epoch.emit(&wire.Event{Kind: wire.Deactivated, Consumer: e.holder.id})
	}
}

// yield is harmless on a consumer that is gone.
func (c *consumer) yield() {
	if c != nil && !c.cancelled && c.contender.office == leavingOffice {
		c.contender.office, c.changeElection().holder = outOfOffice, nil
		c.dispatcher.markDirty()
	}
}
