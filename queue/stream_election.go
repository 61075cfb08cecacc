package queue

import (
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

// electReaders runs after a stream's readers have changed. A reader keeps its place
// until it yields or is gone, so that two never work at once.
func (d *dispatcher) electReaders() {
	var names []string
	candidates := map[string][]*consumer{}
	for _, c := range d.consumers {
		if name := c.contender.Name; name != "" {
			if candidates[name] == nil {
				names = append(names, name)
			}
			candidates[name] = append(candidates[name], c)
		}
	}
	for _, name := range names {
		electAmong(candidates[name])
	}
}

func electAmong(readers []*consumer) {
	elected := readers[readers[0].contender.Partition%uint32(len(readers))]
	for _, c := range readers {
		if c.contender.office == inOffice && c != elected {
			c.contender.office = leavingOffice
			c.epoch.emit(&wire.Event{Kind: wire.Deactivated, Consumer: c.id})
		}
		if c.contender.office != outOfOffice {
			return
		}
	}
	elected.contender.office = inOffice
	elected.epoch.emit(&wire.Event{Kind: wire.Activated, Consumer: elected.id})
}

// yield is harmless on a consumer that is gone.
func (c *consumer) yield() {
	if c != nil && c.contender.office == leavingOffice {
		c.contender.office = outOfOffice
		c.dispatcher.markDirty()
	}
}
