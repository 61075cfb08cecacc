package lane

import (
	"slices"
	"sync"
)

// capture is the lanes as they were when a checkpoint began. Nothing is copied then. Each lane
// is copied once, by whichever comes first: the owner, about to change it, or collect.
type capture struct {
	store      *Store
	generation uint64

	mu     sync.Mutex
	lanes  []*Lane
	images []*laneImage // Those that the owner has copied.
	ended  bool
}

// beginCapture is called with all tails written and all releases reclaimed.
func (s *Store) beginCapture() *capture {
	s.generation++
	s.files.postponeRemovals()
	s.capture = &capture{store: s, generation: s.generation, lanes: s.all}
	return s.capture
}

// beforeChange must precede every change that the owner makes to what an image holds.
func (l *Lane) beforeChange() {
	if l.captured.Load() != l.store.generation {
		l.store.capture.preserve(l)
	}
}

func (c *capture) preserve(l *Lane) {
	l.mu.Lock()
	defer l.mu.Unlock() // So that collect cannot pass the lane before its image is listed.
	if image, ok := l.takeImage(c.generation); ok {
		c.mu.Lock()
		defer c.mu.Unlock()
		if !c.ended {
			c.images = append(c.images, &image)
		}
	}
}

// takeImage reports false if the image has been taken, or the lane needs none. The caller holds mu.
func (l *Lane) takeImage(generation uint64) (image laneImage, ok bool) {
	if l.captured.Load() >= generation {
		return image, false
	}
	if ok = l.live.next > 0 && !l.dropped; ok {
		image = laneImage{id: l.id, live: l.live, extents: slices.Clone(l.extents), references: l.references.inUse(), lane: l}
	}
	l.live.version = generation
	l.captured.Store(generation) // From here on the owner may change the lane without mu.
	return image, ok
}

// collect fills in an image and has its pin hold the files, unless the capture has ended.
// It may run on any goroutine, within the catalog's do.
func (c *capture) collect(m *image, p *pin) bool {
	c.mu.Lock()
	lanes := c.lanes
	c.mu.Unlock()
	m.lanes = make([]laneImage, 0, len(lanes))
	for _, l := range lanes {
		l.mu.Lock()
		if image, ok := l.takeImage(c.generation); ok {
			m.lanes = append(m.lanes, image)
		}
		l.mu.Unlock()
	}
	c.mu.Lock()
	images := c.images
	c.mu.Unlock()
	for _, image := range images {
		m.lanes = append(m.lanes, *image)
	}
	slices.SortFunc(m.lanes, func(a, b laneImage) int { return compareIDs(a.id, b.id) })
	files := m.files()

	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.ended {
		c.store.files.hold(files...)
		p.files = files
	}
	return !c.ended
}

// end lets go of the lanes and files. It may be repeated, on any goroutine, and on nil.
func (c *capture) end() {
	if c == nil {
		return
	}
	var postponed []*file
	c.mu.Lock()
	if !c.ended {
		c.ended, c.lanes, c.images = true, nil, nil
		postponed = c.store.files.resumeRemovals()
	}
	c.mu.Unlock()
	c.store.files.drop(postponed...)
}

// postponeRemovals keeps the files that exist now, until a capture knows which it needs.
func (s *fileSet) postponeRemovals() {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.keepBelow = s.nextID
}

// resumeRemovals returns the files that were kept, for the caller to drop.
func (s *fileSet) resumeRemovals() (postponed []*file) {
	s.mu.Lock()
	defer s.mu.Unlock()
	postponed, s.postponed, s.keepBelow = s.postponed, nil, 0
	return postponed
}
