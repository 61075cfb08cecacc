package lane

import "errors"

// rewriteBytes bounds the records that one checkpoint moves out of sparse files.
const rewriteBytes = 64 << 20

// sealSparse picks the files to rewrite. One that is being drained is left to
// empty by itself, unless very little of it remains.
func (s *fileSet) sealSparse(m *image) map[*file]bool {
	needed := map[*file]int64{} // By the image, which is what a rewrite copies.
	for i := range m.lanes {
		for _, e := range m.lanes[i].extents {
			needed[e.file] += e.liveBytes()
		}
	}
	chosen, room := map[*file]bool{}, int64(rewriteBytes)
	for f, live := range needed {
		s.mu.Lock()
		settled := live <= f.liveBefore && live >= f.liveBefore/4*3
		if f.sparse() && f.tooLargeFor(live) && room > 0 && (settled || live < f.bytes()/16) {
			chosen[f], f.sealed = true, true
			room -= live
		}
		f.liveBefore = live
		s.mu.Unlock()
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
