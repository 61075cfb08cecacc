package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/lane"
	"github.com/warrenmq/warren/queue/internal/seqset"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// streamSlot is the slot of a stream's only lane, so a MessageID is an offset.
const streamSlot = 0

// stream is a lane that only retention and compaction remove from. Plain readers
// follow the lane on their own node, and are on the queue's main dispatcher only to be
// counted and to hear of a deletion. Each consumer group is a dispatcher of its own.
type stream struct {
	queue *queue
	lane  *lane.Lane

	floor    uint64 // Retention has passed everything below it.
	last     uint64 // Where the newest record starts.
	segments []segment
	bytes    int64      // Of all segments.
	spared   seqset.Set // Due for removal, but a group's member holds them.

	groups     []*consumerGroup // By name.
	upkeep     *upkeep          // Nil until spreadsWork.
	elections  elections
	compaction compaction
	sequences  names // The highest publishing id of each reference.
	offsets    names // Those that readers stored, by name.
}

func newStream(q *queue) *stream {
	s := &stream{queue: q, lane: q.lane(streamSlot)}
	s.lane.Share()
	return s
}

// publish reports whether the stream accepts the message, whose encoding is data.
func (s *stream) publish(data []byte, msg *message.Message) bool {
	s.queue.needSync()
	if msg.Format == message.StreamEntries {
		return s.publishChunk(data, msg)
	}
	if !s.hasOffsetsFor(1) || s.queue.machine.stateLimit != 0 && s.queue.refusesState(msg) {
		return false
	}
	offset := s.append(data, 1)
	if s.queue.config.CompactionKey != "" {
		s.supersede(offset, len(data), msg)
	}
	s.retain()
	return true
}

func (s *stream) publishChunk(data []byte, msg *message.Message) bool {
	chunk, err := msg.NativeChunk()
	if err != nil || !s.hasOffsetsFor(chunk.Records) {
		return false
	}
	if len(chunk.Reference) > 0 {
		highest, known := s.sequences.values[string(chunk.Reference)]
		if chunk.LeavesGap(highest, known) || !known && len(s.sequences.values) >= wire.MaxStreamNames {
			s.queue.counters.Refused += uint64(chunk.Records)
			return false
		}
		reference, sent := string(chunk.Reference), chunk.Records
		fresh, highest := chunk.After(highest, known)
		if fresh != nil {
			data, chunk.Records = s.queue.machine.encode(fresh.Message()), fresh.Records()
		}
		s.queue.counters.Duplicates += uint64(sent - chunk.Records)
		s.sequences.set(reference, highest)
	}
	if chunk.Records > 0 {
		s.append(data, chunk.Records)
		s.retain()
	}
	return true
}

// hasOffsetsFor keeps offsets within a MessageID. Only batches that claim far more
// records than they hold can use them up.
func (s *stream) hasOffsetsFor(records uint32) bool {
	return s.lane.Next()+uint64(records) < 1<<wire.SeqBits
}

func (s *stream) append(data []byte, records uint32) (offset uint64) {
	q, spread := s.queue, s.spreadsWork()
	offset = s.lane.AppendSpan(q.machine.timeOfDay(), records, data)
	s.last = offset
	s.grow(offset, int64(len(data)))
	q.counters.Published += uint64(records)
	if spread {
		s.offerToAll()
		return offset
	}
	for _, g := range s.groups {
		g.offer(offset, offset+uint64(records))
	}
	return offset
}

func (s *stream) tick() {
	if s.spreadsWork() {
		s.offerInTurn()
		s.retain()
		s.sweepOn()
		s.queue.machine.charge(len(s.groups) * costOfOffset) // The queue's tick goes on to look at each.
		return
	}
	s.retain()
	s.removeDue(&s.compaction.superseded)
	s.removeDue(&s.compaction.tombstones)
	s.releaseSpared()
}

// first returns the oldest offset that readers can see, or the next if there is none.
func (s *stream) first() uint64 { return s.lane.FirstFrom(s.floor) }

func (s *stream) describe(info *Info) {
	info.Ready, info.ReadyBytes = int64(s.lane.Len()-s.spared.Len()), s.bytes
	for _, g := range s.groups {
		info.Consumers += len(g.dispatcher.consumers)
		info.Parked += int64(g.parked.Len())
		info.Unacked += g.dispatcher.held.count
		info.UnackedBytes += g.dispatcher.held.bytes
	}
}

func (s *stream) oldestArrival() (int64, error) {
	if s.first() == s.lane.Next() {
		return 0, nil
	}
	record, err := s.lane.Read(s.first())
	return record.At, err
}

// code is a stream's part of a snapshot:
//
//	floor | last | bytes | segments | spared | groups | compaction | sequences | offsets
//	and from feature.Safekeeping on: [upkeep]
func (s *stream) code(c *codec.Coder) {
	codec.Uints(c, &s.floor, &s.last)
	codec.Ints(c, &s.bytes)
	codec.List(c, &s.segments, func(g *segment) {
		codec.Uints(c, &g.first)
		codec.Ints(c, &g.bytes, &g.latest)
	})
	s.spared.Code(c)
	codec.List(c, &s.groups, func(g **consumerGroup) {
		if c.Reading() {
			*g = s.newGroup("")
		}
		(*g).code(c)
	})
	s.compaction.code(c)
	s.sequences.code(c)
	if s.offsets.code(c); s.queue.machine.safekeeping() {
		s.codeUpkeep(c)
	}
	if c.Reading() {
		c.Require(s.floor <= s.lane.Next())
		s.lane.SetFloor(s.floor)
		for _, reader := range s.queue.main.members {
			if !reader.cancelled {
				reader.enterElection()
			}
		}
	}
}
