package stream

import (
	"context"
	"slices"
	"time"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/spool"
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

// rereadTimeout bounds a read that is made with the connection's turn in hand.
const rereadTimeout = time.Second

// cursor is a subscription's place in its stream, with the records that it has read from there.
type cursor struct {
	reader interface {
		Read(context.Context) ([]message.Record, error)
		Crowded() bool
		Rewind(offset uint64)
	}
	records []message.Record
	next    uint64 // The offset after the last of them.
	// rewound says that records were given up, so the next read need not wait for a publisher.
	rewound bool
}

func (k *cursor) read(ctx context.Context) (err error) {
	if k.records, err = k.reader.Read(ctx); err == nil {
		k.next = k.records[len(k.records)-1].End()
	}
	k.rewound = false
	return err
}

// beforeWaiting gives up the records if the budget is short: the client may never go on.
func (k *cursor) beforeWaiting() {
	if k.reader.Crowded() {
		k.rewind()
	}
}

func (k *cursor) rewind() {
	if len(k.records) > 0 {
		k.next, k.rewound = k.records[0].Seq, true
	}
	k.reader.Rewind(k.next)
	k.records = nil
}

// deliver sends chunks from offset on, as credit allows, until active ends.
func (s *subscription) deliver(active context.Context, offset uint64) error {
	reader := s.attachment.Open(offset)
	defer reader.Close()
	reader.KeepToBudget()
	k := &cursor{reader: reader, next: offset}
	for {
		credit := s.awaitCredit(active, k)
		if credit == 0 {
			return nil
		}
		if len(k.records) == 0 && !k.rewound && k.read(active) != nil {
			if active.Err() == nil {
				s.lose() // A read fails for no other reason than that the stream is deleted.
			}
			return nil
		}
		if err := s.send(active, k, credit); err != nil {
			return &closeError{streamwire.CodeInternalError, "cannot read stream '" + s.stream.Name + "': " + err.Error()}
		}
	}
}

// awaitCredit returns 0 if active ends first.
func (s *subscription) awaitCredit(active context.Context, k *cursor) int64 {
	for active.Err() == nil {
		s.conn.mu.Lock()
		credit := s.credit
		s.conn.mu.Unlock()
		if credit > 0 {
			return credit
		}
		k.beforeWaiting()
		select {
		case <-s.credited:
		case <-active.Done():
		}
	}
	return 0
}

// send writes some of the cursor's records. Frames are built under the connection's
// write lock, so it needs one buffer however many subscriptions it has.
func (s *subscription) send(active context.Context, k *cursor, credit int64) (err error) {
	c := s.conn
	if !c.out.turn.TryLock() {
		k.beforeWaiting()
		c.out.turn.Lock()
	}
	defer c.out.turn.Unlock()
	if k.rewound {
		ctx, cancel := context.WithTimeout(active, rereadTimeout)
		defer cancel()
		if k.read(ctx) != nil {
			return nil //nolint:nilerr // The next read, without the turn, waits for longer or meets the error.
		}
	}
	f := c.server.framers.get()
	*f = framer{out: f.out[:0], subscription: s.id, filter: s.filter, version: 1, mergeBelow: min(chunkBytes, c.client.frameMax/2)}
	if c.client.wantsCommitted.Load() {
		f.version, f.committed = 2, s.refreshCommitted()
	}
	k.records, err = f.frame(k.records, credit)
	if err == nil && f.chunks > 0 && c.writeChunks(active, f, k) {
		c.mu.Lock()
		s.credit -= f.chunks
		s.next, s.delivered = f.next, s.delivered+f.messages
		c.counts.delivered += f.messages
		c.mu.Unlock()
	}
	if *f = (framer{out: f.out}); cap(f.out) <= keptBuffer {
		c.server.framers.put(f)
	}
	return err
}

// writeChunks sends what the framer has made. If the budget is short it first lets go of all
// memory but a small buffer, since nobody can tell whether the client will read.
func (c *conn) writeChunks(active context.Context, f *framer, k *cursor) (delivered bool) {
	memory := budget.Account{Pool: c.server.reads}
	memory.Set(int64(cap(f.out)))
	defer memory.Set(0)
	if !memory.Pool.Crowded() {
		return c.write(active, f.out, f.borrowed)
	}
	var small []byte
	var file *spool.File
	if len(f.out)+len(f.borrowed) <= smallBuffer {
		small = slices.Concat(f.out, f.borrowed)
	} else if file, _ = c.server.Core.Spool().Save(f.out, f.borrowed); file == nil {
		return c.write(active, f.out, f.borrowed) // The disk is short too.
	} else {
		defer file.Remove()
	}
	f.out, f.borrowed, f.message = nil, nil, message.Message{}
	k.rewind()
	memory.Set(0)
	c.session.CountSlowed(+1)
	defer c.session.CountSlowed(-1)
	return c.write(active, small) && (file == nil || c.wrote(file.WriteTo(c.Conn)))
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
