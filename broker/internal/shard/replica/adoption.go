package replica

import (
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
)

// adoptableLog returns the log whose segments the store may keep in place of copies, or nil. The
// first release could not read such a store. The caller holds mu.
func (r *Replica) adoptableLog() queue.Log {
	if r.machine.FeatureLevel() < feature.Safekeeping {
		return nil
	}
	if classic, ok := r.journal.(*localLog); ok {
		return classic.log
	}
	if group := r.Group(); group != nil {
		return group.Log()
	}
	return nil
}
