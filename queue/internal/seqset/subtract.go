package seqset

// Subtract takes out the numbers of other, and returns how many of them the set had. It takes a
// step for each range of either, however long those are.
func (s *Set) Subtract(other *Set) (removed uint64) {
	var cuts []span
	for from, to := range other.Ranges() {
		cuts = append(cuts, span{from, to})
	}
	var kept Set
	for from, to := range s.Ranges() {
		for len(cuts) > 0 && cuts[0].from < to {
			kept.AddRange(from, cuts[0].from)
			if from = max(from, cuts[0].to); from > to {
				break
			}
			cuts = cuts[1:]
		}
		kept.AddRange(from, to)
	}
	removed, *s = s.Len()-kept.Len(), kept
	return removed
}
