//go:build unix

package main

import (
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"math/rand/v2"
	"strconv"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/chaos/ledger"
)

const confirmWindow = 256

// body is all of a message's bytes, which follow from its workload and number.
// One in 500 is larger than a frame.
func (w *workload) body(id int) []byte {
	random := rand.NewPCG(uint64(id), uint64(crc32.ChecksumIEEE([]byte(w.name))))
	size := int(random.Uint64() % 1000)
	if random.Uint64()%500 == 0 {
		size *= 300
	}
	size += w.leastBytes
	body := binary.BigEndian.AppendUint64(make([]byte, 0, size+16), uint64(id))
	for len(body) < 8+size {
		body = binary.BigEndian.AppendUint64(body, random.Uint64())
	}
	return body
}

// identify returns the number of a message whose every byte is as it was sent.
func (w *workload) identify(d *amqp.Delivery) int {
	id := w.identifyBody(d.Body)
	if !w.native && (d.Type != w.name || d.MessageId != strconv.Itoa(id)) {
		return ledger.Unreadable
	}
	return id
}

func (w *workload) identifyBody(body []byte) int {
	if len(body) >= 8 {
		if id := int(binary.BigEndian.Uint64(body)); bytes.Equal(body, w.body(id)) {
			return id
		}
	}
	return ledger.Unreadable
}

// outgoing is a message that has not been confirmed.
type outgoing struct {
	id   int
	key  string
	sent time.Time
	amqp.Publishing
}

// publisher sends a workload's messages, and keeps its place across connections.
type publisher struct {
	*workload
	perBurst int
	lastDue  time.Time
	// inFlight is in the order of the channel's confirms. doubtful is to be resent.
	inFlight, doubtful []outgoing
	// A native publisher keeps one channel of the ledger, and the entries that are not confirmed.
	channel int
	entries []nativeEntry
}

func (p *publisher) publish(v *visit) error {
	defer func() {
		p.giveUp(p.inFlight...)
		p.inFlight = nil
	}()
	if err := v.Confirm(false); err != nil {
		return err
	}
	confirms := v.NotifyPublish(make(chan amqp.Confirmation, confirmWindow))
	channel := p.ledger.OpenChannel()
	bursts := v.node.round.newPacer()
	for due := 0; ; {
		key := p.key
		select {
		case <-v.ctx.Done():
			return nil
		case <-bursts.stirred:
			bursts.hurry()
		case <-bursts.C:
			if bursts.rewind(); p.keys == nil && p.spacing == 0 {
				due = p.perBurst
			} else if p.keys == nil && time.Since(p.lastDue) >= p.spacing {
				due, p.lastDue = 1, time.Now()
			}
		case key = <-p.keys:
			due = min(1, confirmWindow-len(p.inFlight))
		case confirm, open := <-confirms:
			if !open {
				return errClosed
			}
			p.settle(v, confirm.Ack)
		}
		for ; due > 0 && len(p.inFlight) < confirmWindow; due-- {
			m := p.next(channel, key)
			m.sent = time.Now()
			p.inFlight = append(p.inFlight, m)
			if err := v.Publish(p.exchange, m.key, false, false, m.Publishing); err != nil {
				return err
			}
		}
	}
}

func (p *publisher) next(channel int, key string) (m outgoing) {
	if len(p.doubtful) > 0 {
		m, p.doubtful = p.doubtful[0], p.doubtful[1:]
		return m
	}
	lane, hold := rand.N(max(p.lanes, 1)), time.Duration(0)
	if p.maxHold > 0 {
		hold = rand.N(p.maxHold).Truncate(time.Millisecond)
	}
	id := p.ledger.Send(channel, lane, hold)
	for range p.furtherCopies {
		p.ledger.Send(channel, lane, hold)
	}
	m = outgoing{id: id, key: key, Publishing: amqp.Publishing{
		MessageId: strconv.Itoa(id), Type: p.name, DeliveryMode: amqp.Persistent, Body: p.body(id),
	}}
	if p.dress != nil {
		p.dress(&m.Publishing, lane, hold)
	}
	return m
}

func (p *publisher) settle(v *visit, acked bool) {
	m := p.inFlight[0]
	p.inFlight = p.inFlight[1:]
	if !acked {
		v.disturb(errNacked)
		p.giveUp(m)
		return
	}
	p.confirm(v, m)
}

func (p *publisher) confirm(v *visit, m outgoing) {
	for i := range 1 + p.furtherCopies {
		p.ledger.Confirm(m.id + i)
	}
	if since := v.node.cutOff.Load(); since != nil && m.sent.After(*since) && !p.classic {
		v.node.round.complain("%s confirmed a message of %s without a majority", v.node, p.name)
	}
}

func (p *publisher) giveUp(messages ...outgoing) {
	if p.resend {
		p.doubtful = append(p.doubtful, messages...)
	}
}
