package queue

import (
	"github.com/warrenmq/warren/internal/codec"
)

const (
	// costOfOffset is that of one operation on a set of offsets.
	costOfOffset = 128
	// costOfOffer is that of adding offsets to a group, and looking for a member with room.
	costOfOffer = 256
)

// upkeep is the work that a stream has yet to do on its groups. From feature.Safekeeping on,
// each entry does as much as its effort allows, and asks for another if some is left. The first
// level does all of it at once.
type upkeep struct {
	// The groups take turns to catch up with the stream's end. So many have yet to.
	nextGroup, groupsBehind int
	sweep                   sweep
	// unpruned is how many compaction keys are yet to be compared with the floor.
	unpruned int
}

// spreadsWork reports whether the stream has an upkeep. It gets one when it first needs it at
// its level, so that raising the level need not visit every stream.
func (s *stream) spreadsWork() bool {
	if s.upkeep == nil && s.queue.machine.safekeeping() {
		s.upkeep = &upkeep{sweep: sweep{released: s.floor, floor: s.floor}}
		for _, g := range s.groups {
			g.offered = max(g.start, s.lane.Next())
		}
	}
	return s.upkeep != nil
}

// afford is queue.spend for a part of a step.
func (s *stream) afford(cost int) bool {
	m := s.queue.machine
	if m.exhausted() || m.err != nil {
		s.queue.wakeBy(m.now)
		return false
	}
	m.charge(cost)
	return true
}

// offerToAll follows an append, or a change of the groups.
func (s *stream) offerToAll() {
	s.upkeep.groupsBehind = len(s.groups)
	s.offerInTurn()
}

func (s *stream) offerInTurn() {
	for u := s.upkeep; u.groupsBehind > 0; u.groupsBehind-- {
		if !s.afford(costOfVisit) {
			return
		}
		g := s.groups[u.nextGroup%len(s.groups)]
		if u.nextGroup = (u.nextGroup + 1) % len(s.groups); !g.catchUp(s.lane.Next()) {
			u.groupsBehind = len(s.groups) // Its turn comes again after all the others'.
			return
		}
	}
}

// regroup follows a change to the list of groups, which may have moved each one's turn.
func (s *stream) regroup() {
	if s.upkeep != nil && s.upkeep.groupsBehind > 0 {
		s.upkeep.groupsBehind = len(s.groups)
	}
}

// catchUp offers the group what the stream has below end, and reports whether the effort sufficed.
// A compacted stream may have a million gaps to step over.
func (g *consumerGroup) catchUp(end uint64) (done bool) {
	s := g.stream
	for g.offered < end {
		if !s.afford(costOfOffer) {
			return false
		}
		from, to := s.firstRun(g.offered, end)
		switch leaving, isLeaving := s.upkeep.sweep.offsets.Next(from); {
		case from == to:
		case from < s.floor:
			to = min(to, s.floor)
			g.skip(to - from)
		case isLeaving && leaving == from:
			to = from + 1
		case isLeaving:
			to = min(to, leaving)
			fallthrough
		default:
			g.offer(from, to)
		}
		g.offered = to
	}
	return true
}

// firstRun returns the first unbroken run of stored offsets within a range, or its end twice.
func (s *stream) firstRun(from, end uint64) (first, to uint64) {
	for first, to := range s.lane.Runs(from) {
		return min(first, end), min(to, end)
	}
	return end, end
}

// unoffered returns the offset from which the group has yet to be offered the stream's messages.
func (g *consumerGroup) unoffered() uint64 {
	if s := g.stream; s.upkeep != nil {
		return s.lane.FirstFrom(max(g.offered, s.floor))
	}
	return max(g.stream.lane.Next(), g.start)
}

func (s *stream) codeUpkeep(c *codec.Coder) {
	if !c.Present(s.upkeep != nil) {
		return
	}
	if c.Reading() {
		s.upkeep = new(upkeep)
	}
	u := s.upkeep
	codec.Ints(c, &u.nextGroup, &u.groupsBehind, &u.unpruned)
	c.Require(u.nextGroup >= 0 && u.groupsBehind <= len(s.groups))
	u.sweep.code(c)
	for _, g := range s.groups {
		codec.Uints(c, &g.offered)
	}
}
