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

// StreamInfo describes a stream as this replica has it, with lags as of nowMillis.
func (m *Machine) StreamInfo(id wire.ID, nowMillis int64) (info wire.StreamInfo, found bool, err error) {
	q := m.living(id)
	if q == nil || q.stream == nil {
		return info, false, nil
	}
	info, err = q.stream.info(nowMillis)
	return info, true, err
}

func (s *stream) ends() wire.StreamInfo {
	return wire.StreamInfo{First: s.first(), Next: s.lane.Next(), LastChunk: s.last, Bytes: s.bytes, Segments: len(s.segments)}
}

func (s *stream) info(now int64) (wire.StreamInfo, error) {
	info := s.ends()
	for _, g := range s.groups {
		group, err := g.info(now)
		if err != nil {
			return wire.StreamInfo{}, err
		}
		info.Groups = append(info.Groups, group)
	}
	return info, nil
}

// replyWithInfo answers StreamDescribe.
func (s *stream) replyWithInfo(r *wire.StreamRequest) wire.Reply {
	var c codec.Coder
	m := s.queue.machine
	if !m.safekeeping() {
		info, err := s.info(m.timeOfDay())
		m.check(err)
		info.Code(&c)
		return wire.Reply{Data: c.Out}
	}
	if r.Offset != wire.WithoutGroups && s.queue.busy() {
		return wire.Reply{Status: wire.Unfinished}
	}
	info := s.ends()
	for i, _ := s.findGroup(r.Name); i < len(s.groups) && r.Offset != wire.WithoutGroups; i++ {
		g := s.groups[i]
		if m.exhausted() && len(info.Groups) > 0 {
			info.NextGroup = g.name
			break
		}
		group, err := g.info(m.timeOfDay())
		m.check(err)
		info.Groups = append(info.Groups, group)
		if g.chargeForHeld(); group.Lag > 0 {
			m.charge(costOfRead + g.oldest.bytes)
		}
	}
	info.Code(&c)
	info.CodeSafekeeping(&c)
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
	for r := range g.held() {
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
