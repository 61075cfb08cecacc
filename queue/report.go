package queue

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/queue/wire"
)

const (
	// maxReportBytes is the size at which a report takes no more events, counting a message that
	// it carries once as often as it is delivered. One entry can deliver a large message to many
	// consumers, more than a node could copy without stalling its other clients. A small
	// budget lowers it.
	maxReportBytes = 32 << 20
	// maxResumedEvents bounds the events that one resume says again.
	maxResumedEvents = 1 << 16
)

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
	// Only the leader reads these messages, and replicas must be left the same effort.
	defer func(effort, oddCost int) { m.effort, m.oddCost = effort, oddCost }(m.effort, m.oddCost)
	through := ep.lastEvent
	if m.safekeeping() && seen < through {
		through = min(through, seen+maxResumedEvents)
	}
	ep.header.LinkState, ep.header.After = wire.InStep, seen
	ep.clearReport()
	for _, e := range ep.eventsBetween(seen, through) {
		if !ep.says(e.number) {
			return
		}
		if e.consumer == nil {
			ep.report = append(ep.report, e.data...)
		} else if data, ok := e.consumer.dispatcher.load(e.holding.id); ok {
			e.consumer.report(e.holding, data, wire.Waited)
		}
	}
	if through < ep.lastEvent {
		ep.unsaid = through + 1
	}
}

type unseenEvent struct {
	keptEvent
	consumer *consumer // Set for a delivery.
	holding  *holding
}

// eventsBetween returns in order the events after one number and through another that still matter.
func (ep *epoch) eventsBetween(after, through uint64) (events []unseenEvent) {
	if after >= through {
		return nil
	}
	for _, e := range ep.kept {
		if e.number > through {
			break
		}
		events = append(events, unseenEvent{keptEvent: e})
	}
	for _, c := range ep.roster {
		for h := range c.held.startingAt(func(h *holding) bool { return h.event > after }) {
			if h.event > through {
				break
			}
			events = append(events, unseenEvent{keptEvent{number: h.event}, c.consumer, h})
		}
	}
	slices.SortFunc(events, func(a, b unseenEvent) int { return cmp.Compare(a.number, b.number) })
	return events
}

// startReport must come before the epoch's first new event in an entry.
func (ep *epoch) startReport() {
	if ep.reporting || !ep.machine.leading {
		return
	}
	ep.reporting, ep.header = true, wire.Report{Epoch: ep.ID, After: ep.lastEvent}
	ep.clearReport()
	ep.machine.reporting = append(ep.machine.reporting, ep)
}

func (ep *epoch) clearReport() {
	ep.report = append(ep.report[:0], make([]byte, wire.ReportHeaderSize)...)
	ep.unsaid, ep.repeats = 0, wire.Repeats{}
}

// says reports whether the event goes into the report. If not, a resume brings it.
func (ep *epoch) says(event uint64) bool {
	if ep.reporting && ep.unsaid == 0 && len(ep.report)+ep.repeats.Saved() >= ep.machine.store.reportBytes {
		ep.unsaid = event
	}
	return ep.reporting && ep.unsaid == 0
}

// report adds a delivery to the report that the consumer's node is about to get.
func (c *consumer) report(h *holding, data []byte, demand wire.Demand) {
	ep := c.epoch
	if c.ahead > 0 {
		demand |= wire.Ahead
	} else if !ep.machine.safekeeping() {
		demand = 0
	}
	ep.report = wire.AppendDelivery(ep.report, h.event, c.id, h.delivery, h.id, h.acquired, h.failed, c.dispatcher.counted(), demand, len(data))
	if len(data) >= wire.MinRepeatBytes && ep.machine.safekeeping() {
		ep.report = ep.repeats.AppendMessage(ep.report, data)
	} else {
		ep.report = append(ep.report, data...)
	}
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
			ep.header.LinkState, ep.header.Through = wire.Partial, ep.unsaid-1
			if !m.safekeeping() || ep.leavesOutARefusal() {
				ep.header.Applied = 0
			}
		}
		ep.header.PutHeader(ep.report)
		m.result.Reports = append(m.result.Reports, wire.Outgoing{Node: ep.Node, Data: ep.report})
	}
	clear(m.reporting)
	m.reporting = m.reporting[:0]
}

// leavesOutARefusal reports whether a report that was cut short would confirm a refused publish.
func (ep *epoch) leavesOutARefusal() bool {
	return slices.ContainsFunc(ep.keptAfter(ep.unsaid-1), func(e keptEvent) bool { return wire.EventKind(e.data[0]) == wire.Refused })
}
