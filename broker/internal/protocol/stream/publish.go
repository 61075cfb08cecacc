package stream

import (
	"encoding/binary"
	"fmt"
	"math"

	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/streamentry"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue/message"
)

const (
	// maxName bounds publisher references and consumer names.
	maxName = 255
	// chunkBytes is the size up to which entries are gathered into one chunk. One
	// credit buys a reader one chunk, so they should not be small.
	chunkBytes = 128 << 10
	// keptBuffer is the largest buffer that goes back to a pool.
	keptBuffer = 2 << 20
	idSize     = 8
)

// publisher sends chunks to one stream. It is a core.PublisherSink.
type publisher struct {
	conn      *conn
	id        uint8
	reference string
	stream    *topology.Queue

	// These belong to the reading goroutine.
	core    *core.Publisher
	checked *topology.State // The state in which it was last found to have access.
	target  *topology.Queue // The stream as it is in that state.
	lastTag uint64
	highest uint64 // Of the ids that it has passed on, if lastTag is not 0.

	// These are guarded by conn.mu.
	inFlight [][]byte // The ids of each unanswered chunk, as on the wire.
	counts   counts
}

// openChunk gathers one publisher's entries until the socket runs dry.
type openChunk struct {
	publisher *publisher
	builder   *message.ChunkBuilder
	ids       []byte
}

func (c *conn) declarePublisher(r *request) error {
	id, reference, name := r.U8(), r.Text(), r.Text()
	if r.Short {
		return r.err()
	}
	stream, err := c.session.Stream(name, core.Write)
	c.mu.Lock()
	defer c.mu.Unlock()
	if err == nil {
		err = c.addPublisherLocked(id, reference, stream)
	}
	c.sendLocked(r.response(c.codeOf(r, err)))
	c.dropDeletedStreamsLocked() // The news of a deletion may have just passed.
	return nil
}

func (c *conn) addPublisherLocked(id uint8, reference string, stream *topology.Queue) error {
	if len(reference) > maxName {
		return invalid("a publisher's reference has at most %d bytes", maxName)
	}
	for _, other := range c.publishers {
		if other.id == id || reference != "" && other.reference == reference && other.stream.ID == stream.ID {
			return invalid("the connection has a publisher with id %d or reference %q already", id, reference)
		}
	}
	p := &publisher{conn: c, id: id, reference: reference, stream: stream}
	p.core = c.session.NewPublisher(p)
	c.publishers[id] = p
	return nil
}

func (c *conn) deletePublisher(r *request) error {
	id := r.U8()
	if r.Short {
		return r.err()
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	outcome := streamwire.CodeOK
	if c.publishers[id] == nil {
		outcome = streamwire.CodeNoPublisher
	}
	delete(c.publishers, id)
	c.sendLocked(r.response(outcome))
	return nil
}

// publishedEntry reads one item of a Publish frame. Only version 2 has the filter.
//
//	publishing id u64 | filter value text | entry
func (r *request) publishedEntry() (id, filter []byte, entry streamentry.Entry) {
	if id = r.Take(idSize); r.version >= 2 {
		filter = r.RawText()
	}
	entry, rest, ok := streamentry.Cut(r.Rest)
	r.Rest, r.Short = rest, r.Short || !ok
	return id, filter, entry
}

func (c *conn) publish(r *request) error {
	id, count := r.U8(), r.Count(idSize+4)
	probe := *r // A frame is taken whole or not at all.
	for range count {
		probe.publishedEntry()
	}
	if probe.Short {
		return probe.err()
	}
	// A chunk that cannot be flushed has lost its connection, which ends the wait too.
	if err := c.session.AwaitPublishing(c.ctx, func() { _ = c.flushChunk() }); err != nil {
		return &closeError{streamwire.CodeStreamUnavailable, err.Error()}
	}
	p, refusal := c.findPublisher(id)
	var refused []byte
	for range count {
		publishingID, filter, entry := r.publishedEntry()
		if refusal != streamwire.CodeOK || !p.accepts(filter, entry) {
			refused = append(refused, publishingID...)
		} else if err := c.gather(p, publishingID, filter, entry); err != nil {
			return err
		}
	}
	if len(refused) > 0 {
		if refusal == streamwire.CodeOK {
			refusal = streamwire.CodePreconditionFailed
		}
		c.mu.Lock()
		defer c.mu.Unlock()
		c.answerLocked(id, refused, refusal)
		c.countLocked(p, counts{published: uint64(len(refused) / idSize), errored: uint64(len(refused) / idSize)})
	}
	return nil
}

// findPublisher also says why it cannot publish. Changed permissions apply at once.
func (c *conn) findPublisher(id uint8) (*publisher, streamwire.Code) {
	c.mu.Lock()
	p := c.publishers[id]
	c.mu.Unlock()
	if p == nil {
		return nil, streamwire.CodeNoPublisher
	}
	if state := c.server.Core.State(); state != p.checked {
		stream := state.QueueByID(p.stream.ID)
		if stream == nil {
			c.dropDeletedStreams()
			return p, streamwire.CodeNoPublisher
		}
		if c.session.CheckQueue(stream.Name, core.Write) != nil {
			return p, streamwire.CodeAccessRefused
		}
		p.checked, p.target = state, stream
	}
	return p, streamwire.CodeOK
}

// accepts logs why it refuses an entry, since the client hears only a code.
func (p *publisher) accepts(filter []byte, entry streamentry.Entry) bool {
	var why string
	switch limit := p.conn.server.Settings.Protocol.MaxMessageSize; {
	case len(filter) > maxName:
		why = fmt.Sprintf("a filter value has at most %d bytes", maxName)
	case entry.Records() == 0:
		why = "a sub-entry batch has no messages"
	case entry.Batch() && entry.Size() > streamentry.MaxExpanded:
		why = fmt.Sprintf("a sub-entry batch expands to %d bytes, above the limit of %d", entry.Size(), streamentry.MaxExpanded)
	case int64(entry.Records())*4 > entry.Size() && entry.Batch():
		why = fmt.Sprintf("a sub-entry batch of %d bytes cannot hold %d messages", entry.Size(), entry.Records())
	case !entry.Batch() && entry.Size() > limit:
		why = fmt.Sprintf("a message of %d bytes is above the limit of %d", entry.Size(), limit)
	default:
		return true
	}
	p.conn.warn("Refusing a stream publish", "vhost", p.stream.VHost, "stream", p.stream.Name, "reason", why)
	return false
}

func (c *conn) gather(p *publisher, id, filter []byte, entry streamentry.Entry) error {
	open := &c.chunk
	if b := open.builder; b != nil && (open.publisher != p || b.Len()+len(entry) > chunkBytes || b.Entries() == math.MaxUint16) {
		if err := c.flushChunk(); err != nil {
			return err
		}
	}
	number := binary.BigEndian.Uint64(id)
	if open.builder == nil {
		open.publisher, open.builder = p, c.server.builders.get()
		if open.builder.Reset(p.reference); p.lastTag > 0 && p.reference != "" {
			open.builder.Follow(p.highest)
		}
	}
	p.highest = max(p.highest, number)
	open.ids = append(open.ids, id...)
	return open.builder.Add(number, filter, entry)
}

// flushChunk hands the open chunk to its shard, and waits if that is behind.
func (c *conn) flushChunk() error {
	open := c.chunk
	if open.builder == nil {
		return nil
	}
	c.chunk = openChunk{}
	p := open.publisher
	c.mu.Lock()
	p.inFlight = append(p.inFlight, open.ids)
	c.countLocked(p, counts{published: uint64(open.builder.Entries())})
	c.mu.Unlock()
	p.lastTag++
	err := p.core.PublishTo(c.ctx, p.target, open.builder.Message(), p.lastTag)
	if p.core.Flush(); open.builder.Len() <= keptBuffer {
		c.server.builders.put(open.builder)
	}
	return err
}

// Return implements core.PublisherSink. A chunk passes through no exchange, so none comes back.
func (p *publisher) Return(*message.Message) {}

// BeforeWaiting implements core.PublisherSink. Each chunk is flushed as it is published.
func (p *publisher) BeforeWaiting() {}

// Confirm implements core.PublisherSink.
func (p *publisher) Confirm(runs []core.Run) {
	c := p.conn
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, run := range runs {
		chunks := int(run.Last-run.First) + 1
		ids := p.inFlight[0]
		for _, more := range p.inFlight[1:chunks] {
			ids = append(ids, more...)
		}
		clear(p.inFlight[:chunks])
		p.inFlight = p.inFlight[chunks:]
		switch count := uint64(len(ids) / idSize); {
		case c.publishers[p.id] != p: // Its id may be another's by now.
		case run.OK:
			c.answerLocked(p.id, ids, streamwire.CodeOK)
			c.countLocked(p, counts{confirmed: count})
		case run.Refused:
			c.answerLocked(p.id, ids, streamwire.CodePreconditionFailed)
			c.countLocked(p, counts{errored: count})
		default:
			// An error would claim that they were not stored, which nobody knows.
			c.dropStreamLocked(p.stream.ID)
		}
	}
}

// answerLocked confirms or refuses publishing ids, in frames that the client can take.
func (c *conn) answerLocked(publisher uint8, ids []byte, outcome streamwire.Code) {
	const frameHeader = 13
	for most := (c.client.frameMax - frameHeader) / (idSize + 2); len(ids) > 0; {
		count := min(most, len(ids)/idSize)
		some := ids[:count*idSize]
		ids = ids[len(some):]
		if outcome == streamwire.CodeOK {
			c.sendLocked(append(streamwire.NewFrame(streamwire.KeyPublishConfirm).U8(publisher).Count(count), some...))
			continue
		}
		f := streamwire.NewFrame(streamwire.KeyPublishError).U8(publisher).Count(count)
		for ; len(some) > 0; some = some[idSize:] {
			f = append(f, some[:idSize]...).Code(outcome)
		}
		c.sendLocked(f)
	}
}

func (c *conn) countLocked(p *publisher, more counts) {
	if c.counts.add(more); p != nil {
		p.counts.add(more)
	}
}
