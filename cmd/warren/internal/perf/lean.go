package perf

import (
	"bytes"
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpurl"
)

const writeBatchBytes = 128 << 10

// lean is a client that costs little beside the broker: it makes one system call
// for a batch of messages, and neither allocates nor copies for each.
type lean struct {
	*amqpclient.Conn
	// reading is held by the one goroutine that reads from the connection.
	reading sync.Mutex

	// outgoing is copies of one message's frames, whose stamps are rewritten in place.
	outgoing            []byte
	stride, stampOffset int
}

func dialLean(t amqpurl.Target, patience time.Duration) (client, error) {
	socket, err := net.DialTimeout("tcp", t.Address, patience)
	if err != nil {
		return nil, err
	}
	if t.TLS != nil {
		socket = tls.Client(socket, t.TLS)
	}
	conn, err := amqpclient.Open(socket, amqpclient.Options{
		Name: connectionName, Peer: "the broker", User: t.Username, Password: t.Password, VHost: t.Vhost, External: t.External,
		Patience: patience,
	})
	if err != nil {
		return nil, fmt.Errorf("connecting to %s: %w", t.Address, err)
	}
	return &lean{Conn: conn}, nil
}

func (c *lean) call(m amqp.Method) error {
	_, err := amqpclient.Call[amqp.Method](c.Conn, m)
	// Publishing and consuming have no deadline: the run watches them for a stall.
	return cmp.Or(err, c.Socket.SetDeadline(time.Time{}))
}

func (c *lean) prepare(m message) {
	properties := new(amqp.Properties).AppendEdited(nil, amqp.Edit{
		Set: []amqp.Setting{{Property: amqp.DeliveryMode, Number: int64(m.deliveryMode)}}, SetHeaders: m.headers,
	})
	method := amqp.AppendMethod(nil, amqpclient.Channel, &amqp.BasicPublish{Exchange: []byte(m.exchange), RoutingKey: []byte(m.key)})
	// The body starts after the header frame and all of its own frame's overhead but the end mark.
	c.stampOffset = len(method) + len(amqp.AppendContent(nil, amqpclient.Channel, properties, nil, c.FrameMax)) + amqp.FrameOverhead - 1
	one := amqp.AppendContent(method, amqpclient.Channel, properties, m.body, c.FrameMax)
	c.stride, c.outgoing = len(one), bytes.Repeat(one, max(1, writeBatchBytes/len(one)))
}

func (c *lean) publish(s stamp, most int) (int, error) {
	count := min(most, len(c.outgoing)/c.stride)
	for i := range count {
		s.put(c.outgoing[i*c.stride+c.stampOffset:])
		s.number++
	}
	_, err := c.Socket.Write(c.outgoing[:count*c.stride])
	return count, err
}

// listen passes frames to handle until it or the connection fails.
func (c *lean) listen(beforeRead func() error, handle func(amqp.Frame) error) error {
	c.reading.Lock()
	defer c.reading.Unlock()
	for {
		f, err := c.Next(beforeRead)
		if err == nil {
			err = handle(f)
		}
		if err != nil {
			return err
		}
	}
}

func (c *lean) awaitConfirms(confirm func(tag uint64, multiple, acked bool)) error {
	var ack amqp.BasicAck
	return c.listen(func() error { return nil }, func(f amqp.Frame) error {
		if f.Type != amqp.FrameMethod {
			return nil
		}
		if amqp.PeekMethod(f.Payload) == amqp.BasicAckID {
			err := ack.Decode(f.Payload)
			if err == nil {
				confirm(ack.DeliveryTag, ack.Multiple, true)
			}
			return err
		}
		m, err := c.Decode(f.Payload)
		if nack, ok := m.(*amqp.BasicNack); ok {
			confirm(nack.DeliveryTag, nack.Multiple, false)
		}
		return err
	})
}

func (c *lean) awaitDeliveries(size int, ack bool, batch func([]stamp)) error {
	var (
		stamps []stamp
		acks   []byte
		// head gathers the stamp, and missing counts down the rest of the body.
		head    = make([]byte, 0, stampSize)
		missing int
		// A channel numbers its deliveries from 1, so the tags need no decoding.
		tag uint64
	)
	flush := func() (err error) {
		if len(acks) > 0 {
			_, err = c.Socket.Write(acks)
		}
		if len(stamps) > 0 {
			batch(stamps)
		}
		stamps, acks = stamps[:0], acks[:0]
		return err
	}
	return c.listen(flush, func(f amqp.Frame) (err error) {
		switch {
		case f.Type == amqp.FrameMethod && amqp.PeekMethod(f.Payload) != amqp.BasicDeliverID:
			if _, err = c.Decode(f.Payload); amqp.PeekMethod(f.Payload) == amqp.BasicCancelID {
				err = errCancelled
			}
		case f.Type == amqp.FrameHeader:
			var claimed uint64
			if claimed, _, err = amqp.ParseContentHeader(f.Payload); err == nil && claimed != uint64(size) {
				err = wrongSize(int(claimed), size)
			}
			head, missing = head[:0], size
		case f.Type == amqp.FrameBody && len(f.Payload) > missing:
			err = errors.New("the broker sent more of a body than it announced")
		case f.Type == amqp.FrameBody && len(f.Payload) > 0:
			head = append(head, f.Payload[:min(len(f.Payload), stampSize-len(head))]...)
			if missing -= len(f.Payload); missing == 0 {
				stamps = append(stamps, readStamp(head))
				if tag++; ack {
					acks = amqp.AppendConfirm(acks, amqpclient.Channel, tag, false, true)
				}
			}
		}
		return err
	})
}

func (c *lean) close() {
	// The deadline also frees a publisher that the broker has stopped reading.
	_ = c.Socket.SetDeadline(time.Now().Add(closeTimeout))
	if _, err := c.Socket.Write(amqp.AppendMethod(nil, 0, &amqp.ConnectionClose{Code: 200})); err == nil {
		_ = c.awaitConfirms(func(uint64, bool, bool) {}) // Only the close-ok is of interest now.
	}
	_ = c.Socket.Close()
}
