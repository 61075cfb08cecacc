package core

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	acquiredHeader = "x-acquired-count"
	failedHeader   = "x-delivery-count"
	// OffsetHeader gives a message's place in its stream.
	OffsetHeader = "x-stream-offset"
)

// AddedHeaderRoom is more than DeliveredProperties can add to a message's properties.
const AddedHeaderRoom = 128

// largestKeptScratch keeps an idle client from holding one message's large headers.
const largestKeptScratch = 4 << 10

// DeliveredProperties returns a delivery's properties with the headers that the broker
// owns. The result may point into the event, or into scratch.
func DeliveredProperties(e *wire.Event, stream bool, scratch *[]byte) []byte {
	raw := e.Message.Properties
	var p amqp.Properties
	if !e.Counted && !stream || p.Index(raw) != nil {
		return raw
	}
	var (
		fields  [3]amqp.Field // Filled by index: append would move the values to the heap.
		set     int
		counted = [...]string{acquiredHeader, failedHeader}
		edit    amqp.Edit
	)
	if e.Counted {
		if e.Acquired > 0 {
			fields[set] = amqp.Field{Name: acquiredHeader, Value: amqp.Int64(int64(e.Acquired))}
			set++
		}
		if e.Failed > 0 {
			fields[set] = amqp.Field{Name: failedHeader, Value: amqp.Int64(int64(e.Failed))}
			set++
		}
		if claimsCounts(p.Headers()) {
			edit.RemoveHeaders = counted[:]
		}
	}
	if stream {
		fields[set] = amqp.Field{Name: OffsetHeader, Value: amqp.Int64(int64(e.ID))}
		set++
	}
	if set == 0 && edit.RemoveHeaders == nil {
		return raw
	}
	edit.SetHeaders = fields[:set]
	edited := p.AppendEdited((*scratch)[:0], edit)
	if cap(edited) <= largestKeptScratch {
		*scratch = edited
	}
	return edited
}

// claimsCounts reports whether a publisher sent headers that only the queue may set.
func claimsCounts(headers amqp.RawTable) bool {
	for name := range headers.All() {
		if string(name) == acquiredHeader || string(name) == failedHeader {
			return true
		}
	}
	return false
}
