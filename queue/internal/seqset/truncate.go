package seqset

// RemoveFrom takes out every number from limit on.
func (s *Set) RemoveFrom(limit uint64) {
	s.own()
	s.words.removeFrom(limit)
	for last := len(s.long) - 1; last >= 0 && s.long[last].to > limit; last-- {
		run := &s.long[last]
		s.inLong -= run.to - max(run.from, limit)
		if run.to = limit; run.from >= limit {
			s.long = s.long[:last]
		}
	}
	s.to = max(s.from, min(limit, s.to))
}
