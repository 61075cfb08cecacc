package lane

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

// rewriteBytes bounds the records that one checkpoint moves out of sparse files.
const rewriteBytes = 64 << 20

// Checkpoint is a store's state after one log entry, not yet durable.
type Checkpoint struct {
	store  *Store
	image  image
	pin    *pin
	sparse map[*file]bool
}

// Checkpoint captures the store after the log entry at index. It writes the
// tails, but leaves all waiting for the disk to Sync. If it fails, or Sync is
// never called, nothing is lost.
func (s *Store) Checkpoint(index uint64) (*Checkpoint, error) {
	s.epoch++
	s.reclaim()
	s.dropCache()
	s.pruneTails()
	if err := s.spill(s.withTail); err != nil {
		return nil, err
	}
	s.pruneTails()
	c := &Checkpoint{store: s, sparse: s.files.sealSparse()}
	c.image = image{index: index, lanes: make([]laneImage, 0, len(s.lanes))}
	var held []*file // An earlier checkpoint may be moving these extents.
	for id, l := range s.lanes {
		if l.live.next == 0 {
			continue
		}
		l.mu.Lock()
		c.image.lanes = append(c.image.lanes, laneImage{id, l.live.clone(), slices.Clone(l.extents), l})
		for _, e := range l.extents {
			if len(held) == 0 || held[len(held)-1] != e.file {
				s.files.hold(e.file)
				held = append(held, e.file)
			}
		}
		l.mu.Unlock()
	}
	c.pin = s.catalog.add(&c.image)
	s.files.drop(held...)
	return c, nil
}

// Sync makes the checkpoint durable and returns its snapshot, for Commit,
// Restore, Offer and Fetch. It may run on any goroutine, once.
func (c *Checkpoint) Sync() (snapshot []byte, err error) {
	catalog := c.store.catalog
	err = catalog.do(func() error {
		if !slices.Contains(catalog.list(), c.pin) {
			return errSuperseded
		}
		slices.SortFunc(c.image.lanes, func(a, b laneImage) int { return compareIDs(a.id, b.id) })
		if err := c.rewrite(); err != nil {
			return err
		}
		snapshot = c.image.snapshot()
		return catalog.write(c.pin, manifestName(c.image.index), c.image.manifest(snapshot))
	})
	if err != nil {
		return nil, err
	}
	return snapshot, nil
}

// sealSparse picks the files to rewrite. One that is being drained is left to
// empty by itself, unless very little of it remains.
func (s *fileSet) sealSparse() map[*file]bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	chosen, room := map[*file]bool{}, int64(rewriteBytes)
	for _, f := range s.byID {
		settled := f.live <= f.liveBefore && f.live >= f.liveBefore/4*3
		if f.sparse() && room > 0 && (settled || f.live < f.size/16) {
			chosen[f], f.sealed = true, true
			room -= f.live
		}
		f.liveBefore = f.live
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
	if len(c.sparse) == 0 {
		return nil
	}
	files := c.store.files
	in, out := c.store.newLoader(1), appender{files: files}
	defer out.close()
	var moves []move
	for i := range c.image.lanes {
		l := &c.image.lanes[i]
		for j := range l.extents {
			if !c.sparse[l.extents[j].file] {
				continue
			}
			to, written, err := copyExtent(l, l.extents[j], &in, &out)
			if !written {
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

// Commit is told that a snapshot is durable, and removes what only older ones
// needed. It may run on any goroutine.
func (s *Store) Commit(snapshot []byte) error {
	return s.withSnapshot(snapshot, func(index uint64) error {
		if !s.catalog.has(index) {
			return errSuperseded
		}
		return s.catalog.settle(index)
	})
}

// withSnapshot runs catalog I/O about the snapshot's log index.
func (s *Store) withSnapshot(snapshot []byte, work func(index uint64) error) error {
	in := codec.NewReader(snapshot)
	index := readSnapshotIndex(&in)
	if in.Err() != nil {
		return in.Err()
	}
	return s.catalog.do(func() error { return work(index) })
}

// Restore returns the store to a durable snapshot that it made or has fetched.
// Lanes that are empty or absent in it are dropped. It reads only the manifest.
func (s *Store) Restore(snapshot []byte) error {
	return s.withSnapshot(snapshot, func(index uint64) error {
		m, err := s.catalog.load(index, snapshot)
		if err != nil {
			return err
		}
		if !s.catalog.has(index) {
			p := s.catalog.add(m)
			p.name, p.usable = manifestName(index), true
		}
		s.epoch++
		s.reclaim()
		s.dropCache()
		s.spiller.common = nil
		for id := range s.lanes {
			if m.find(id) == nil {
				s.Drop(id)
			}
		}
		for _, l := range m.lanes {
			s.Lane(l.id).become(l.live, l.extents, false)
		}
		return s.catalog.settle(index)
	})
}

// Reclaimable estimates the disk space that checkpoints would give back. It may
// be called from any goroutine.
func (s *Store) Reclaimable() (bytes int64) {
	s.files.mu.Lock()
	defer s.files.mu.Unlock()
	for _, f := range s.files.byID {
		if f.sparse() || f.extents == 0 && f.abandoned && f.offers == 0 {
			bytes += f.size - f.live
		}
	}
	return bytes
}
