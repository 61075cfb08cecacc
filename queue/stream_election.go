package queue

import "github.com/warrenmq/warren/internal/codec"

// The events of an election. Each sets Consumer, which stays.
const (
	// Activated makes a reader the one of its name that may read.
	Activated EventKind = 32 + iota
	// Deactivated asks the active reader to stop and Yield.
	Deactivated
)

// Candidacy enters a plain reader of a stream in an election: of the readers with
// one Name, only one is active at a time.
type Candidacy struct {
	Name string
	// Partition is the stream's place in its super stream. The reader at that place
	// by seniority, wrapping around, is elected, so partitions spread over readers.
	Partition uint32
}

type office uint8

const (
	outOfOffice office = iota
	inOffice
	leavingOffice
)

// contender is a consumer's part in an election. Most have the zero one, and no part.
type contender struct {
	Candidacy
	office office
}

func (c *Candidacy) code(to *codec.Coder) {
	to.Texts(&c.Name)
	codec.Uints(to, &c.Partition)
}

func (c *contender) code(to *codec.Coder) {
	c.Candidacy.code(to)
	codec.Uints(to, &c.office)
}

// electReaders runs after a stream's readers have changed. A reader keeps its place
// until it yields or is gone, so that two never work at once.
func (f *feed) electReaders() {
	var names []string
	candidates := map[string][]*consumer{}
	for _, c := range f.consumers {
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
			c.session.emit(&Event{Kind: Deactivated, Consumer: c.id})
		}
		if c.contender.office != outOfOffice {
			return
		}
	}
	elected.contender.office = inOffice
	elected.session.emit(&Event{Kind: Activated, Consumer: elected.id})
}

// Yield answers Deactivated, once the reader has stopped.
func (b *Batch) Yield(consumer ConsumerID) { b.add(opYield, uint64(consumer)) }

// yield is harmless on a consumer that is gone.
func (c *consumer) yield() {
	if c != nil && c.contender.office == leavingOffice {
		c.contender.office = outOfOffice
		c.feed.markDirty()
	}
}
