// Package browse reads a queue's messages from one replica, for an operator.
//
// Invariant: it changes nothing, and the work of one call is bounded however long the
// queue is. It holds the shard up for a stride at a time, and keeps no state.
package browse

import (
	"bytes"
	"time"

	"github.com/warrenmq/warren/amqp/amqp10"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// A stride is what is read while the shard stands still.
	strideMessages = 1000
	strideBytes    = 1 << 20

	// A page ends after this much reading, whether or not it has found anything.
	maxScanned      = 100_000
	maxScannedBytes = 64 << 20
	maxScanTime     = 2 * time.Second
	// maxPageBytes ends a page once its messages add up to it.
	maxPageBytes = 8 << 20
)

// Query picks a page of one queue's messages.
type Query struct {
	Queue wire.ID
	Name  string
	Kind  wire.Kind
	admin.BrowseQuery
}

// Page answers a Query. If More is set, a query from Next goes on.
type Page struct {
	Items   []Item
	Next    wire.MessageID
	More    bool
	Scanned int
	Ready   int64
}

// Item is a message as a consumer would get it. Size is that of its whole body.
type Item struct {
	ID                                     wire.MessageID
	State                                  wire.State
	Reason                                 message.Reason // Why a queue's message is parked.
	Arrived, Due                           int64
	Redelivered                            bool
	Size                                   int
	Exchange, RoutingKey, Properties, Body []byte
}

type pager struct {
	Query
	Page
	scannedBytes, pageBytes int
	decoder                 amqp10.Decoder
}

// Read returns a page.
func Read(r *replica.Replica, q Query) (Page, error) {
	p := &pager{Query: q, Page: Page{Next: q.From, More: true}}
	for began := time.Now(); p.More && !p.full() && time.Since(began) < maxScanTime; {
		stride := queue.BrowseQuery{States: q.States, Group: q.Group, From: p.Next, Limit: strideMessages}
		if len(q.Contains) == 0 {
			stride.Limit = min(stride.Limit, q.Limit-len(p.Items))
		}
		strideEnd := p.scannedBytes + strideBytes
		err := r.View(func(m *queue.Machine) (err error) {
			info, _ := m.Info(q.Queue)
			p.Ready = info.Ready
			p.Next, p.More, err = m.Browse(q.Queue, stride, func(b *queue.Browsed) bool {
				p.consider(b)
				return !p.full() && p.scannedBytes < strideEnd
			})
			return err
		})
		if err != nil {
			return Page{}, err
		}
	}
	return p.Page, nil
}

func (p *pager) full() bool {
	return len(p.Items) >= p.Limit || p.pageBytes >= maxPageBytes || p.Scanned >= maxScanned || p.scannedBytes >= maxScannedBytes
}

func (p *pager) consider(b *queue.Browsed) {
	m := &amqp10.Message{Exchange: b.Message.Exchange, Key: b.Message.RoutingKey, Properties: b.Message.Properties, Body: b.Message.Body}
	p.Scanned++
	p.scannedBytes += len(m.Properties) + len(m.Body)
	if b.Message.Format == message.StreamEntries {
		m = p.decoder.Decode(m.Body, p.Name)
	}
	if !bytes.Contains(m.Body, p.Contains) && !bytes.Contains(m.Key, p.Contains) && !bytes.Contains(m.Properties, p.Contains) {
		return
	}
	item := Item{
		ID: b.ID, State: b.State, Reason: b.Reason, Arrived: b.Arrived, Due: b.Due, Redelivered: b.Acquired > 0, Size: len(m.Body),
		Exchange: bytes.Clone(m.Exchange), RoutingKey: bytes.Clone(m.Key), Properties: p.properties(b, m.Properties),
		Body: bytes.Clone(m.Body[:min(len(m.Body), p.Truncate)]),
	}
	p.Items = append(p.Items, item)
	p.pageBytes += len(item.Properties) + len(item.Body)
}

// properties returns a copy with the headers that a delivery would add.
func (p *pager) properties(b *queue.Browsed, raw []byte) []byte {
	delivery := wire.Event{ID: b.ID, Acquired: b.Acquired, Failed: b.Failed, Counted: p.Kind == wire.Quorum, Message: message.Message{Properties: raw}}
	return bytes.Clone(core.DeliveredProperties(&delivery, p.Kind == wire.Stream, new([]byte)))
}
