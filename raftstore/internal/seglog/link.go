package seglog

import "slices"

// Locate returns the number of the segment that holds an entry, and where in that file the
// entry's data starts. The number is 0 if the log does not hold the entry.
func (l *Log) Locate(index uint64) (segment uint64, offset int64) {
	l.mu.Lock()
	defer l.mu.Unlock()
	if !l.holds(index) {
		return 0, 0
	}
	s := l.segments[l.holder(index)]
	return s.number, s.offset(index) + headBytes
}

// Link gives a segment's file a second name, under which its entries outlast the log's use of
// them: the log will never write over that file.
func (l *Log) Link(number uint64, path string) error {
	l.mu.Lock()
	i := slices.IndexFunc(l.segments, func(s *segment) bool { return s.number == number })
	if i < 0 {
		l.mu.Unlock()
		return ErrNotFound
	}
	s := l.segments[i]
	s.links++ // First, so that a cut meanwhile can only make the link fail.
	l.mu.Unlock()

	err := l.dir.FS.Link(s.path, path)
	if err != nil {
		l.mu.Lock()
		defer l.mu.Unlock()
		s.links--
	}
	return err
}
