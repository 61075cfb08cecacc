package queue

import (
	"sort"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// epoch is the machine's side of a wire.Epoch. It can say again everything that the
// node has not acknowledged, which is what lets a consumer outlive a leader.
type epoch struct {
	wire.Epoch
	machine   *Machine
	ended     bool
	applied   uint64
	lastEvent uint64
	kept      []keptEvent // Unacknowledged events but deliveries, which consumers hold.
	consumers map[wire.ConsumerID]*consumer
	pools     map[uint64]*pool

	stateLimit  int64 // What its node has memory for, or 0.
	savingPools *codec.MapCapture[uint64, *pool]

	roster heap[inIDOrder] // The consumers that its end has yet to reach.
	why    ending
	job    job

	// The report of the entry being applied.
	reporting bool
	header    wire.Report
	report    []byte
	repeats   wire.Repeats
	unsaid    uint64 // The first event that it had no room for, or 0.
}

type keptEvent struct {
	number uint64
	data   []byte
}

func (m *Machine) newEpoch(id wire.Epoch) *epoch {
	ep := &epoch{Epoch: id, machine: m, consumers: map[wire.ConsumerID]*consumer{}, pools: map[uint64]*pool{}}
	ep.job.owner = ep
	return ep
}

// epochFor returns the sender's epoch. It opens one only for a sender that is at
// its start, since any other has history that this machine lacks.
func (m *Machine) epochFor(from wire.Epoch, atStart bool, otherwise wire.LinkState) *epoch {
	ep := m.epochs[from.Node]
	switch {
	case ep != nil && ep.ID == from.ID && !ep.ended:
	case ep != nil && ep.ID >= from.ID:
		m.turnAway(from, wire.Reset, ep.ID)
		return nil
	case !atStart:
		m.turnAway(from, otherwise, from.ID)
		return nil
	default:
		if ep != nil {
			ep.end(nodeMovedOn)
		}
		ep = m.newEpoch(from)
		m.epochs[from.Node] = ep
	}
	ep.startReport()
	return ep
}

func (m *Machine) turnAway(from wire.Epoch, state wire.LinkState, newest uint64) {
	if !m.leading {
		return
	}
	header := wire.Report{LinkState: state, Epoch: from.ID}
	if state == wire.Reset {
		header.Applied = newest
	}
	data := make([]byte, wire.ReportHeaderSize)
	header.PutHeader(data)
	m.result.Reports = append(m.result.Reports, wire.Outgoing{Node: from.Node, Data: data})
}

func (m *Machine) applyBatch(from wire.Epoch, sequence, seen uint64, commands []byte) {
	ep := m.epochFor(from, sequence == 1 && seen == 0, wire.Gap)
	if ep == nil {
		return
	}
	ep.acknowledge(seen)
	if sequence == ep.applied+1 {
		ep.applied = sequence
		ep.run(commands)
	} else if sequence > ep.applied {
		ep.header.LinkState = wire.Gap
	}
}

func (ep *epoch) keptAfter(event uint64) []keptEvent {
	return ep.kept[sort.Search(len(ep.kept), func(i int) bool { return ep.kept[i].number > event }):]
}

func (ep *epoch) acknowledge(seen uint64) {
	rest := ep.keptAfter(seen)
	if clear(ep.kept[:len(ep.kept)-len(rest)]); len(rest) == 0 {
		rest = ep.kept[:0]
	}
	ep.kept = rest
}

func (ep *epoch) nextEvent() uint64 {
	ep.startReport()
	ep.lastEvent++
	return ep.lastEvent
}

// emit says anything but a delivery.
func (ep *epoch) emit(event *wire.Event) {
	if ep.ended {
		return
	}
	ep.machine.charge(costOfStep)
	event.Number = ep.nextEvent()
	c := codec.Coder{Out: []byte{byte(event.Kind)}}
	event.Code(&c)
	ep.kept = append(ep.kept, keptEvent{event.Number, c.Out})
	if ep.says(event.Number) {
		ep.report = append(ep.report, c.Out...)
	}
}

func (ep *epoch) reply(request wire.RequestID, reply wire.Reply) {
	if request != 0 {
		ep.emit(&wire.Event{Kind: wire.Replied, Request: request, Reply: reply})
	}
}
