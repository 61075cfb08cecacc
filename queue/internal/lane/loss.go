package lane

import (
	"errors"
	"slices"

	"github.com/warrenmq/warren/queue/internal/seqset"
)

// ErrLost is the error for a record that has been given up, until it is released.
var ErrLost = errors.New("the record was lost to damage")

// Loss is the live records of one lane that have been given up.
type Loss struct {
	Lane ID
	Seqs seqset.Set
}

// Lose gives up a span, and returns the records that this costs, in order of lane. For shared
// bodies those are all that refer to them. The caller releases them, and then calls ForgetLost.
func (s *Store) Lose(span Span) (losses []Loss) {
	s.lost = append(s.lost, span)
	add := func(id ID, seqs seqset.Set) {
		if seqs.Len() > 0 {
			losses = append(losses, Loss{id, seqs})
		}
	}
	if span.Lane != bodiesID {
		add(span.Lane, s.liveIn(span))
		return losses
	}
	for id, l := range s.lanes {
		add(id, l.referringTo(run{span.First, span.End}))
	}
	slices.SortFunc(losses, func(a, b Loss) int { return compareIDs(a.Lane, b.Lane) })
	return losses
}

// ForgetLost follows the release of all that Lose has returned.
func (s *Store) ForgetLost() { s.lost = nil }

func (l *Lane) referringTo(bodies run) (seqs seqset.Set) {
	for i := range l.references.runs {
		r := &l.references.runs[i]
		masked := r.seq + uint64(r.length)
		if r.body >= bodies.end || r.body+uint64(r.length)+maskBits <= bodies.first {
			continue
		}
		from, to := r.seq+max(bodies.first, r.body)-r.body, r.seq+min(bodies.end-r.body, uint64(r.length))
		for first, end := range l.live.within(from, to) {
			seqs.AddRange(first, end)
		}
		for seq := masked; seq < r.end(); seq++ {
			for body := range r.bodiesOf(seq, seq+1) {
				if body.first >= bodies.first && body.first < bodies.end && l.live.has(seq) {
					seqs.Add(seq)
				}
			}
		}
	}
	return seqs
}

func (s *Store) isLost(id ID, seq uint64) bool {
	return slices.ContainsFunc(s.lost, func(lost Span) bool { return lost.Lane == id && lost.First <= seq && seq < lost.End })
}

// afterFailedRead returns nil if the owner's read is worth another try.
func (s *Store) afterFailedRead(err error) error {
	d, damaged := errors.AsType[*Damage](err)
	switch {
	case !damaged:
		return err
	case s.isLost(d.Lane, d.seq):
		return ErrLost
	case s.overcome == nil:
		return err
	}
	return s.overcome(Span{d.Lane, d.seq, d.seq + 1}, d)
}

// ReleaseLost releases what is left of a loss. Its lane may have been dropped meanwhile.
func (s *Store) ReleaseLost(loss *Loss) {
	if l := s.lanes[loss.Lane]; l != nil {
		for from, to := range loss.Seqs.Ranges() {
			l.ReleaseRange(from, to)
		}
	}
}
