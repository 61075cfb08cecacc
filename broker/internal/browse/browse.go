// Package browse reads a queue's messages from one replica, for an operator.
//
// Invariant: it changes nothing, and the work of one call is bounded however long the
// queue is. It holds the shard up for a stride at a time, and keeps no state.
package browse

import (
	"bytes"
	"context"
	"errors"
	"time"

	"github.com/warrenmq/warren/amqp/amqp10"
	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/streams"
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

// Browser reads pages for one node.
type Browser struct {
	// Streams expands sub-entry batches, while the shard goes on.
	Streams *streams.Service
}

type pager struct {
	Query
	Page
	began                   time.Time
	scannedBytes, pageBytes int
	decoder                 amqp10.Decoder
	batches                 *streams.BatchReader
}

// Read returns a page.
func (b Browser) Read(r *replica.Replica, q Query) (Page, error) {
	p := &pager{Query: q, Page: Page{Next: q.From, More: true}, began: time.Now(), batches: b.Streams.OpenBatches(r.ID(), q.Queue)}
	for p.More && !p.full() && time.Since(p.began) < maxScanTime {
		postponed, err := p.stride(r)
		if err == nil {
			err = p.resolve(postponed)
		}
		if err != nil {
			return Page{}, err
		}
	}
	return p.Page, nil
}

// stride reads while the shard stands still. From the first message that lies within a
// sub-entry batch on, it only returns copies.
func (p *pager) stride(r *replica.Replica) (postponed []queue.Browsed, err error) {
	stride := queue.BrowseQuery{States: p.States, Group: p.Group, From: p.Next, Limit: strideMessages}
	if len(p.Contains) == 0 {
		stride.Limit = min(stride.Limit, p.Limit-len(p.Items))
	}
	page, scannedBytes, pageBytes := p.Page, p.scannedBytes, p.pageBytes
	err = r.ViewMessages(func(m *queue.Machine) (err error) {
		p.Page, p.scannedBytes, p.pageBytes, postponed = page, scannedBytes, pageBytes, nil // After damage it starts again.
		read := 0
		info, _ := m.Info(p.Queue)
		p.Ready = info.Ready
		p.Next, p.More, err = m.Browse(p.Queue, stride, func(b *queue.Browsed) bool {
			if read += len(b.Message.Properties) + len(b.Message.Body); b.Message.Format == message.BatchReference || len(postponed) > 0 {
				postponed = append(postponed, *b)
				postponed[len(postponed)-1].Message = b.Message.Clone()
			} else {
				p.consider(b)
			}
			return !p.full() && read < strideBytes
		})
		return err
	})
	return postponed, err
}

// resolve considers what a stride has postponed, until the page ends.
func (p *pager) resolve(postponed []queue.Browsed) error {
	for i := range postponed {
		b := &postponed[i]
		if i > 0 && (p.full() || time.Since(p.began) >= maxScanTime) {
			p.Next, p.More = b.ID, true
			return nil
		}
		if b.Message.Format == message.BatchReference {
			body, err := p.batches.Resolve(context.Background(), b.Message.Batch(), uint64(b.ID), uint64(postponed[len(postponed)-1].ID))
			if errors.Is(err, streams.ErrRemoved) {
				continue
			} else if err != nil {
				return err
			}
			b.Message = message.Message{Format: message.StreamEntries, Body: body}
		}
		p.consider(b)
		b.Message = message.Message{}
		p.decoder.Release()
	}
	return nil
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
