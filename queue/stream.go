package queue

import "github.com/warrenmq/warren/queue/internal/lane"

// stream is a queue that keeps what has been read.
type stream struct {
	queue *queue
	lane  *lane.Lane
}

func newStream(q *queue) *stream { return &stream{queue: q, lane: q.lane(0)} }

func (s *stream) publish(data []byte, _ *Message) bool {
	s.lane.Append(s.queue.machine.now, data)
	s.queue.counters.Published++
	return true
}

// tick does what is due, and calls wakeBy for what will be.
func (s *stream) tick() {}

// feeds lists the feeds of the consumer groups, in an order that replicas share.
func (s *stream) feeds() []*feed { return nil }

// join returns the feed of the group that a consumer names.
func (s *stream) join(*Subscription) (*feed, Status) { return nil, Unsupported }

func (s *stream) command([]byte) Reply { return Reply{Status: Unsupported} }

func (s *stream) describe(info *Info) { info.Ready = int64(s.lane.Len()) }

func (s *stream) oldestArrival() (int64, error) {
	if s.lane.Len() == 0 {
		return 0, nil
	}
	record, err := s.lane.Read(s.lane.First())
	return record.At, err
}

func (s *stream) drop() { s.queue.dropLane(0) }

func (s *stream) code(*coder) {}
