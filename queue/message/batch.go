package message

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/streamentry"
)

// Batch names a sub-entry batch within its stream. It is the Body of a Message in the
// format BatchReference, as varints:
//
//	first offset | records | expanded size | stored size
type Batch struct {
	First   uint64
	Records uint32
	// Expanded is the size that the batch claims, and Stored that of its entry.
	Expanded, Stored uint32
}

// BatchAt describes an entry that is a batch, and whose first message has that offset.
func BatchAt(first uint64, e streamentry.Entry) Batch {
	return Batch{First: first, Records: uint32(e.Records()), Expanded: uint32(e.Size()), Stored: uint32(len(e))}
}

// Append encodes the batch as the Body of a BatchReference.
func (b Batch) Append(to []byte) []byte {
	return codec.AppendUints(to, b.First, uint64(b.Records), uint64(b.Expanded), uint64(b.Stored))
}

// Batch returns what a message in the format BatchReference refers to.
func (m *Message) Batch() Batch {
	in := codec.NewReader(m.Body)
	return Batch{First: in.Uint(), Records: uint32(in.Uint()), Expanded: uint32(in.Uint()), Stored: uint32(in.Uint())}
}

// AverageSize stands in for the size of a message, where the batch is not expanded.
func (b Batch) AverageSize() uint32 { return b.Expanded / max(b.Records, 1) }
