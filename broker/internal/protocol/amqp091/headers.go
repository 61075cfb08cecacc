package amqp091

import (
	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/queue"
)

const (
	acquiredHeader = "x-acquired-count"
	failedHeader   = "x-delivery-count"
	offsetHeader   = "x-stream-offset"
)

// properties returns a delivery's properties with the headers that the broker
// owns. They are valid until the next call on the connection. It needs the lock.
func (cons *consumer) properties(e *queue.Event) []byte {
	raw, stream := e.Message.Properties, cons.kind == queue.Stream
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
		fields[set] = amqp.Field{Name: offsetHeader, Value: amqp.Int64(int64(e.ID))}
		set++
	}
	if set == 0 && edit.RemoveHeaders == nil {
		return raw
	}
	edit.SetHeaders = fields[:set]
	c := cons.channel.conn
	edited := p.AppendEdited(c.scratch[:0], edit)
	if cap(edited) <= largestKeptHead {
		c.scratch = edited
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
