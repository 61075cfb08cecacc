package seqset

// RemoveFrom takes out every number from limit on.
func (s *Set) RemoveFrom(limit uint64) {
	s.own()
	for i := len(s.words) - 1; i >= 0 && s.words[i].index >= limit/64; i-- {
		mask := ^uint64(0)
		if s.words[i].index == limit/64 {
			mask <<= limit % 64
		}
		s.clear(i, mask)
	}
	s.sweep()
	for last := len(s.long) - 1; last >= 0 && s.long[last].to > limit; last-- {
		run := &s.long[last]
		s.inLong -= run.to - max(run.from, limit)
		if run.to = limit; run.from >= limit {
			s.long = s.long[:last]
		}
	}
	s.to = max(s.from, min(limit, s.to))
}
