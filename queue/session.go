package queue

import (
	"cmp"
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// session is the machine's side of a Session. It can say again everything that the
// node has not acknowledged, which is what lets a consumer outlive a leader.
type session struct {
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

func (m *Machine) newSession(id wire.Epoch) *session {
	return &session{Epoch: id, machine: m, consumers: map[wire.ConsumerID]*consumer{}, pools: map[uint64]*pool{}}
}

// sessionFor returns the sender's session. It opens one only for a sender that is at
// its start, since any other has history that this machine lacks.
func (m *Machine) sessionFor(from wire.Epoch, atStart bool, otherwise wire.LinkState) *session {
	s := m.sessions[from.Node]
	switch {
	case s != nil && s.ID == from.ID && !s.ended:
	case s != nil && s.ID >= from.ID:
		m.turnAway(from, wire.Reset, s.ID)
		return nil
	case !atStart:
		m.turnAway(from, otherwise, from.ID)
		return nil
	default:
		if s != nil {
			s.end(nodeMovedOn)
		}
		s = m.newSession(from)
		m.sessions[from.Node] = s
	}
	s.startReport()
	return s
}

func (m *Machine) turnAway(from wire.Epoch, standing wire.LinkState, newest uint64) {
	if !m.leading {
		return
	}
	header := wire.Report{LinkState: standing, Epoch: from.ID}
	if standing == wire.Reset {
		header.Applied = newest
	}
	data := make([]byte, wire.ReportHeaderSize)
	header.PutHeader(data)
	m.result.Reports = append(m.result.Reports, wire.Outgoing{Node: from.Node, Data: data})
}

func (m *Machine) applyBatch(from wire.Epoch, sequence, seen uint64, commands []byte) {
	s := m.sessionFor(from, sequence == 1 && seen == 0, wire.Gap)
	if s == nil {
		return
	}
	s.acknowledge(seen)
	if sequence == s.applied+1 {
		s.applied = sequence
		s.run(commands)
	} else if sequence > s.applied {
		s.header.LinkState = wire.Gap
	}
}

func (s *session) acknowledge(seen uint64) {
	s.kept = slices.DeleteFunc(s.kept, func(e keptEvent) bool { return e.number <= seen })
}

// resume replaces the session's report with everything after seen, in the first order.
func (m *Machine) resume(from wire.Epoch, applied, seen uint64) {
	s := m.sessionFor(from, applied == 0 && seen == 0, wire.Reset)
	if s == nil {
		return
	}
	s.acknowledge(seen)
	if !m.leading {
		return
	}
	type unseen struct {
		keptEvent
		consumer *consumer
		holding  *holding
	}
	var events []unseen
	for _, e := range s.kept {
		events = append(events, unseen{keptEvent: e})
	}
	for _, c := range s.consumers {
		for h := range c.held.all() {
			if h.event > seen {
				events = append(events, unseen{keptEvent{number: h.event}, c, h})
			}
		}
	}
	slices.SortFunc(events, func(a, b unseen) int { return cmp.Compare(a.number, b.number) })
	s.header.LinkState, s.header.After, s.report, s.unsaid = wire.InStep, seen, s.report[:wire.ReportHeaderSize], 0
	for _, e := range events {
		if !s.says(e.number) {
			break
		}
		if e.consumer == nil {
			s.report = append(s.report, e.data...)
		} else if data, ok := e.consumer.feed.load(e.holding.id); ok {
			e.consumer.report(e.holding, data)
		}
	}
}

// startReport must come before the session's first new event in an entry.
func (s *session) startReport() {
	if s.reporting || !s.machine.leading {
		return
	}
	s.reporting, s.unsaid = true, 0
	s.header = wire.Report{Epoch: s.ID, After: s.lastEvent}
	s.report = append(s.report[:0], make([]byte, wire.ReportHeaderSize)...)
	s.machine.reporting = append(s.machine.reporting, s)
}

// says reports whether the event goes into the report. If not, a resume brings it.
func (s *session) says(event uint64) bool {
	if s.reporting && s.unsaid == 0 && len(s.report) >= maxReportBytes {
		s.unsaid = event
	}
	return s.reporting && s.unsaid == 0
}

func (m *Machine) finishReports() {
	for _, s := range m.reporting {
		s.reporting = false
		if s.ended {
			m.turnAway(s.Epoch, wire.Reset, m.sessions[s.Node].ID)
			continue
		}
		s.header.Applied, s.header.Through = s.applied, s.lastEvent
		if s.unsaid != 0 && s.header.LinkState == wire.InStep {
			// It confirms nothing, since a refusal may be among what it leaves out.
			s.header.LinkState, s.header.Applied, s.header.Through = wire.Partial, 0, s.unsaid-1
		}
		s.header.PutHeader(s.report)
		m.result.Reports = append(m.result.Reports, wire.Outgoing{Node: s.Node, Data: s.report})
	}
	clear(m.reporting)
	m.reporting = m.reporting[:0]
}

func (s *session) nextEvent() uint64 {
	s.startReport()
	s.lastEvent++
	return s.lastEvent
}

// emit says anything but a delivery.
func (s *session) emit(event *wire.Event) {
	if s.ended {
		return
	}
	event.Number = s.nextEvent()
	c := codec.Coder{Out: []byte{byte(event.Kind)}}
	event.Code(&c)
	s.kept = append(s.kept, keptEvent{event.Number, c.Out})
	if s.says(event.Number) {
		s.report = append(s.report, c.Out...)
	}
}

func (s *session) reply(request wire.RequestID, reply wire.Reply) {
	if request != 0 {
		s.emit(&wire.Event{Kind: wire.Replied, Request: request, Reply: reply})
	}
}

// ending is why a session ends.
type ending uint8

const (
	nodeSilent ending = iota
	nodeMovedOn
	shardRestarted
)

// end takes back what the session's consumers hold. That is no fault of the messages,
// so it does not count toward their delivery limit.
func (s *session) end(why ending) {
	if s.ended {
		return
	}
	s.startReport()
	s.ended, s.kept = true, nil
	for _, id := range slices.Sorted(maps.Keys(s.consumers)) {
		c := s.consumers[id]
		if timeout := c.feed.queue.config.DisconnectedTimeout; why == nodeSilent && timeout > 0 && c.feed.isMain() && !c.borrower {
			c.release(0, c.lastDelivery, func(r *ref) {
				r.acquired++
				c.feed.setAside(*r, s.machine.now+min(timeout, longestWait))
			})
		}
		if why == shardRestarted {
			c.close(c.lastDelivery, wire.Requeue) // An auto-delete queue outlives its broker.
		} else {
			c.leave(func() { c.close(c.lastDelivery, wire.Requeue) })
		}
	}
}
