package replica

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
)

const fencesName = "fences"

// fences are the entries in which a member may have taken a verdict. A replica must not simply apply
// one of those: even if it can read every record by now, the log may have gone on without them.
// The machine's lock guards them.
type fences struct {
	verdict uint64 // The highest number that was given to one.
	entries []uint64
}

func (f *fences) code(c *codec.Coder) {
	codec.Uints(c, &f.verdict)
	codec.List(c, &f.entries, func(index *uint64) { codec.Uints(c, index) })
}

// addFence is durable when it returns. It forgets the fences that a snapshot has passed.
func (r *Replica) addFence(entry, verdict uint64) error {
	saved := r.store.Committed()
	kept := slices.DeleteFunc(slices.Clone(r.fences.entries), func(index uint64) bool { return index <= saved || index == entry })
	// A write that fails may still have reached the disk, so its number is not used again.
	r.fences.verdict = verdict
	next := fences{verdict, append(kept, entry)}
	err := r.writeSmallFile(fencesName, next.code)
	if err == nil {
		r.fences = next
	}
	return err
}
