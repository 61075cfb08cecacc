package clock

import "time"

// Quickest is the shortest time that something has lately taken. Unlike an average, it tells what
// a disk or a network can do, however busy the processors are. The zero value has seen nothing.
type Quickest struct {
	current, previous time.Duration
	since             time.Time
}

// Observe notes one that has just ended. It counts for one to two seconds, or until there is another.
func (q *Quickest) Observe(began, ended time.Time) {
	took := ended.Sub(began)
	switch {
	case q.since.IsZero():
		q.current, q.previous, q.since = took, took, ended
	case ended.Sub(q.since) >= time.Second:
		q.current, q.previous, q.since = took, q.current, ended
	default:
		q.current = min(q.current, took)
	}
}

// Value returns the shortest time, or 0 if there has been none.
func (q *Quickest) Value() time.Duration { return min(q.current, q.previous) }
