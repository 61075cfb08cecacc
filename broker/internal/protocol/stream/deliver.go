package stream

import (
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/streams"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue"
)

// committedAge is how stale the newest committed chunk id in a Deliver frame may be.
const committedAge = time.Second

// committed is what a subscription knows of its stream's end.
type committed struct {
	chunk  uint64
	asked  time.Time
	asking bool
}

// deliver sends chunks from offset on, as credit allows, until the term ends.
func (s *subscription) deliver(term context.Context, offset uint64) error {
	reader := s.conn.server.Streams.Open(s.stream, offset)
	defer reader.Close()
	var records []queue.Chunk
	for {
		credit := s.awaitCredit(term)
		if credit == 0 {
			return nil
		}
		var err error
		if len(records) == 0 {
			if records, err = reader.Read(term); errors.Is(err, streams.ErrDeleted) {
				s.lose()
			}
			if err != nil {
				return nil
			}
		}
		if records, err = s.send(term, records, credit); err != nil {
			return &farewell{streamwire.CodeInternalError, "cannot read stream '" + s.stream.Name + "': " + err.Error()}
		}
	}
}

// awaitCredit returns 0 if the term ends first.
func (s *subscription) awaitCredit(term context.Context) int64 {
	for term.Err() == nil {
		s.conn.mu.Lock()
		credit := s.credit
		s.conn.mu.Unlock()
		if credit > 0 {
			return credit
		}
		select {
		case <-s.credited:
		case <-term.Done():
		}
	}
	return 0
}

// send writes some of the records, and returns the rest. Frames are built during
// the connection's turn, so it needs one buffer however many subscriptions it has.
func (s *subscription) send(term context.Context, records []queue.Chunk, credit int64) ([]queue.Chunk, error) {
	c := s.conn
	f := c.server.framers.get()
	*f = framer{out: f.out[:0], subscription: s.id, filter: s.filter, version: 1, mergeBelow: min(chunkBytes, c.client.frameMax/2)}
	if c.client.wantsCommitted.Load() {
		f.version, f.committed = 2, s.refreshCommitted()
	}
	c.out.turn.Lock()
	defer c.out.turn.Unlock()
	records, err := f.frame(records, credit)
	if err == nil && f.chunks > 0 && c.write(term, f.out, f.borrowed) {
		c.mu.Lock()
		s.credit -= f.chunks
		s.next, s.delivered = f.next, s.delivered+f.messages
		c.counts.delivered += f.messages
		c.mu.Unlock()
	}
	if *f = (framer{out: f.out}); cap(f.out) <= keptBuffer {
		c.server.framers.put(f)
	}
	return records, err
}

// refreshCommitted returns the newest committed chunk id that is known, and asks
// the shard for a newer one if that is due.
func (s *subscription) refreshCommitted() uint64 {
	c := s.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	if !s.committed.asking && time.Since(s.committed.asked) > committedAge {
		s.committed.asking, s.committed.asked = true, time.Now()
		s.consumer.Link().Request(core.Ref(s.stream), describe(s.stream), func(reply queue.Reply, _ error) {
			info, _ := queue.ParseStreamInfo(reply.Data) // Without an answer, what is known stands.
			c.mu.Lock()
			defer c.mu.Unlock()
			s.committed.chunk, s.committed.asking = max(s.committed.chunk, info.LastChunk), false
		})
	}
	return s.committed.chunk
}
