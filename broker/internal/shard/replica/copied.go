package replica

import (
	"errors"

	"github.com/warrenmq/warren/queue/wire"
)

// FlagClassicAsDelivered has every message in the classic queues count as delivered, because their
// files are a copy and the original may have gone on. It runs before Start, needs Links, FS and
// Dir, and needs feature.Safekeeping. It is safe to repeat.
func FlagClassicAsDelivered(o Options) error {
	j, err := openLocal(newSet(o))
	if err != nil {
		return err
	}
	r := j.replica
	if err = j.log.Append(r.Applied()+1, wire.AppendLostTail(wire.StartEntry(nil, r.machine.Time()))); err == nil {
		_, err = j.log.Sync()
	}
	r.retire()
	return errors.Join(err, j.log.Close(), r.store.Close())
}

// firstItems begins what a new leader of a Raft shard proposes.
func (r *Replica) firstItems(entry []byte) []byte {
	if r.Group().MayHaveLostEntriesAfter(r.Applied()) {
		entry = wire.AppendLostTail(entry)
	}
	return wire.AppendNewLeader(entry)
}
