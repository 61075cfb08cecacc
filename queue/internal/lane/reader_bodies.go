package lane

import (
	"cmp"
	"slices"
)

// resolvedPerRead bounds how long a Reader holds the lane's lock to look up references.
const resolvedPerRead = 256

// resolve gives the references among r.records their bodies. It keeps only the records that one
// block of bodies serves, perhaps none, and returns the sequence at which to go on.
func (r *Reader) resolve() (next uint64, err error) {
	l := r.lane
	r.keep(resolvedPerRead)
	next = r.records[len(r.records)-1].End()
	var bodyOf [resolvedPerRead]uint64
	var shared [resolvedPerRead]bool
	l.mu.Lock()
	r.dropReleased() // Only of a live record is it known whether it is a reference.
	for i, record := range r.records {
		bodyOf[i], shared[i] = l.references.bodyOf(record.Seq)
	}
	l.mu.Unlock()

	var bodies []Record
	for i := range r.records {
		if !shared[i] {
			continue
		}
		record := &r.records[i]
		if bodies == nil {
			if r.bodies == nil {
				r.bodies = l.store.bodies.lane.NewReader()
			}
			if bodies, err = r.bodies.Read(bodyOf[i]); err != nil {
				return 0, err
			}
		}
		j, found := slices.BinarySearchFunc(bodies, bodyOf[i], func(body Record, seq uint64) int { return cmp.Compare(body.Seq, seq) })
		if !found {
			// If this is the first record, its body was just asked for, so both have been released.
			next = record.End()
			r.keep(i)
			break
		}
		if record.Data, err = joinBody(record.Data, bodies[j].Data); err != nil {
			return 0, err
		}
	}
	return next, nil
}

func (r *Reader) keep(records int) {
	r.records = slices.Delete(r.records, min(records, len(r.records)), len(r.records))
}
