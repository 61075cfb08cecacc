package browse

import (
	"cmp"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// listBytes ends a list once its messages add up to it, as its caller will hold them all.
const listBytes = 2 << 20

// Contents is where a queue's messages are at one moment.
type Contents struct {
	Spans         []wire.Span
	Ready, Parked int64
}

// ContentsOf reads no message.
func ContentsOf(r *replica.Replica, id wire.ID) (c Contents, err error) {
	err = r.View(func(m *queue.Machine) error {
		info, _ := m.Info(id)
		c = Contents{m.Extent(id), info.Ready, info.Parked}
		return nil
	})
	return c, err
}

// ListQuery asks for the first Limit messages within ascending spans.
type ListQuery struct {
	Queue wire.ID
	// States is Ready, Parked or both. A node of the first level leaves it out, and means Ready.
	States wire.State
	Spans  []wire.Span
	Limit  int
}

// List answers a ListQuery, perhaps in part. It is complete for the ids below Next.
type List struct {
	Messages []Listed
	Next     wire.MessageID
}

// Listed is a ready or parked message, and the queue that it last died in, if any.
type Listed struct {
	ID     wire.MessageID
	DiedIn []byte `json:",omitempty"`
	Parked bool   `json:",omitempty"`
}

// ListMessages names messages without copying them.
func ListMessages(r *replica.Replica, q ListQuery) (list List, err error) {
	size, began := 0, time.Now()
	for _, span := range q.Spans {
		stride := queue.BrowseQuery{States: cmp.Or(q.States, wire.Ready), From: span.From, Limit: int(min(uint64(q.Limit-len(list.Messages)), uint64(span.To-span.From)))}
		listed, sizeBefore := list.Messages, size
		err = r.ViewMessages(func(m *queue.Machine) error {
			list.Messages, size = listed, sizeBefore // After damage it starts again.
			next, more, err := m.Browse(q.Queue, stride, func(b *queue.Browsed) bool {
				if b.ID >= span.To {
					return false
				}
				list.Messages = append(list.Messages, Listed{b.ID, []byte(LastDeath(&b.Message).Queue), b.State == wire.Parked})
				size += len(b.Message.Properties) + len(b.Message.Body)
				return size < listBytes
			})
			if list.Next = span.To; more {
				list.Next = min(next, span.To)
			}
			return err
		})
		if err != nil || list.Next < span.To || len(list.Messages) == q.Limit || size >= listBytes || time.Since(began) > maxScanTime {
			break
		}
	}
	return list, err
}

// Death is where a message died, and how it had been published. Queue is empty if it never did.
type Death struct {
	Queue, Exchange, RoutingKey string
	// Addressed says that Exchange and RoutingKey are known.
	Addressed bool
}

// LastDeath reads the x-death header, whoever wrote it: dead letters that were brought
// over from another broker have a history too.
func LastDeath(m *message.Message) (d Death) {
	var p amqp.Properties
	_ = p.Index(m.Properties) // They were checked when the message was published.
	history, _ := p.Headers().Get("x-death")
	for entry := range history.Items() {
		fields, _ := entry.Table()
		name, _ := fields.Get("queue")
		exchange, _ := fields.Get("exchange")
		keys, _ := fields.Get("routing-keys")
		d.Queue, _ = shortText(name)
		d.Exchange, d.Addressed = shortText(exchange)
		hasKey := false
		for key := range keys.Items() {
			d.RoutingKey, hasKey = shortText(key)
			break
		}
		d.Addressed = d.Addressed && hasKey
		break
	}
	return d
}

func shortText(v amqp.Value) (string, bool) {
	if text, ok := v.Text(); ok && len(text) <= amqp.MaxShortString {
		return text, true
	}
	return "", false
}

// Beyond returns what is left of ascending spans from an id on. It reuses their memory.
func Beyond(spans []wire.Span, from wire.MessageID) []wire.Span {
	for len(spans) > 0 && spans[0].To <= from {
		spans = spans[1:]
	}
	if len(spans) > 0 {
		spans[0].From = max(spans[0].From, from)
	}
	return spans
}
