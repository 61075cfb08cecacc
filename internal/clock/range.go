package clock

import "time"

// Tolerance is how far two clocks may differ and still count as the same.
const Tolerance = 250 * time.Millisecond

// Range is what is known of the time of day. It is wider than an instant only while
// the clocks that can be asked disagree, and too few of them are left to outvote one.
type Range struct {
	AtLeast, AtMost time.Time
}

// At returns the range of one instant.
func At(instant time.Time) Range { return Range{instant, instant} }

// Nearest returns the time within the range that is closest to t.
func (r Range) Nearest(t time.Time) time.Time {
	switch {
	case t.Before(r.AtLeast):
		return r.AtLeast
	case t.After(r.AtMost):
		return r.AtMost
	}
	return t
}

// Add returns the range as it will be after d.
func (r Range) Add(d time.Duration) Range { return Range{r.AtLeast.Add(d), r.AtMost.Add(d)} }

// Middle returns the best guess.
func (r Range) Middle() time.Time { return r.AtLeast.Add(r.AtMost.Sub(r.AtLeast) / 2) }
