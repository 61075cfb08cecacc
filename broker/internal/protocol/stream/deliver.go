package stream

import (
	"context"
	"time"

	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue/message"
)

// committedAge is how stale the newest committed chunk id in a Deliver frame may be.
const committedAge = time.Second

// committed is what a subscription knows of its stream's end.
type committed struct {
	chunk  uint64
	asked  time.Time
	asking bool
}

// deliver sends chunks from offset on, as credit allows, until active ends.
func (s *subscription) deliver(active context.Context, offset uint64) error {
	reader := s.attachment.Open(offset)
	defer reader.Close()
	var records []message.Record
	for {
		credit := s.awaitCredit(active)
		if credit == 0 {
			return nil
		}
		var err error
		if len(records) == 0 {
			if records, err = reader.Read(active); err != nil {
				if active.Err() == nil {
					s.lose() // A read fails for no other reason than that the stream is deleted.
				}
				return nil
			}
		}
		if records, err = s.send(active, records, credit); err != nil {
			return &closeError{streamwire.CodeInternalError, "cannot read stream '" + s.stream.Name + "': " + err.Error()}
		}
	}
}

// awaitCredit returns 0 if active ends first.
func (s *subscription) awaitCredit(active context.Context) int64 {
	for active.Err() == nil {
		s.conn.mu.Lock()
		credit := s.credit
		s.conn.mu.Unlock()
		if credit > 0 {
			return credit
		}
		select {
		case <-s.credited:
		case <-active.Done():
		}
	}
	return 0
}

// send writes some of the records, and returns the rest. Frames are built under the
// connection's write lock, so it needs one buffer however many subscriptions it has.
func (s *subscription) send(active context.Context, records []message.Record, credit int64) ([]message.Record, error) {
	c := s.conn
	f := c.server.framers.get()
	*f = framer{out: f.out[:0], subscription: s.id, filter: s.filter, version: 1, mergeBelow: min(chunkBytes, c.client.frameMax/2)}
	if c.client.wantsCommitted.Load() {
		f.version, f.committed = 2, s.refreshCommitted()
	}
	c.out.turn.Lock()
	defer c.out.turn.Unlock()
	records, err := f.frame(records, credit)
	if err == nil && f.chunks > 0 && c.write(active, f.out, f.borrowed) {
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
		s.attachment.LastChunk(func(chunk uint64) {
			c.mu.Lock()
			defer c.mu.Unlock()
			s.committed.chunk, s.committed.asking = max(s.committed.chunk, chunk), false
		})
	}
	return s.committed.chunk
}
