package lane

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/disk"
)

// adoptedSuffix ends the store's name for a log segment. It has the number of the file that points into it.
const adoptedSuffix = ".adopted"

// adopt gives the file a segment, unless it has one. The caller holds the set's mu.
func (f *file) adopt() *file {
	if f.segment == nil {
		f.segment = &file{id: f.id, path: strings.TrimSuffix(f.path, dataSuffix) + adoptedSuffix}
	}
	return f.segment
}

// bytes returns the disk space that removing the file would give back.
func (f *file) bytes() int64 {
	if f.segment == nil {
		return f.size
	}
	return f.size + f.segment.size
}

// createAdopting is create for a file with a segment, to which link gives a name.
func (s *fileSet) createAdopting(link func(path string) error) (*file, error) {
	f, err := s.create()
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	segment := f.adopt()
	s.mu.Unlock()
	if err = link(segment.path); err == nil {
		err = s.measure(segment)
	}
	if err != nil {
		s.drop(f)
		return nil, err
	}
	return f, nil
}

func (s *fileSet) measure(segment *file) error {
	return s.use(segment, func(handle disk.File) error {
		size, err := handle.Size()
		if err == nil {
			s.mu.Lock()
			defer s.mu.Unlock()
			segment.size = size
		}
		return err
	})
}

// measureSparse looks again at the segments that seem sparse, since the log gives back their
// unused ends as it drops them. The caller holds the files.
func (s *fileSet) measureSparse(files []*file) {
	s.mu.Lock()
	files = slices.DeleteFunc(slices.Clone(files), func(f *file) bool { return f.segment == nil || !f.sparse() })
	s.mu.Unlock()
	for _, f := range files {
		_ = s.measure(f.segment) // A fault is for those who read it to report.
	}
}
