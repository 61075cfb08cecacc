package queue

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// StartKind says how a Start names a place in a stream.
type StartKind uint8

// The kinds of Start. The numbers are stored: only add to them.
const (
	// FromNext is the next message to be published.
	FromNext StartKind = iota
	// FromFirst is the oldest message that is retained.
	FromFirst
	// FromLast is the newest message, or the start of the newest native chunk.
	FromLast
	// FromOffset is the offset in Value. One past the end is waited for.
	FromOffset
	// FromTime is the first message to arrive at or after Value, in Unix milliseconds.
	FromTime
	// FromAge is FromTime, Value milliseconds before now.
	FromAge
)

// Start is a place in a stream. The zero value is the next message.
type Start struct {
	From  StartKind
	Value int64
}

// Encode returns the start as Subscription.GroupStart takes it.
func (s Start) Encode() []byte { return codec.AppendInt([]byte{byte(s.From)}, s.Value) }

func decodeStart(b []byte) Start {
	in := codec.NewReader(b)
	return Start{From: StartKind(in.Byte()), Value: in.Int()}
}

// seek returns the offset that start stands for.
func (s *stream) seek(start Start) (uint64, bool) {
	m := s.queue.machine
	switch start.From {
	case FromNext:
		return s.lane.Next(), true
	case FromFirst:
		return s.first(), true
	case FromLast:
		return max(s.last, s.first()), true
	case FromOffset:
		return max(uint64(max(start.Value, 0)), s.first()), true
	case FromTime, FromAge:
		if start.From == FromAge {
			start.Value = m.now - max(start.Value, 0)
		}
		offset, err := s.lane.SeekTime(start.Value)
		return offset, m.check(err)
	}
	return 0, false
}

// The operations of a streamRequest. The numbers are stored: only add to them.
const (
	streamSeek = iota + 1
	streamStoreOffset
	streamQueryOffset
	streamQuerySequence
	streamDescribe
	streamResetGroup
	streamDeleteGroup
	// From feature.Safekeeping on.
	streamRedriveParked
	streamDiscardParked
)

// streamRequest is any command to a stream. Each uses the fields that it needs.
type streamRequest struct {
	op     uint8
	name   string
	start  Start
	offset uint64
}

func (r *streamRequest) code(c *codec.Coder) {
	codec.Uints(c, &r.op)
	c.Texts(&r.name)
	codec.Uints(c, &r.start.From)
	codec.Ints(c, &r.start.Value)
	codec.Uints(c, &r.offset)
}

func (b *Batch) addStreamRequest(request RequestID, id ID, r streamRequest) {
	var c codec.Coder
	r.code(&c)
	b.streamCommand(request, id, c.Out)
}

// Seek replies with the offset that start stands for, in Count.
func (b *Batch) Seek(request RequestID, id ID, start Start) {
	b.addStreamRequest(request, id, streamRequest{op: streamSeek, start: start})
}

// StoreOffset keeps an offset under a reader's name. It uses up none of the stream's.
func (b *Batch) StoreOffset(request RequestID, id ID, name string, offset uint64) {
	b.addStreamRequest(request, id, streamRequest{op: streamStoreOffset, name: name, offset: offset})
}

// QueryOffset replies with what was stored under the name in Count, or with Empty.
func (b *Batch) QueryOffset(request RequestID, id ID, name string) {
	b.addStreamRequest(request, id, streamRequest{op: streamQueryOffset, name: name})
}

// QuerySequence replies with a publisher reference's highest id in Count, or with Empty.
func (b *Batch) QuerySequence(request RequestID, id ID, reference string) {
	b.addStreamRequest(request, id, streamRequest{op: streamQuerySequence, name: reference})
}

// DescribeStream replies with Data for ParseStreamInfo.
func (b *Batch) DescribeStream(request RequestID, id ID) {
	b.addStreamRequest(request, id, streamRequest{op: streamDescribe})
}

// ResetGroup moves a consumer group, and replies with its new offset in Count, or with
// Empty if there is no such group, or PastTheEnd. Settling an earlier delivery then has no
// effect. What the group has parked before that offset stays parked.
func (b *Batch) ResetGroup(request RequestID, id ID, name string, start Start) {
	b.addStreamRequest(request, id, streamRequest{op: streamResetGroup, name: name, start: start})
}

// DeleteGroup forgets a consumer group. It replies Empty if there is no such group,
// and InUse if it has members.
func (b *Batch) DeleteGroup(request RequestID, id ID, name string) {
	b.addStreamRequest(request, id, streamRequest{op: streamDeleteGroup, name: name})
}

// RedriveParked offers a group its parked messages within a span again. It replies with their
// Count, or with Empty if there is no such group. It needs feature.Safekeeping.
func (b *Batch) RedriveParked(request RequestID, id ID, name string, within Span) {
	b.addStreamRequest(request, id, parkedRequest(streamRedriveParked, name, within))
}

// DiscardParked is RedriveParked, except that the group is done with the messages.
func (b *Batch) DiscardParked(request RequestID, id ID, name string, within Span) {
	b.addStreamRequest(request, id, parkedRequest(streamDiscardParked, name, within))
}

func parkedRequest(op uint8, name string, within Span) streamRequest {
	return streamRequest{op: op, name: name, start: Start{FromOffset, int64(within.From)}, offset: uint64(within.To)}
}

func (s *stream) command(command []byte) Reply {
	var r streamRequest
	m, in := s.queue.machine, codec.Decoder(command)
	if r.code(in); !m.check(in.In.Err()) {
		return Reply{Status: Unsupported}
	}
	switch r.op {
	case streamSeek:
		if offset, ok := s.seek(r.start); ok {
			return Reply{Count: offset}
		}
	case streamStoreOffset:
		if _, known := s.offsets[r.name]; !known && len(s.offsets) >= maxStreamNames {
			return Reply{Status: TooMany}
		}
		setName(&s.offsets, r.name, r.offset)
		return Reply{}
	case streamQueryOffset:
		return replyWithName(s.offsets, r.name)
	case streamQuerySequence:
		return replyWithName(s.sequences, r.name)
	case streamDescribe:
		info, err := s.info(m.now)
		m.check(err)
		var c codec.Coder
		if info.code(&c); m.safekeeping() {
			info.codeParked(&c)
		}
		return Reply{Data: c.Out}
	case streamResetGroup, streamDeleteGroup, streamRedriveParked, streamDiscardParked:
		return s.changeGroup(&r)
	}
	return Reply{Status: Unsupported}
}

func replyWithName(values map[string]uint64, name string) Reply {
	if value, known := values[name]; known {
		return Reply{Count: value}
	}
	return Reply{Status: Empty}
}

func (s *stream) changeGroup(r *streamRequest) Reply {
	i, found := s.findGroup(r.name)
	if !found {
		return Reply{Status: Empty}
	}
	switch g := s.groups[i]; r.op {
	case streamDeleteGroup:
		if len(g.feed.members) > 0 {
			return Reply{Status: InUse}
		}
		s.groups = slices.Delete(s.groups, i, i+1)
		return Reply{}
	case streamResetGroup:
		offset, status := s.seekForGroup(r.start)
		if status == OK {
			g.moveTo(offset)
		}
		return Reply{Status: status, Count: offset}
	default:
		offsets := g.unpark(uint64(r.start.Value), r.offset)
		if r.op == streamRedriveParked {
			g.redrive(&offsets)
		}
		return Reply{Count: offsets.Len()}
	}
}

// StreamInfo is a stream's state at a glance. It is empty if First equals Next.
type StreamInfo struct {
	First, Next uint64
	LastChunk   uint64 // Where the newest record starts.
	Bytes       int64
	Segments    int
	Groups      []GroupInfo // By name.
}

// GroupInfo is the progress of a consumer group.
type GroupInfo struct {
	Name string
	// Offset is that of the oldest message that the group has yet to settle, and
	// LagMillis that message's age.
	Offset    uint64
	LagMillis int64
	// Lag counts the messages yet to be settled. Members hold Unacked of them.
	Lag, Unacked uint64
	// Skipped counts the messages that retention removed before the group got them.
	Skipped uint64
	// Parked counts the messages that wait for an operator. They are no part of Lag.
	Parked    uint64
	Consumers int
}

func (s *stream) info(now int64) (StreamInfo, error) {
	info := StreamInfo{First: s.first(), Next: s.lane.Next(), LastChunk: s.last, Bytes: s.bytes, Segments: len(s.segments)}
	for _, g := range s.groups {
		group, err := g.info(now)
		if err != nil {
			return StreamInfo{}, err
		}
		info.Groups = append(info.Groups, group)
	}
	return info, nil
}

func (info *StreamInfo) code(c *codec.Coder) {
	codec.Uints(c, &info.First, &info.Next, &info.LastChunk)
	codec.Ints(c, &info.Bytes)
	codec.Ints(c, &info.Segments)
	codec.List(c, &info.Groups, func(g *GroupInfo) {
		c.Texts(&g.Name)
		codec.Uints(c, &g.Offset, &g.Lag, &g.Unacked, &g.Skipped)
		codec.Ints(c, &g.LagMillis)
		codec.Ints(c, &g.Consumers)
	})
}

// codeParked codes what follows from feature.Safekeeping on.
func (info *StreamInfo) codeParked(c *codec.Coder) {
	for i := range info.Groups {
		codec.Uints(c, &info.Groups[i].Parked)
	}
}

// ParseStreamInfo decodes the reply to DescribeStream.
func ParseStreamInfo(data []byte) (StreamInfo, error) {
	var info StreamInfo
	c := codec.Decoder(data)
	if info.code(c); c.In.Len() > 0 {
		info.codeParked(c)
	}
	return info, c.In.Err()
}

// StreamInfo describes a stream as this replica has it, with lags as of nowMillis.
func (m *Machine) StreamInfo(id ID, nowMillis int64) (info StreamInfo, found bool, err error) {
	q := m.living(id)
	if q == nil || q.stream == nil {
		return info, false, nil
	}
	info, err = q.stream.info(nowMillis)
	return info, true, err
}
