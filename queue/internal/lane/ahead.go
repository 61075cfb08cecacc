package lane

import "slices"

// A stride is the tails that take a few milliseconds to write.
const (
	strideLanes = 256
	strideBytes = 4 << 20
)

// StridesToSpill estimates how many calls of SpillStride would leave a checkpoint little to write.
func (s *Store) StridesToSpill() int {
	return len(s.withTail)/strideLanes + int(s.tails.used.Load()/strideBytes)
}

// SpillStride writes some of the tails, those that have waited longest first. It is called between
// log entries and ahead of a Checkpoint, which would otherwise write them all at once.
func (s *Store) SpillStride() error {
	s.epoch++
	s.reclaim()
	count := 0
	for bytes := 0; count < min(len(s.withTail), strideLanes) && bytes < strideBytes; count++ {
		bytes += s.withTail[count].tailBytes
	}
	stride := s.withTail[:count]
	if err := s.spill(slices.DeleteFunc(slices.Clone(stride), func(l *Lane) bool { return len(l.tail) == 0 })); err != nil {
		return err
	}
	for _, l := range stride {
		l.listed &^= hasTail
	}
	clear(stride)
	s.withTail = s.withTail[count:]
	return nil
}
