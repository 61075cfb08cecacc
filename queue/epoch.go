package queue

import (
	"cmp"
	"slices"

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

	// The report of the entry being applied.
	reporting bool
	header    wire.Report
	report    []byte
	unsaid    uint64 // The first event that it had no room for, or 0.
}

// maxReportBytes is the size at which a report takes no more events. One entry can
// deliver a large message to many consumers, more than a peer message could carry.
const maxReportBytes = 32 << 20

type keptEvent struct {
	number uint64
	data   []byte
}

func (m *Machine) newEpoch(id wire.Epoch) *epoch {
	return &epoch{Epoch: id, machine: m, consumers: map[wire.ConsumerID]*consumer{}, pools: map[uint64]*pool{}}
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

func (ep *epoch) acknowledge(seen uint64) {
	ep.kept = slices.DeleteFunc(ep.kept, func(e keptEvent) bool { return e.number <= seen })
}

// resume replaces the epoch's report with everything after seen, in the first order.
func (m *Machine) resume(from wire.Epoch, applied, seen uint64) {
	ep := m.epochFor(from, applied == 0 && seen == 0, wire.Reset)
	if ep == nil {
		return
	}
	ep.acknowledge(seen)
	if !m.leading {
		return
	}
	type unseen struct {
		keptEvent
		consumer *consumer
		holding  *holding
	}
	var events []unseen
	for _, e := range ep.kept {
		events = append(events, unseen{keptEvent: e})
	}
	for _, c := range ep.consumers {
		for h := range c.held.all() {
			if h.event > seen {
				events = append(events, unseen{keptEvent{number: h.event}, c, h})
			}
		}
	}
	slices.SortFunc(events, func(a, b unseen) int { return cmp.Compare(a.number, b.number) })
	ep.header.LinkState, ep.header.After, ep.report, ep.unsaid = wire.InStep, seen, ep.report[:wire.ReportHeaderSize], 0
	for _, e := range events {
		if !ep.says(e.number) {
			break
		}
		if e.consumer == nil {
			ep.report = append(ep.report, e.data...)
		} else if data, ok := e.consumer.dispatcher.load(e.holding.id); ok {
			e.consumer.report(e.holding, data)
		}
	}
}

// startReport must come before the epoch's first new event in an entry.
func (ep *epoch) startReport() {
	if ep.reporting || !ep.machine.leading {
		return
	}
	ep.reporting, ep.unsaid = true, 0
	ep.header = wire.Report{Epoch: ep.ID, After: ep.lastEvent}
	ep.report = append(ep.report[:0], make([]byte, wire.ReportHeaderSize)...)
	ep.machine.reporting = append(ep.machine.reporting, ep)
}

// says reports whether the event goes into the report. If not, a resume brings it.
func (ep *epoch) says(event uint64) bool {
	if ep.reporting && ep.unsaid == 0 && len(ep.report) >= maxReportBytes {
		ep.unsaid = event
	}
	return ep.reporting && ep.unsaid == 0
}

func (m *Machine) finishReports() {
	for _, ep := range m.reporting {
		ep.reporting = false
		if ep.ended {
			m.turnAway(ep.Epoch, wire.Reset, m.epochs[ep.Node].ID)
			continue
		}
		ep.header.Applied, ep.header.Through = ep.applied, ep.lastEvent
		if ep.unsaid != 0 && ep.header.LinkState == wire.InStep {
			// It confirms nothing, since a refusal may be among what it leaves out.
			ep.header.LinkState, ep.header.Applied, ep.header.Through = wire.Partial, 0, ep.unsaid-1
		}
		ep.header.PutHeader(ep.report)
		m.result.Reports = append(m.result.Reports, wire.Outgoing{Node: ep.Node, Data: ep.report})
	}
	clear(m.reporting)
	m.reporting = m.reporting[:0]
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

// ending is why an epoch ends.
type ending uint8

const (
	nodeSilent ending = iota
	nodeMovedOn
	shardRestarted
)

// end takes back what the epoch's consumers hold. That is no fault of the messages,
// so it does not count toward their delivery limit.
func (ep *epoch) end(why ending) {
	if ep.ended {
		return
	}
	ep.startReport()
	ep.ended, ep.kept = true, nil
	for _, c := range sortedValues(ep.consumers) {
		if timeout := c.dispatcher.queue.config.DisconnectedTimeout; why == nodeSilent && timeout > 0 && c.dispatcher.isMain() && !c.borrower {
			c.release(0, c.lastDelivery, func(r *ref) {
				r.acquired++
				c.dispatcher.setAside(*r, ep.machine.now+min(timeout, longestWait))
			})
		}
		if why == shardRestarted {
			c.close(c.lastDelivery, wire.Requeue) // An auto-delete queue outlives its broker.
		} else {
			c.leave(func() { c.close(c.lastDelivery, wire.Requeue) })
		}
	}
}
