package lane

import (
	"errors"
	"fmt"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/seqset"
)

// Replicas pack their blocks differently, so a repair asks for records by sequence. All is varints.
//
//	request:  | version | queue | level | set of sequences |
//	supply:   | version | { sequence | span | time | data, length+bytes }... |
const supplyBytes = 1 << 20

// Request returns what to give another replica's Supply, for the live records of some damage.
func (s *Store) Request(d *Damage) []byte {
	wanted := s.liveIn(d.Span)
	c := codec.Coder{Out: appendID(codec.AppendUint(nil, formatVersion), d.Lane)}
	wanted.Code(&c)
	return c.Out
}

func (s *Store) liveIn(span Span) (live seqset.Set) {
	if l := s.lanes[span.Lane]; l != nil {
		for first, end := range l.live.within(span.First, span.End) {
			live.AddRange(first, end)
		}
	}
	return live
}

// Supply returns the first of a request's records that this store can read, or nil if it can read
// none. It is behind if it has yet to be given some of them.
func (s *Store) Supply(request []byte) (supply []byte, behind bool, err error) {
	c := codec.Decoder(request)
	c.In.Version("the request for a repair", formatVersion)
	l := s.lanes[readID(&c.In)]
	var wanted seqset.Set
	if wanted.Code(c); c.Failed() || l == nil {
		return nil, true, c.In.Err()
	}
	_, behind = wanted.Next(l.live.next)
	for seq, ok := wanted.Next(0); ok && seq < l.live.next && len(supply) < supplyBytes; seq, ok = wanted.Next(seq) {
		if !l.live.has(seq) {
			seq = l.live.firstFrom(seq)
			continue
		}
		var r Record
		b, err := l.blockOf(seq)
		if d, damaged := errors.AsType[*Damage](err); damaged {
			seq = l.nextCached(seq, d.End)
			continue
		} else if err != nil {
			return nil, false, err
		} else if !b.find(seq, &r) {
			return nil, false, l.absent(seq)
		}
		if supply == nil {
			supply = codec.AppendUint(nil, formatVersion)
		}
		supply = codec.AppendBytes(codec.AppendInt(codec.AppendUints(supply, r.Seq, uint64(r.Span)), r.At), r.Data)
		seq = r.End()
	}
	return supply, behind, nil
}

// nextCached returns the first sequence after seq that was read while its block was sound, or end.
func (l *Lane) nextCached(seq, end uint64) uint64 {
	for _, b := range l.cached {
		if b.first > seq {
			end = min(end, b.first)
		}
	}
	return end
}

// Patch puts supplied records in the place of damaged ones. Any that the supply lacks stay damaged.
// It reports false if the damage has been dealt with meanwhile. The next checkpoint makes it durable.
func (s *Store) Patch(d *Damage, supply []byte) (patched bool, err error) {
	records, err := parseSupply(supply, d.Span)
	l := s.lanes[d.Lane]
	if err != nil || l == nil {
		return false, err
	}
	s.reclaim() // So that each extent's count of live records can be taken afresh.
	records = slices.DeleteFunc(records, func(r Record) bool { return l.live.firstFrom(r.Seq) >= r.End() })
	out := appender{files: s.files}
	defer out.close()
	out.resume(s.spiller.common)
	written, err := l.writeRecords(&out, records)
	if err != nil || len(written) == 0 {
		return false, err
	}
	s.spiller.common = out.file
	return l.splice(d, written), nil
}

func parseSupply(supply []byte, within Span) (records []Record, err error) {
	in := codec.NewReader(supply)
	in.Version("the records for a repair", formatVersion)
	for from := within.First; in.Len() > 0 && in.Err() == nil; {
		r := Record{Seq: in.Uint(), Span: uint32(in.Uint()), At: in.Int(), Data: in.Bytes()}
		if r.Seq < from || r.End() <= r.Seq || r.End() > within.End {
			in.Fail(fmt.Errorf("%w: a record that the repair did not ask for", codec.ErrMalformed))
		}
		records, from = append(records, r), r.End()
	}
	return records, in.Err()
}

// writeRecords returns extents that have no live sequence but those of the records.
func (l *Lane) writeRecords(out *appender, records []Record) (written []extent, err error) {
	follows := func(end, first uint64) bool { return l.live.firstFrom(end) >= first }
	for len(records) > 0 {
		if err := out.makeRoom(); err != nil {
			return nil, err
		}
		b := l.store.budget.get(max(usualBlock, headerBytes+recordOverhead+len(records[0].Data)))
		for b.records == 0 || len(records) > 0 && b.records < referencesPerBlock && b.fits(len(records[0].Data)) && follows(b.end, records[0].Seq) {
			b.add(records[0])
			records = records[1:]
		}
		b.seal(l.id)
		e, err := out.add(b, l.live.count(b.first, b.end))
		if l.store.budget.put(b); err != nil {
			return nil, err
		}
		if last := len(written) - 1; last >= 0 && written[last].canJoin(e) && follows(written[last].end, e.first) {
			written[last] = written[last].join(e)
		} else {
			written = append(written, e)
		}
	}
	return written, out.flush()
}

// splice splits the extent that has the damage around the patches. What they leave uncovered
// goes on pointing at the damaged bytes.
func (l *Lane) splice(d *Damage, patches []extent) (spliced bool) {
	l.beforeChange()
	l.mu.Lock()
	defer l.mu.Unlock()
	i := extentAfter(l.extents, patches[0].first)
	if i == len(l.extents) {
		return false
	}
	old := l.extents[i]
	if old.file != d.file || old.first > d.First || old.end < d.End || old.offset > d.Offset || old.offset+old.size < d.Offset+d.size {
		return false
	}
	var parts []extent
	keep := func(first, end uint64, offset, size int64) {
		if live := l.live.count(first, end); live > 0 {
			part := old
			part.first, part.end, part.offset, part.size, part.live = first, end, offset, size, live
			share := float64(size) / float64(old.size)
			part.count, part.adopted = max(live, uint64(float64(old.count)*share)), int32(float64(old.adopted)*share)
			parts = append(parts, part)
		}
	}
	keep(old.first, d.First, old.offset, d.Offset-old.offset)
	from := d.First
	for _, patch := range patches {
		keep(from, patch.first, d.Offset, d.size)
		parts, from = append(parts, patch), patch.end
	}
	keep(from, d.End, d.Offset, d.size)
	keep(d.End, old.end, d.Offset+d.size, old.offset+old.size-d.Offset-d.size)
	for _, part := range parts {
		l.store.files.replace(extent{}, part)
	}
	l.store.files.replace(old, extent{})
	l.extents = slices.Replace(l.extents, i, i+1, parts...)
	l.forgetOutlines(run{d.First, d.End}, func(*outline) bool { return true })
	return true
}

// AllowGaps lets Serve send a gap in place of a damaged block, for the follower to repair as damage
// of its own. A gap is a block without records, which the first release would refuse.
func (o *Offer) AllowGaps() { o.gaps = true }

func (o *Offer) load(l *laneImage, seq uint64) (*block, error) {
	e := l.extents[extentAfter(l.extents, seq)]
	b, err := o.loader.loadLive(l.id, e, &l.live, seq)
	if d, damaged := errors.AsType[*Damage](err); damaged && o.gaps {
		return newGap(l.id, bounds{d.First, d.End, e.latest}), nil
	}
	return b, err
}

func newGap(id ID, covers bounds) *block {
	b := &block{bounds: covers, buf: make([]byte, headerBytes)}
	b.seal(id)
	return b
}

// acceptGap checks that a gap covers what comes next.
func (f *fetch) acceptGap(h header) (*block, error) {
	if !f.advance() {
		return nil, codec.ErrMalformed
	}
	l := &f.image.lanes[f.lacking[0]]
	if wanted, _ := f.lacks(f.lacking[0]); h.id != l.id || wanted < h.first || wanted >= h.end || h.end > l.live.next {
		return nil, codec.ErrMalformed
	}
	h.first = max(h.first, f.have[f.lacking[0]])
	f.store.files.suspects.add(Span{l.id, h.first, h.end})
	return newGap(l.id, h.bounds), nil
}

// KeepSnapshot has the next Restore leave the present snapshot restorable, until a later Commit.
func (s *Store) KeepSnapshot() { s.keepSnapshot = true }

// Distrust has the next Fetch copy everything, since this store's records may not be the others'.
// Any goroutine may call it.
func (s *Store) Distrust() error {
	return s.catalog.do(func() error {
		for _, p := range s.catalog.list() {
			p.usable, p.distrusted = false, true // One that is being written becomes usable later.
		}
		return nil
	})
}

// Committed returns the log index of the latest durable snapshot. Any goroutine may call it.
func (s *Store) Committed() uint64 { return s.catalog.committed.Load() }
