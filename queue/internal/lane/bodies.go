package lane

import (
	"bytes"
	"fmt"
	"math"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// A record that many lanes get is stored once, as a body, in a lane of the store's own. That
// lane is spilled, checkpointed, rewritten and fetched like any other. Each copy is a reference:
// a record with its own sequence and time, whose data is empty if it equals the body, or else
//
//	| bytes to skip at the body's start, varint | bytes to put in their place |
//
// which is how a dead letter keeps its original's body. Only a lane's references say which of
// its records are such, and which body each has. A body is released with its last reference.
const (
	// A body is shared if it has smallestBody bytes, and that saves worthSharing in all.
	smallestBody = 256
	worthSharing = 32 << 10
	// Runs of references take memory. The size that may start an extra one doubles with each
	// runsPerDoubling in the store, up to alwaysShared, so small bodies cannot crowd out large ones.
	runsPerDoubling = 32 << 10
	alwaysShared    = 1 << 20
	// These keep a Reader from decoding a long block again for each body that it returns.
	referenceBlock     = 2 << 10
	referencesPerBlock = 1024
)

var bodiesID = ID{Queue: math.MaxUint64}

// bodies is a store's shared bodies. Every decision here depends only on what the snapshot
// holds and on the calls made, so all replicas have the same references.
type bodies struct {
	lane      *Lane
	counts    counts
	extraRuns int // Of all lanes' references.

	original original   // Of the innermost BeginCopies.
	outer    []original // Of those around it.
	scratch  []byte
	// last is the large body that was last read from disk. It may be larger than the whole cache.
	last Record
}

// original is bytes that are being copied. Once stored, it counts as a reference to its body.
type original struct {
	data   []byte // Nil if they are not to be shared.
	body   uint64
	stored bool
}

// BeginCopies says that up to so many appends will end in the bytes of data, which must not
// change until EndCopies. If that saves enough, the store keeps those bytes once. Readers notice
// nothing, but the first release cannot read the snapshot. Calls may nest, within one log entry.
func (s *Store) BeginCopies(data []byte, copies int) {
	b := &s.bodies
	b.outer, b.original = append(b.outer, b.original), original{}
	if len(data) >= smallestBody && int64(len(data))*int64(copies-1) >= worthSharing {
		b.original.data = data
	}
}

// BeginCopiesOf is BeginCopies for a live record. If that is a reference, even one copy shares
// its body. EndCopies must follow after an error too.
func (l *Lane) BeginCopiesOf(seq uint64, copies int) (err error) {
	s := l.store
	body, shared := l.references.bodyOf(seq)
	var r Record
	if !shared && copies > 1 {
		r, err = l.Read(seq)
	}
	s.BeginCopies(r.Data, copies)
	if shared {
		if r.Data, err = s.bodies.read(body); err == nil {
			s.bodies.original = original{r.Data, body, true}
			s.bodies.hold(body)
		}
	}
	return err
}

// EndCopies ends the innermost BeginCopies.
func (s *Store) EndCopies() {
	b, last := &s.bodies, len(s.bodies.outer)-1
	if o := b.original; o.stored {
		b.release(run{o.body, o.body + 1})
	}
	b.original, b.outer[last] = b.outer[last], original{}
	b.outer = b.outer[:last]
}

func (b *bodies) hold(body uint64) { b.counts.add(run{body, body + 1}, 1, nil) }

func (b *bodies) release(bodies run) {
	b.counts.add(bodies, -1, func(from, to uint64) {
		b.lane.ReleaseRange(from, to)
		if b.last.Seq >= from && b.last.Seq < to {
			b.last = Record{}
		}
	})
}

// appendReference reports false if data has to be stored as it is.
func (l *Lane) appendReference(at int64, data []byte) bool {
	b := &l.store.bodies
	o := &b.original
	common := commonSuffix(data, o.data)
	if !o.stored {
		o.body = b.lane.Next()
	}
	if common < smallestBody || !l.refer(o.body, common) {
		return false
	}
	if !o.stored {
		b.lane.beforeChange()
		b.lane.add(b.lane.blockFor(len(o.data), usualBlock), at, 1, o.data)
		b.hold(o.body)
		o.stored = true
	}
	b.hold(o.body)
	var own []byte
	if common < max(len(data), len(o.data)) {
		own = append(codec.AppendUint(b.scratch[:0], uint64(len(o.data)-common)), data[:len(data)-common]...)
		if cap(own) <= usualBlock {
			b.scratch = own
		}
	}
	block := l.blockFor(len(own), referenceBlock)
	if block.records >= referencesPerBlock {
		block = l.newBlock(len(own), referenceBlock)
	}
	l.add(block, at, 1, own)
	return true
}

// refer pairs the lane's next record with a body, if the bytes saved are worth the memory.
func (l *Lane) refer(body uint64, saved int) bool {
	if l.shared {
		l.mu.Lock()
		defer l.mu.Unlock()
	}
	b, before := &l.store.bodies, l.references.extraRuns()
	added := l.references.add(l.live.next, body, saved >= alwaysShared || saved>>(b.extraRuns/runsPerDoubling) >= smallestBody)
	b.extraRuns += l.references.extraRuns() - before
	return added
}

// releaseReferences is told of records that have just left the liveSet.
func (l *Lane) releaseReferences(records run) {
	b, before := &l.store.bodies, l.references.extraRuns()
	l.references.remove(records, b.release)
	b.extraRuns += l.references.extraRuns() - before
}

func commonSuffix(a, b []byte) int {
	size := min(len(a), len(b))
	a, b = a[len(a)-size:], b[len(b)-size:]
	if size > 0 && &a[0] == &b[0] {
		return size
	}
	left := size
	for step := 4096; step > 0; step /= 16 {
		for left >= step && bytes.Equal(a[left-step:left], b[left-step:left]) {
			left -= step
		}
	}
	return size - left
}

// resolve turns a reference into the record that was appended.
func (l *Lane) resolve(r *Record) error {
	body, shared := l.references.bodyOf(r.Seq)
	if !shared {
		return nil
	}
	data, err := l.store.bodies.read(body)
	if err == nil {
		r.Data, err = joinBody(r.Data, data)
	}
	return err
}

func joinBody(own, body []byte) ([]byte, error) {
	if len(own) == 0 {
		return body, nil
	}
	in := codec.NewReader(own)
	skip := in.Uint()
	if in.Err() != nil || skip > uint64(len(body)) {
		return nil, fmt.Errorf("a reference to a shared body: %w", codec.ErrMalformed)
	}
	return slices.Concat(in.Rest(), body[skip:]), nil
}

func (b *bodies) read(body uint64) ([]byte, error) {
	if b.last.Data != nil && b.last.Seq == body {
		return b.last.Data, nil
	}
	l := b.lane
	r, err := l.Read(body)
	if err == nil && len(r.Data) >= usualBlock && (len(l.tail) == 0 || body < l.tail[0].first) {
		b.last, l.current.kept = r, true
	}
	return r.Data, err
}

// countReferences checks that an image's live bodies are exactly those that it refers to.
func (m *image) countReferences() (_ counts, ok bool) {
	c, live := counts{}, &liveSet{}
	if l := m.find(bodiesID); l != nil {
		live = &l.live
	}
	for i := range m.lanes {
		l := &m.lanes[i]
		for j := range l.references {
			for bodies := range l.references[j].liveBodies(&l.live) {
				if r := live.runFrom(bodies.first); r.first != bodies.first || r.end < bodies.end || l.id == bodiesID {
					return nil, false
				}
				c.add(bodies, 1, nil)
			}
		}
	}
	return c, c.used() == live.len()
}
