package wire

import "github.com/warrenmq/warren/internal/codec"

// These items need feature.Safekeeping.

// AppendLoss gives up stored records of which no member has a sound copy. The span is the
// encoding of a queue.StoredSpan.
func AppendLoss(dst, span []byte) []byte { return appendItem(dst, ItemLoss, Epoch{}, 0, 0, span) }

// AppendVerdict follows a loss that one replica took in the middle of an earlier entry. No replica
// gets past it whose state lacks that verdict.
func AppendVerdict(dst []byte, number uint64) []byte {
	return appendItem(dst, ItemVerdict, Epoch{}, 0, 0, codec.AppendUint(nil, number))
}

// AppendAcknowledgeLosses records that an operator knows of the shard's losses.
func AppendAcknowledgeLosses(dst []byte) []byte {
	return appendItem(dst, ItemAcknowledgeLosses, Epoch{}, 0, 0, nil)
}
