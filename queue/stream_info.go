package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/wire"
)

// costOfRead is what reading a record costs beyond its bytes, since its block may be on disk.
const costOfRead = 64 << 10

// arrival is when the record at an offset arrived, and how large it is. It never changes, so
// remembering it spares a group that stands still the disk.
type arrival struct {
	offset uint64
	at     int64
	bytes  int
}

// StreamInfo describes a stream as this replica has it, with lags as of nowMillis. It has the groups
// from that name on, as many as one entry would describe. NextGroup names the first of the rest.
func (m *Machine) StreamInfo(id wire.ID, fromGroup string, nowMillis int64) (info wire.StreamInfo, found bool, err error) {
	q := m.living(id)
	if q == nil || q.stream == nil {
		return info, false, nil
	}
	left := effortPerEntry * bytesPerEffort
	info, err = q.stream.info(fromGroup, nowMillis, func(cost int) bool {
		left -= cost
		return left > 0
	})
	return info, true, err
}

func (s *stream) ends() wire.StreamInfo {
	return wire.StreamInfo{First: s.first(), Next: s.lane.Next(), LastChunk: s.last, Bytes: s.bytes, Segments: len(s.segments)}
}

// info tells goOn what each group has cost, and ends the page if that returns false.
func (s *stream) info(fromGroup string, now int64, goOn func(cost int) bool) (wire.StreamInfo, error) {
	info := s.ends()
	first, _ := s.findGroup(fromGroup)
	for i := first; i < len(s.groups); i++ {
		g := s.groups[i]
		group, err := g.info(now)
		if err != nil {
			return wire.StreamInfo{}, err
		}
		info.Groups = append(info.Groups, group)
		cost := g.costOfHeld()
		if group.Lag > 0 {
			cost += costOfRead + g.oldest.bytes
		}
		if !goOn(cost) && i+1 < len(s.groups) {
			info.NextGroup = s.groups[i+1].name
			break
		}
	}
	return info, nil
}

// replyWithInfo answers StreamDescribe. The first level is never exhausted, so it has one page.
func (s *stream) replyWithInfo(r *wire.StreamRequest) wire.Reply {
	m, info := s.queue.machine, s.ends()
	if !m.safekeeping() {
		r = new(wire.StreamRequest)
	}
	if r.Offset != wire.WithoutGroups {
		if m.safekeeping() && s.queue.busy() {
			return wire.Reply{Status: wire.Unfinished}
		}
		var err error
		info, err = s.info(r.Name, m.timeOfDay(), func(cost int) bool {
			m.charge(cost)
			return !m.exhausted()
		})
		if !m.check(err) && m.safekeeping() {
			return wire.Reply{Status: wire.Unfinished}
		}
	}
	var c codec.Coder
	if info.Code(&c); m.safekeeping() {
		info.CodeSafekeeping(&c)
	}
	return wire.Reply{Data: c.Out}
}

func (g *consumerGroup) info(now int64) (wire.GroupInfo, error) {
	d, log := &g.dispatcher, g.stream.lane
	info := wire.GroupInfo{
		Name: g.name, Offset: g.unoffered(), Consumers: len(d.consumers), Skipped: g.skipped, Parked: g.parked.Len(),
		Lag: uint64(d.ready.count + d.delayed.count + d.held.count), Unacked: uint64(d.held.count),
	}
	if info.Offset < log.Next() {
		info.Lag += min(log.Next()-info.Offset, log.Len()) // For these few entries, gaps may count too.
	}
	if offset, ok := g.level().waiting.Next(0); ok {
		info.Offset = min(info.Offset, offset)
	}
	if a := d.nextAside(0); a != nil {
		info.Offset = min(info.Offset, a.id.Seq())
	}
	for r := range d.heldMessages() {
		info.Offset = min(info.Offset, r.id.Seq())
	}
	if info.Lag == 0 {
		return info, nil
	}
	if g.oldest.bytes == 0 || g.oldest.offset != info.Offset {
		record, err := log.Read(info.Offset)
		if err != nil {
			return info, err
		}
		g.oldest = arrival{info.Offset, record.At, len(record.Data)}
	}
	info.LagMillis = max(now-g.oldest.at, 0)
	return info, nil
}
