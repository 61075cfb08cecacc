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
	"github.com/warrenmq/warren/cmd/warren/internal/amqpurl"
)

const (
	onlyChannel     = 1
	largestFrame    = 128 << 10
	idleReadBytes   = 1 << 10
	busyReadBytes   = 256 << 10
	writeBatchBytes = 128 << 10
)

var errClosed = errors.New("the connection was closed")

// lean is a client that costs little beside the broker: it makes one system call
// for a batch of messages, and neither allocates nor copies for each.
type lean struct {
	socket   net.Conn
	patience time.Duration
	frameMax int

	// reading is held by the one goroutine that may use the fields below it.
	reading sync.Mutex
	buffer  []byte
	unread  []byte
	ended   error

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
	c := &lean{socket: socket, patience: patience, frameMax: largestFrame, buffer: make([]byte, idleReadBytes)}
	if err := c.open(t); err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("connecting to %s: %w", t.Address, err)
	}
	return c, nil
}

func (c *lean) open(t amqpurl.Target) error {
	if _, err := c.exchange([]byte(amqp.ProtocolHeader)); err != nil {
		return err
	}
	login := &amqp.ConnectionStartOK{
		Mechanism: "PLAIN", Response: "\x00" + t.Username + "\x00" + t.Password, Locale: "en_US",
		Properties: amqp.Table{
			{Name: "connection_name", Value: amqp.String(connectionName)},
			{Name: "capabilities", Value: amqp.Nested(amqp.Table{
				{Name: "authentication_failure_close", Value: amqp.Bool(true)}, {Name: "consumer_cancel_notify", Value: amqp.Bool(true)},
			})},
		},
	}
	if t.External {
		login.Mechanism, login.Response = "EXTERNAL", ""
	}
	answer, err := c.exchange(amqp.AppendMethod(nil, 0, login))
	tune, ok := answer.(*amqp.ConnectionTune)
	if !ok {
		return cmp.Or(err, errors.New("the broker did not answer the login with connection.tune"))
	}
	if tune.FrameMax > 0 {
		c.frameMax = int(min(max(tune.FrameMax, 4096), largestFrame))
	}
	request := amqp.AppendMethod(nil, 0, &amqp.ConnectionTuneOK{ChannelMax: onlyChannel, FrameMax: uint32(c.frameMax)})
	if _, err := c.exchange(amqp.AppendMethod(request, 0, &amqp.ConnectionOpen{VHost: t.Vhost})); err != nil {
		return err
	}
	return c.call(&amqp.ChannelOpen{})
}

func (c *lean) call(m amqp.Method) error {
	_, err := c.exchange(amqp.AppendMethod(nil, onlyChannel, m))
	return err
}

// exchange writes a request and returns the next method that comes.
func (c *lean) exchange(request []byte) (amqp.Method, error) {
	if err := c.socket.SetDeadline(time.Now().Add(c.patience)); err != nil {
		return nil, err
	}
	if _, err := c.socket.Write(request); err != nil {
		return nil, err
	}
	for {
		f, err := c.next(nil)
		if err != nil {
			return nil, err
		}
		if f.Type == amqp.FrameMethod {
			m, err := c.decode(f)
			return m, cmp.Or(err, c.socket.SetDeadline(time.Time{}))
		}
	}
}

// decode turns the methods that end the work into errors.
func (c *lean) decode(f amqp.Frame) (amqp.Method, error) {
	m, err := amqp.DecodeMethod(f.Payload)
	switch m := m.(type) {
	case *amqp.ConnectionClose:
		_, _ = c.socket.Write(amqp.AppendMethod(nil, 0, &amqp.ConnectionCloseOK{})) // The reason matters more.
		c.ended = errors.New(m.Text)
		return nil, c.ended
	case *amqp.ConnectionCloseOK:
		c.ended = errClosed
		return nil, c.ended
	case *amqp.ChannelClose:
		return nil, errors.New(m.Text)
	case *amqp.BasicCancel:
		return nil, errors.New("the broker cancelled a consumer")
	}
	return m, err
}

// next returns a frame, which lasts until the next call. It calls dry before it waits for input.
func (c *lean) next(dry func() error) (amqp.Frame, error) {
	for c.ended == nil {
		f, size, err := amqp.CutFrame(c.unread, largestFrame)
		if err == nil && size <= len(c.unread) {
			c.unread = c.unread[size:]
			return f, nil
		}
		if err == nil && dry != nil {
			err = dry()
		}
		if err == nil {
			err = c.fill(size)
		}
		c.ended = err
	}
	return amqp.Frame{}, c.ended
}

func (c *lean) fill(atLeast int) error {
	if atLeast > len(c.buffer) {
		c.buffer = make([]byte, atLeast)
	}
	kept := copy(c.buffer, c.unread)
	n, err := c.socket.Read(c.buffer[kept:])
	if c.unread = c.buffer[:kept+n]; n == 0 && err != nil {
		return fmt.Errorf("reading from the broker: %w", err)
	}
	return nil
}

func (c *lean) prepare(m message) {
	properties := new(amqp.Properties).AppendEdited(nil, amqp.Edit{
		Set: []amqp.Setting{{Property: amqp.DeliveryMode, Number: int64(m.deliveryMode)}}, SetHeaders: m.headers,
	})
	method := amqp.AppendMethod(nil, onlyChannel, &amqp.BasicPublish{Exchange: []byte(m.exchange), RoutingKey: []byte(m.key)})
	// The body starts after the header frame and all of its own frame's overhead but the end mark.
	c.stampOffset = len(method) + len(amqp.AppendContent(nil, onlyChannel, properties, nil, c.frameMax)) + amqp.FrameOverhead - 1
	one := amqp.AppendContent(method, onlyChannel, properties, m.body, c.frameMax)
	c.stride, c.outgoing = len(one), bytes.Repeat(one, max(1, writeBatchBytes/len(one)))
}

func (c *lean) publish(s stamp, most int) (int, error) {
	count := min(most, len(c.outgoing)/c.stride)
	for i := range count {
		s.put(c.outgoing[i*c.stride+c.stampOffset:])
		s.number++
	}
	_, err := c.socket.Write(c.outgoing[:count*c.stride])
	return count, err
}

// listen passes frames to handle until it or the connection fails.
func (c *lean) listen(dry func() error, handle func(amqp.Frame) error) error {
	c.reading.Lock()
	defer c.reading.Unlock()
	for {
		f, err := c.next(dry)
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
	return c.listen(nil, func(f amqp.Frame) error {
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
		m, err := c.decode(f)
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
	c.reading.Lock()
	c.buffer = make([]byte, busyReadBytes)
	c.reading.Unlock()
	dry := func() (err error) {
		if len(acks) > 0 {
			_, err = c.socket.Write(acks)
		}
		if len(stamps) > 0 {
			batch(stamps)
		}
		stamps, acks = stamps[:0], acks[:0]
		return err
	}
	return c.listen(dry, func(f amqp.Frame) (err error) {
		switch {
		case f.Type == amqp.FrameMethod && amqp.PeekMethod(f.Payload) != amqp.BasicDeliverID:
			_, err = c.decode(f)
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
					acks = amqp.AppendConfirm(acks, onlyChannel, tag, false, true)
				}
			}
		}
		return err
	})
}

func (c *lean) close() {
	// The deadline also frees a publisher that the broker has stopped reading.
	_ = c.socket.SetDeadline(time.Now().Add(closeTimeout))
	if _, err := c.socket.Write(amqp.AppendMethod(nil, 0, &amqp.ConnectionClose{Code: 200})); err == nil {
		_ = c.awaitConfirms(func(uint64, bool, bool) {}) // Only the close-ok is of interest now.
	}
	_ = c.socket.Close()
}
