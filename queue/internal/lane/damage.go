package lane

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"syscall"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

const (
	// maxSuspects bounds the damage that a store remembers. More is found again when it is read.
	maxSuspects = 1 << 16
	// sectorBytes is the least that a disk fails to read.
	sectorBytes = 4 << 10
)

// Span is the sequences of one lane from First up to, but not including, End.
type Span struct {
	Lane       ID
	First, End uint64
}

// Code writes or reads the span.
func (s *Span) Code(c *codec.Coder) {
	codec.Uints(c, &s.Lane.Queue, &s.First, &s.End)
	codec.Uints(c, &s.Lane.Level)
}

// Damage is the error for records that a file no longer yields. It matches disk.ErrCorrupt. It
// covers one block, or all up to the next sound header.
type Damage struct {
	Span
	Path   string
	Offset int64

	file  *file
	size  int64
	seq   uint64 // The one that was wanted.
	cause error
}

func (d *Damage) Error() string { return d.cause.Error() }

func (d *Damage) Unwrap() error { return d.cause }

// MayPass reports whether the disk refused the read, so that another try could succeed.
func (d *Damage) MayPass() bool { return errors.Is(d.cause, syscall.EIO) }

// suspects is where a store's goroutines have met damage that is yet to be dealt with.
type suspects struct {
	mu     sync.Mutex
	spans  map[Span]struct{}
	notify func()
}

func (s *suspects) add(span Span) {
	s.mu.Lock()
	_, known := s.spans[span]
	added := !known && len(s.spans) < maxSuspects
	if s.spans == nil {
		s.spans = map[Span]struct{}{}
	}
	if added {
		s.spans[span] = struct{}{}
	}
	s.mu.Unlock()
	if added && s.notify != nil {
		s.notify()
	}
}

// WatchDamage comes before any other use of the store. Found is called on any goroutine when
// there is a new suspect, and must not block. Overcome is called when the owner cannot read a
// record. It may use the store, and the read is tried again unless it fails.
func (s *Store) WatchDamage(found func(), overcome func(record Span, damage *Damage) error) {
	s.files.suspects.notify, s.overcome = found, overcome
}

// Suspect has a span looked into, as if damage had been met there. Any goroutine may call it.
func (s *Store) Suspect(span Span) { s.files.suspects.add(span) }

// Suspects lists where damage has been met and not yet cleared. Any goroutine may call it.
func (s *Store) Suspects() []Span {
	all := &s.files.suspects
	all.mu.Lock()
	defer all.mu.Unlock()
	return slices.SortedFunc(maps.Keys(all.spans), func(a, b Span) int {
		return cmp.Or(compareIDs(a.Lane, b.Lane), cmp.Compare(a.First, b.First), cmp.Compare(a.End, b.End))
	})
}

// IsSuspect reports whether Suspects would list the span. Any goroutine may call it.
func (s *Store) IsSuspect(span Span) bool {
	all := &s.files.suspects
	all.mu.Lock()
	defer all.mu.Unlock()
	_, listed := all.spans[span]
	return listed
}

// Probe reads a span's live records from their files, and returns the first damage. If there
// is none, the span is no longer a suspect.
func (s *Store) Probe(span Span) (*Damage, error) {
	if l := s.lanes[span.Lane]; l != nil {
		in, end := s.newLoader(1), min(span.End, l.live.next)
		if len(l.tail) > 0 {
			end = min(end, l.tail[0].first)
		}
		for seq := l.live.firstFrom(span.First); seq < end; {
			e := l.holdExtent(seq)
			b, err := in.load(l.id, e, seq)
			s.files.drop(e.file)
			if d, damaged := errors.AsType[*Damage](err); damaged {
				return d, nil
			} else if err != nil {
				return nil, err
			}
			seq = l.live.firstFrom(b.end)
			s.budget.put(b)
		}
	}
	all := &s.files.suspects
	all.mu.Lock()
	defer all.mu.Unlock()
	delete(all.spans, span)
	return nil, nil
}

// DamagedBytes returns what is left of the bytes that Probe has just found damaged, with zeros
// for those that cannot be read.
func (s *Store) DamagedBytes(d *Damage) []byte {
	if !s.files.holdIfPresent(d.file) {
		return nil
	}
	defer s.files.drop(d.file)
	data := make([]byte, d.size)
	if s.files.readWhatIsLeft(d.file, data, d.Offset) != nil {
		return nil
	}
	if len(data) >= headerBytes && isPointerBlock(data) {
		if b, err := expand(d.file, data, s.files.readWhatIsLeft, s.budget); err == nil {
			data = b.buf
		}
	}
	return bytes.TrimRight(data, "\x00")
}

// readWhatIsLeft fails only for a reason other than damage.
func (s *fileSet) readWhatIsLeft(f *file, into []byte, offset int64) error {
	if err := s.readAt(f, into, offset); !errors.Is(err, disk.ErrCorrupt) {
		return err
	}
	clear(into)
	for len(into) > 0 {
		n := min(int64(len(into)), sectorBytes-offset%sectorBytes)
		if err := s.readAt(f, into[:n], offset); err != nil && !errors.Is(err, disk.ErrCorrupt) {
			return err
		}
		into, offset = into[n:], offset+n
	}
	return nil
}

// holdIfPresent is hold for a file that may have been removed.
func (s *fileSet) holdIfPresent(f *file) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if f.refs > 0 {
		f.refs++
	}
	return f.refs > 0
}

// report makes a suspect of a block that has failed, unless damage is not the cause.
func (l *loader) report(id ID, e extent, ref blockRef, seq uint64, cause error) error {
	if !errors.Is(cause, disk.ErrCorrupt) {
		return cause
	}
	delete(l.indexes, place{e.file.id, e.offset}) // The next try reads the headers again.
	l.ahead = l.ahead[:0]
	l.files.mu.Lock()
	e.file.sealed = true
	l.files.mu.Unlock()
	span := Span{id, max(ref.first, e.first), min(ref.end, e.end)}
	l.files.suspects.add(span)
	return &Damage{Span: span, Path: e.file.path, Offset: ref.offset, file: e.file, size: ref.size, seq: seq, cause: cause}
}

// readHeader describes the block of e at offset, which holds nothing below from. If its header
// is damaged, the result has a fault, and covers all up to the next sound one.
func (l *loader) readHeader(id ID, e extent, offset int64, from uint64) (blockRef, error) {
	err := l.readAt(e, l.header[:], offset)
	if err == nil {
		var h header
		if h, err = e.parseHeader(id, l.header[:], offset, from); err == nil {
			return blockRef{bounds: h.bounds, offset: offset, size: h.size}, nil
		}
		err = damaged(e.file.path, fmt.Errorf("the block at byte %d: %w", offset, err))
	}
	if !errors.Is(err, disk.ErrCorrupt) {
		return blockRef{}, err
	}
	next, first, searchErr := l.findHeader(id, e, offset+1, from+1)
	return blockRef{bounds{from, first, e.latest}, offset, next - offset, err}, searchErr
}

// parseHeader also checks that the block is one of the extent's.
func (e extent) parseHeader(id ID, data []byte, offset int64, from uint64) (header, error) {
	h, err := parseHeader(data)
	if err == nil && (h.id != id || h.first < from || h.end > e.end || offset+h.size > e.offset+e.size) {
		err = errors.New("it belongs elsewhere")
	}
	return h, err
}

// findHeader returns the place and the first sequence of e's next sound header, or else e's ends.
func (l *loader) findHeader(id ID, e extent, offset int64, from uint64) (int64, uint64, error) {
	const signatureAt, signatureEnd = 5, 16 // The lane, and the zero before it.
	sample := block{buf: make([]byte, headerBytes)}
	sample.seal(id)
	signature, window, end := sample.buf[signatureAt:signatureEnd], make([]byte, usualBlock+headerBytes), e.offset+e.size
	for ; offset+headerBytes <= end; offset += usualBlock {
		data := window[:min(int64(len(window)), end-offset)]
		if err := l.files.readWhatIsLeft(e.file, data, offset); err != nil {
			return 0, 0, err
		}
		for at := 0; at+headerBytes <= len(data); at++ {
			skip := bytes.Index(data[at+signatureAt:], signature)
			if skip < 0 {
				break
			}
			at += skip
			if h, err := e.parseHeader(id, data[at:], offset+int64(at), from); err == nil {
				return offset + int64(at), h.first, nil
			}
		}
	}
	return end, e.end, nil
}

// suspectMissing reports the extents that a start has found to lie past the ends of their files.
func (s *fileSet) suspectMissing(m *image) {
	var spans []Span
	s.mu.Lock()
	for i := range m.lanes {
		for _, e := range m.lanes[i].extents {
			if e.offset+e.size > e.file.size-e.file.missing || e.reach > 0 && int64(e.reach) > e.file.segment.size {
				spans = append(spans, Span{m.lanes[i].id, e.first, e.end})
			}
		}
	}
	s.mu.Unlock()
	for _, span := range spans {
		s.suspects.add(span)
	}
}
