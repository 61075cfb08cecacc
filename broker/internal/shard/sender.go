package shard

import (
	"github.com/warrenmq/warren/queue/wire"
)

// sender gives the leader a link's items, in order: first a resume if one is due, and then the
// batches that it has not had. One goroutine at a time does so, without the link's lock. An item
// may be lost, and the next report, announcement or tick then makes the link resume.
type sender struct {
	transport *Transport
	shard     ID
	// The link's lock guards these.
	busy, resumeDue bool

	// These belong to the goroutine that is busy.
	item   item
	write  func([]byte) []byte // item.appendTo, bound once so that sending does not allocate.
	buffer []byte
}

// item is a batch and its sequence number, or else a resume and the last sequence applied.
type item struct {
	leader         string
	epoch          wire.Epoch
	batch          *batch
	sequence, seen uint64
}

func (i *item) appendTo(b []byte) []byte {
	if i.batch == nil {
		return wire.AppendResume(b, i.epoch, i.sequence, i.seen)
	}
	return wire.AppendBatch(b, i.epoch, i.sequence, i.seen, &i.batch.Batch)
}

// take picks the next item for send, and reports whether there is one. It needs the link's lock.
func (s *sender) take(e *epoch, leader string) bool {
	var b *batch
	sequence := e.batches.applied
	switch {
	case leader == "":
		return false
	case s.resumeDue:
		s.resumeDue = false
	case !e.established:
		return false
	default:
		if b, sequence = e.batches.nextUnsent(); b == nil {
			return false
		}
		b.sending.Store(true)
	}
	s.item = item{leader, wire.Epoch{Node: s.transport.node, ID: e.id}, b, sequence, e.seen}
	return true
}

func (s *sender) send() {
	t, size := s.transport, 0
	if b := s.item.batch; b != nil {
		size = b.Len()
		defer b.sending.Store(false)
	}
	if s.item.leader == t.name {
		t.replicas.Submit(s.shard, size, s.write)
	} else {
		s.buffer = s.item.appendTo(s.buffer[:0])
		t.send(s.item.leader, envelope{kindItem, s.shard, t.node}, s.buffer)
		if cap(s.buffer) > 4*batchBytes {
			s.buffer = nil
		}
	}
	s.item.batch = nil
}
