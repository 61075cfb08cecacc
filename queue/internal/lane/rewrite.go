package lane

import (
	"cmp"
	"errors"
	"slices"
)

// rewriteBytes bounds the records that one checkpoint moves out of sparse files.
const rewriteBytes = 64 << 20

// sparseFile is a file that is worth rewriting, and the bytes that this would copy.
type sparseFile struct {
	*file
	needed int64
	share  float64 // Of its size.
}

// findSparse lists the emptiest file first. One that is being drained is left to
// empty by itself, unless very little of it remains.
func (s *fileSet) findSparse(m *image) (found []sparseFile) {
	needed := map[*file]int64{} // By the image, which is what a rewrite copies.
	for i := range m.lanes {
		for _, e := range m.lanes[i].extents {
			needed[e.file] += e.liveBytes()
		}
	}
	for f, live := range needed {
		s.mu.Lock()
		settled := live <= f.liveBefore && live >= f.liveBefore/4*3
		if f.sparse() && f.tooLargeFor(live) && (settled || live < f.bytes()/16) {
			found = append(found, sparseFile{f, live, float64(live) / float64(f.bytes())})
		}
		f.liveBefore = live
		s.mu.Unlock()
	}
	slices.SortFunc(found, func(a, b sparseFile) int { return cmp.Compare(a.share, b.share) })
	return found
}

// sealSparse picks the files to rewrite. No space comes back until all of them have been copied,
// so on a disk that is nearly full it picks only a few, or just one.
func (s *fileSet) sealSparse(m *image) map[*file]bool {
	found := s.findSparse(m)
	if len(found) == 0 {
		return nil
	}
	chosen, room := map[*file]bool{}, int64(rewriteBytes)
	if free, err := s.fs.FreeSpace(s.dir); err == nil {
		room = int64(min(free/4, rewriteBytes))
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, f := range found {
		if room -= f.needed; room < 0 && len(chosen) > 0 {
			break
		}
		chosen[f.file], f.sealed = true, true
	}
	return chosen
}

// move is an extent of the image, and the copy of its live records.
type move struct {
	lane *Lane
	from *extent
	to   extent
}

// rewrite copies the live records out of sparse files. Only a failure to read
// is an error: with no room to write, the checkpoint keeps the old files.
func (c *Checkpoint) rewrite() error {
	files := c.store.files
	files.measureSparse(c.pin.files)
	sparse := files.sealSparse(&c.image)
	if len(sparse) == 0 {
		return nil
	}
	in, out := c.store.newLoader(1), appender{files: files}
	defer out.close()
	var moves []move
	for i := range c.image.lanes {
		l := &c.image.lanes[i]
		for j := range l.extents {
			if !sparse[l.extents[j].file] {
				continue
			}
			to, written, err := copyExtent(l, l.extents[j], &in, &out)
			if _, damaged := errors.AsType[*Damage](err); damaged {
				continue // It stays where it is, until it has been repaired or given up.
			} else if !written {
				return err
			}
			moves = append(moves, move{l.lane, &l.extents[j], to})
		}
	}
	if out.flush() != nil {
		return nil
	}
	for _, m := range moves {
		m.lane.moveExtent(*m.from, m.to)
		*m.from = m.to
	}
	old := c.pin.files
	c.pin.files = c.image.files()
	files.hold(c.pin.files...)
	files.drop(old...)
	return nil
}

func copyExtent(l *laneImage, e extent, in *loader, out *appender) (to extent, written bool, readErr error) {
	if out.makeRoom() != nil {
		return to, false, nil
	}
	for seq := l.live.firstFrom(e.first); seq < e.end; seq = l.live.firstFrom(to.end) {
		b, err := in.loadLive(l.id, e, &l.live, seq)
		if err != nil {
			return to, false, err
		}
		added, err := out.add(b, l.live.count(b.first, b.end))
		in.budget.put(b)
		if err != nil {
			return to, false, nil
		}
		to = to.join(added)
	}
	// The lane may have releases in the old range that it has yet to reclaim.
	to.first, to.end = e.first, e.end
	return to, true, nil
}

// moveExtent may be called from any goroutine.
func (l *Lane) moveExtent(from, to extent) {
	l.mu.Lock()
	defer l.mu.Unlock()
	i := extentAfter(l.extents, from.first)
	if i == len(l.extents) {
		return
	}
	// A Restore since the capture may have brought back what was not copied.
	if now := l.extents[i]; now.file == from.file && now.offset == from.offset && now.size == from.size && now.live <= to.count {
		to.live = now.live
		l.extents[i] = to
		l.store.files.replace(now, to)
	}
}
