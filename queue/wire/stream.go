package wire

import (
	"maps"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// MaxStreamNames bounds a stream's publisher references, and its stored offsets.
const MaxStreamNames = 65536

// MaxConsumerGroups bounds the groups of a stream, each of which is offered every message.
const MaxConsumerGroups = 1024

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

// DecodeStart reads what Encode wrote. No bytes stand for the next message.
func DecodeStart(b []byte) Start {
	in := codec.NewReader(b)
	return Start{From: StartKind(in.Byte()), Value: in.Int()}
}

// The operations of a StreamRequest. The numbers are stored: only add to them.
const (
	StreamSeek = iota + 1
	StreamStoreOffset
	StreamQueryOffset
	StreamQuerySequence
	StreamDescribe
	StreamResetGroup
	StreamDeleteGroup
	// From feature.Safekeeping on.
	StreamRedriveParked
	StreamDiscardParked
)

// StreamRequest is any command to a stream. Each uses the fields that it needs.
type StreamRequest struct {
	Op     uint8
	Name   string
	Start  Start
	Offset uint64
}

// Code writes or reads the request.
func (r *StreamRequest) Code(c *codec.Coder) {
	codec.Uints(c, &r.Op)
	c.Texts(&r.Name)
	codec.Uints(c, &r.Start.From)
	codec.Ints(c, &r.Start.Value)
	codec.Uints(c, &r.Offset)
}

func (b *Batch) addStreamRequest(request RequestID, id ID, r StreamRequest) {
	b.add(OpStream, uint64(request), uint64(id))
	b.data = codec.AppendBytes(b.data, codec.Encode(r.Code))
}

// Seek replies with the offset that start stands for, in Count.
func (b *Batch) Seek(request RequestID, id ID, start Start) {
	b.addStreamRequest(request, id, StreamRequest{Op: StreamSeek, Start: start})
}

// StoreOffset keeps an offset under a reader's name. It uses up none of the stream's.
func (b *Batch) StoreOffset(request RequestID, id ID, name string, offset uint64) {
	b.addStreamRequest(request, id, StreamRequest{Op: StreamStoreOffset, Name: name, Offset: offset})
}

// QueryOffset replies with what was stored under the name in Count, or with Empty.
func (b *Batch) QueryOffset(request RequestID, id ID, name string) {
	b.addStreamRequest(request, id, StreamRequest{Op: StreamQueryOffset, Name: name})
}

// QuerySequence replies with a publisher reference's highest id in Count, or with Empty.
func (b *Batch) QuerySequence(request RequestID, id ID, reference string) {
	b.addStreamRequest(request, id, StreamRequest{Op: StreamQuerySequence, Name: reference})
}

// WithoutGroups is the Offset of a StreamDescribe that wants no groups. The first level ignores it.
const WithoutGroups = 1

// DescribeStream replies with Data for ParseStreamInfo, which may lack the groups.
func (b *Batch) DescribeStream(request RequestID, id ID) {
	b.addStreamRequest(request, id, StreamRequest{Op: StreamDescribe, Offset: WithoutGroups})
}

// DescribeGroups is DescribeStream with the groups from a name on, as many as one entry can look at.
// Begin with no name, and go on with StreamInfo.NextGroup until that is empty.
func (b *Batch) DescribeGroups(request RequestID, id ID, from string) {
	b.addStreamRequest(request, id, StreamRequest{Op: StreamDescribe, Name: from})
}

// ResetGroup moves a consumer group, and replies with its new offset in Count, or with
// Empty if there is no such group, or PastTheEnd. Settling an earlier delivery then has no
// effect. What the group has parked before that offset stays parked.
func (b *Batch) ResetGroup(request RequestID, id ID, name string, start Start) {
	b.addStreamRequest(request, id, StreamRequest{Op: StreamResetGroup, Name: name, Start: start})
}

// DeleteGroup forgets a consumer group. It replies Empty if there is no such group,
// and InUse if it has members.
func (b *Batch) DeleteGroup(request RequestID, id ID, name string) {
	b.addStreamRequest(request, id, StreamRequest{Op: StreamDeleteGroup, Name: name})
}

// RedriveParked offers a group its parked messages within a span again. It replies with their
// Count, or with Empty if there is no such group. One entry may not do all: see ParkedLeft.
// It needs feature.Safekeeping.
func (b *Batch) RedriveParked(request RequestID, id ID, name string, within Span) {
	b.addStreamRequest(request, id, parkedRequest(StreamRedriveParked, name, within))
}

// DiscardParked is RedriveParked, except that the group is done with the messages.
func (b *Batch) DiscardParked(request RequestID, id ID, name string, within Span) {
	b.addStreamRequest(request, id, parkedRequest(StreamDiscardParked, name, within))
}

// ParkedLeft returns the part of a span that RedriveParked or DiscardParked did not get to.
func ParkedLeft(within Span, reply Reply) Span {
	in := codec.NewReader(reply.Data)
	return Span{From: MessageID(in.Uint()), To: within.To}
}

func parkedRequest(op uint8, name string, within Span) StreamRequest {
	return StreamRequest{Op: op, Name: name, Start: Start{FromOffset, int64(within.From)}, Offset: uint64(within.To)}
}

// StreamInfo is a stream's state at a glance. It is empty if First equals Next.
type StreamInfo struct {
	First, Next uint64
	LastChunk   uint64 // Where the newest record starts.
	Bytes       int64
	Segments    int
	Groups      []GroupInfo // By name.
	NextGroup   string      // The first that Groups leaves out, if any.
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

// Code writes or reads the fields of the first feature level.
func (info *StreamInfo) Code(c *codec.Coder) {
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

// CodeSafekeeping codes what follows from feature.Safekeeping on.
func (info *StreamInfo) CodeSafekeeping(c *codec.Coder) {
	c.Texts(&info.NextGroup)
	for i := range info.Groups {
		codec.Uints(c, &info.Groups[i].Parked)
	}
}

// ParseStreamInfo decodes the reply to DescribeStream.
func ParseStreamInfo(data []byte) (StreamInfo, error) {
	var info StreamInfo
	c := codec.Decoder(data)
	if info.Code(c); c.In.Len() > 0 {
		info.CodeSafekeeping(c)
	}
	return info, c.In.Err()
}

// CodeNames writes or reads numbers by name, in the order of the names.
func CodeNames(c *codec.Coder, values *map[string]uint64) {
	names := slices.Sorted(maps.Keys(*values))
	codec.List(c, &names, func(name *string) {
		value := (*values)[*name]
		c.Texts(name)
		if codec.Uints(c, &value); c.Reading() {
			if *values == nil {
				*values = map[string]uint64{}
			}
			(*values)[*name] = value
		}
	})
}
