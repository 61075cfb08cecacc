package wire

import "github.com/warrenmq/warren/internal/codec"

// An entry is what a shard logs and a Machine applies. Items delimit themselves,
// so a leader only concatenates what nodes send it.
//
//	entry:  version | time in Unix ms | [ahead] | item...
//	item:   kind u8 | node | epoch | sequence | last event seen | commands length+bytes
//
// Only an entry whose Time is ahead has the second version, which needs feature.Safekeeping.
const (
	plainEntryVersion = 1
	aheadEntryVersion = 2
)

// Time is the time of an entry, in milliseconds.
type Time struct {
	// Now is the shard's own time, which never goes back.
	Now int64
	// Ahead is by how much that exceeds the time of day, after clocks were set back.
	Ahead int64
}

// The kinds of item. The numbers are stored: only add to them.
const (
	ItemBatch = iota + 1
	ItemResume
	ItemEndEpoch
	ItemRecovered
	ItemQuiesce
	// From feature.Safekeeping on.
	ItemNewLeader
	ItemLostTail
	ItemLoss
	ItemVerdict
	ItemAcknowledgeLosses
)

// Epoch is a stretch of a node's link to a shard, within which batches and events are
// numbered and can be sent again. A node's later epoch has a higher ID, also across
// restarts, and its first item ends the earlier one.
type Epoch struct {
	Node, ID uint64
}

// StartEntry begins an entry. With no items it only lets time pass.
func StartEntry(dst []byte, t Time) []byte {
	if t.Ahead == 0 {
		return codec.AppendInt(codec.AppendUint(dst, plainEntryVersion), t.Now)
	}
	return codec.AppendInt(codec.AppendInt(codec.AppendUint(dst, aheadEntryVersion), t.Now), t.Ahead)
}

// ReadEntryTime reads what StartEntry wrote.
func ReadEntryTime(in *codec.Reader) Time {
	if in.Version("a shard's log entry", aheadEntryVersion) == aheadEntryVersion {
		return Time{Now: in.Int(), Ahead: in.Int()}
	}
	return Time{Now: in.Int()}
}

func appendItem(dst []byte, kind byte, from Epoch, sequence, seen uint64, commands []byte) []byte {
	dst = codec.AppendUints(append(dst, kind), from.Node, from.ID, sequence, seen)
	return codec.AppendBytes(dst, commands)
}

// AppendBatch adds a batch. Sequences count from 1 in each epoch; seen is the
// number of the last event that the node has handled.
func AppendBatch(dst []byte, from Epoch, sequence, seen uint64, b *Batch) []byte {
	return appendItem(dst, ItemBatch, from, sequence, seen, b.data)
}

// AppendResume asks for a report with every event after seen. Applied is the last
// sequence that the node knows to be applied. It also opens a new epoch.
func AppendResume(dst []byte, from Epoch, applied, seen uint64) []byte {
	return appendItem(dst, ItemResume, from, applied, seen, nil)
}

// AppendEndEpoch gives up on a silent node: what its consumers hold is requeued.
func AppendEndEpoch(dst []byte, from Epoch) []byte {
	return appendItem(dst, ItemEndEpoch, from, 0, 0, nil)
}

// AppendRecovered must be the first item after a local shard has replayed its log.
// It ends all epochs, drops what is transient, and flags as redelivered whatever
// a lost tail of the log may have delivered.
func AppendRecovered(dst []byte) []byte {
	return appendItem(dst, ItemRecovered, Epoch{}, 0, 0, nil)
}

// AppendQuiesce records in a local shard's log that nothing was delivered but what
// the log shows, so that a restart flags no more than that. See Machine.Quiet.
func AppendQuiesce(dst []byte) []byte {
	return appendItem(dst, ItemQuiesce, Epoch{}, 0, 0, nil)
}

// AppendNewLeader must be a leader's first item. It restarts every x-expires clock, since nobody
// could use a queue while the shard had no leader. It needs feature.Safekeeping.
func AppendNewLeader(dst []byte) []byte {
	return appendItem(dst, ItemNewLeader, Epoch{}, 0, 0, nil)
}

// AppendLostTail must be the only item of the entry that ends a replica's log when it is to go on
// without the other members. It flags every message as redelivered, and raises the shard to feature.Safekeeping.
func AppendLostTail(dst []byte) []byte {
	return appendItem(dst, ItemLostTail, Epoch{}, 0, 0, nil)
}

// Outgoing is an encoded Report and the node that it is for.
type Outgoing struct {
	Node uint64
	Data []byte
}
