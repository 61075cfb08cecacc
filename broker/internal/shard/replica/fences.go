package replica

import (
	"slices"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue"
)

const fencesName = "fences"

// fences are the entries in which a member may have taken a verdict. A replica must not simply apply
// one of those: even if it can read every record by now, the log may have gone on without them.
// The machine's lock guards them.
type fences struct {
	verdict uint64 // The highest number that was given to one.
	entries []fence
}

type fence struct {
	entry uint64
	// span is what this replica gave up there, if anything. A replay that stops at the fence may
	// never read it, and the loss must be reported all the same.
	span queue.StoredSpan
}

func (f *fences) code(c *codec.Coder) {
	codec.Uints(c, &f.verdict)
	codec.List(c, &f.entries, func(f *fence) {
		codec.Uints(c, &f.entry)
		f.span.Code(c)
	})
}

// meetFences reports whether an entry is fenced, and has the repairer look at what was given up there.
func (r *Replica) meetFences(entry uint64) (fenced bool) {
	for _, f := range r.fences.entries {
		if f.entry == entry {
			fenced = true
			r.store.Suspect(f.span)
		}
	}
	return fenced
}

// addFence is durable when it returns. It forgets the fences that a snapshot has passed.
func (r *Replica) addFence(added fence, verdict uint64) error {
	saved := r.store.Committed()
	kept := slices.DeleteFunc(slices.Clone(r.fences.entries), func(f fence) bool { return f.entry <= saved || f == added })
	// A write that fails may still have reached the disk, so its number is not used again.
	r.fences.verdict = verdict
	next := fences{verdict, append(kept, added)}
	err := r.writeSmallFile(fencesName, next.code)
	if err == nil {
		r.fences = next
	}
	return err
}
