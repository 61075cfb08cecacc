package lane

import (
	"cmp"
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/disk"
)

// Checkpoint is a store's state after one log entry, not yet durable.
type Checkpoint struct {
	store   *Store
	image   image
	pin     *pin
	capture *capture
	log     Log // Nil unless the image may point into it.
}

// Checkpoint captures the store after the log entry at index. It writes the
// tails, which the budget bounds, and leaves to Sync all waiting for the disk
// and all work that grows with the lanes. If it fails, or Sync is never called,
// nothing is lost. It makes the Sync of an earlier one fail, unless that has
// copied the lanes.
func (s *Store) Checkpoint(index uint64) (*Checkpoint, error) {
	s.capture.end()
	s.epoch++
	s.reclaim()
	s.dropCache()
	s.pruneTails()
	if err := s.spill(s.withTail); err != nil {
		return nil, err
	}
	s.pruneTails()
	s.adopter.forgetOldSegments()
	c := &Checkpoint{store: s, image: image{index: index}, capture: s.beginCapture(), log: s.adopter.log}
	c.pin = s.catalog.add(&c.image)
	return c, nil
}

// Sync makes the checkpoint durable and returns its snapshot, for Commit,
// Restore, Offer and Fetch. It may run on any goroutine, once.
func (c *Checkpoint) Sync() (snapshot []byte, err error) {
	catalog := c.store.catalog
	err = catalog.do(func() error {
		current := slices.Contains(catalog.list(), c.pin) && c.capture.collect(&c.image, c.pin)
		if c.capture.end(); !current {
			return errSuperseded
		}
		if err := c.rewrite(); err != nil {
			return err
		}
		if err := c.syncLog(); err != nil {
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
	_, index := readSnapshotHead(&in)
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
		counts, ok := m.countReferences()
		if !ok {
			return disk.Corrupt(s.catalog.path(manifestName(index)), "its shared bodies are not those that its messages refer to")
		}
		if !s.catalog.has(index) {
			p := s.catalog.add(m)
			p.name, p.usable = manifestName(index), true
		}
		s.epoch++
		s.reclaim()
		s.dropCache()
		s.spiller.common = nil
		// The bodies come first, so that a Reader finds those of any reference that stays.
		s.bodies.counts = counts
		s.bodies.lane.become(*cmp.Or(m.find(bodiesID), &laneImage{}), false)
		for id, l := range s.lanes {
			if id != bodiesID && m.find(id) == nil {
				s.forget(l)
			}
		}
		for _, l := range m.lanes {
			if l.id != bodiesID {
				s.Lane(l.id).become(l, false)
			}
		}
		if s.files.suspectMissing(m); s.keepSnapshot {
			s.keepSnapshot = false
			return nil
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
			bytes += f.bytes() - f.live
		}
	}
	return bytes
}
