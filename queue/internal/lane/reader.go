package lane

import (
	"errors"
	"slices"
)

// Share lets Readers on other goroutines use the lane from now on.
func (l *Lane) Share() { l.shared = true }

// SetFloor hides the sequences below seq from Readers and SeekTime, released or
// not. It is not part of a snapshot.
func (l *Lane) SetFloor(seq uint64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.floor = seq
}

// SeekTime returns the first unreleased sequence whose At is at least at, or
// Next if there is none. It passes over records that are lost.
func (l *Lane) SeekTime(at int64) (uint64, error) {
	r := l.NewReader()
	defer r.Rest()
	for from := uint64(0); ; {
		skipped, err := r.skipOlder(from, at)
		if err != nil {
			return 0, err
		}
		records, err := r.read(skipped, false)
		if d, damaged := errors.AsType[*Damage](err); damaged {
			if err = l.store.afterFailedRead(d); errors.Is(err, ErrLost) {
				from = d.End
			} else if err != nil {
				return 0, err
			}
			continue
		}
		if err != nil || len(records) == 0 {
			return r.end, err
		}
		for _, record := range records {
			if from = record.End(); record.At >= at {
				l.mu.Lock()
				defer l.mu.Unlock()
				return l.live.firstFrom(max(record.Seq, l.floor)), nil
			}
		}
	}
}

// Reader reads a shared lane on one goroutine, which need not be the owner's.
// It reads files without any lock, so a long replay does not hold the owner up,
// and it keeps one block in memory, and one of shared bodies.
type Reader struct {
	lane       *Lane
	loader     loader
	block      *block
	records    []Record
	floor, end uint64 // The lane's floor and Next at the last Read.
	referring  bool   // The lane had references then.
	bodies     *Reader
}

// NewReader may be called from any goroutine.
func (l *Lane) NewReader() *Reader { return &Reader{lane: l, loader: l.store.newLoader(1)} }

// Floor returns the lane's floor as it was at the last Read.
func (r *Reader) Floor() uint64 { return r.floor }

// Rest gives back the reader's memory. It can still be used.
func (r *Reader) Rest() {
	if r.block != nil {
		r.loader.budget.put(r.block)
	}
	if r.bodies != nil {
		r.bodies.Rest()
	}
	clear(r.records)
	r.block, r.records = nil, r.records[:0]
}

// Grown returns a channel that is closed when it is worth reading from seq.
func (r *Reader) Grown(seq uint64) <-chan struct{} {
	l := r.lane
	l.mu.Lock()
	defer l.mu.Unlock()
	if l.dropped || l.live.firstFrom(max(seq, l.floor)) < l.live.next {
		ready := make(chan struct{})
		close(ready)
		return ready
	}
	if l.grew == nil {
		l.grew = make(chan struct{})
	}
	return l.grew
}

// Read returns some unreleased records in order, from the first that holds a
// sequence at or after from, and none at the end of the lane. They are valid
// until the reader's next call. A dropped lane gives ErrClosed.
func (r *Reader) Read(from uint64) ([]Record, error) { return r.read(from, true) }

func (r *Reader) read(from uint64, withBodies bool) ([]Record, error) {
	l := r.lane
	for {
		r.Rest()
		p, live, err := r.fill(from)
		if r.block == nil {
			return nil, err
		}
		var record Record
		for p.next(r.block.buf, &record) {
			if record.End() > live.first {
				r.records = append(r.records, record)
			}
		}
		if p.seq > live.end {
			l.mu.Lock()
			r.dropReleased()
			l.mu.Unlock()
		}
		if from = p.seq; withBodies && r.referring && len(r.records) > 0 {
			if from, err = r.resolve(); err != nil {
				return nil, err
			}
		}
		if len(r.records) > 0 {
			return r.records, nil
		}
	}
}

// dropReleased is called with the lane's mu held.
func (r *Reader) dropReleased() {
	r.records = slices.DeleteFunc(r.records, func(record Record) bool {
		return r.lane.live.firstFrom(record.Seq) >= record.End()
	})
}

// fill sets r.block to bytes that hold the first live run from from on, and
// returns where to start decoding them.
func (r *Reader) fill(from uint64) (p position, live run, err error) {
	l := r.lane
	l.mu.Lock()
	live, r.floor, r.end = l.live.runFrom(max(from, l.floor)), l.floor, l.live.next
	r.referring = len(l.references.runs) > 0
	switch {
	case l.dropped:
		err = ErrClosed
	case live.first == live.end:
	case len(l.tail) > 0 && live.first >= l.tail[0].first:
		b := l.tail[l.tailAfter(live.first)]
		p = b.markBefore(live.first)
		r.block = r.loader.budget.get(len(b.buf) - p.offset + headerBytes)
		r.block.buf = append(r.block.buf, b.buf[p.offset:]...)
		p.offset = headerBytes
	default:
		e := l.extents[extentAfter(l.extents, live.first)]
		r.loader.files.hold(e.file)
		l.mu.Unlock()
		defer r.loader.files.drop(e.file)
		if r.block, err = r.loader.load(l.id, e, live.first); err == nil {
			p = r.block.markBefore(live.first)
		}
		return p, live, err
	}
	l.mu.Unlock()
	return p, live, err
}

// skipOlder moves from past whole blocks that hold nothing as late as at.
func (r *Reader) skipOlder(from uint64, at int64) (uint64, error) {
	l := r.lane
	l.mu.Lock()
	for _, e := range l.extents[extentAfter(l.extents, from):] {
		if e.latest >= at {
			r.loader.files.hold(e.file)
			l.mu.Unlock()
			defer r.loader.files.drop(e.file)
			ref, found, err := r.loader.locate(l.id, e, from, at)
			if !found {
				return e.end, err
			}
			return max(from, ref.first), nil
		}
	}
	defer l.mu.Unlock()
	for _, b := range l.tail[l.tailAfter(from):] {
		if b.latest >= at {
			return max(from, b.first), nil
		}
	}
	return l.live.next, nil
}
