package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"io"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/clock"
)

const (
	// maxFrame is generous, because RabbitMQ never splits a large header frame.
	maxFrame   = 16 << 20
	maxMessage = 512 << 20
	channel    = 1

	consumerTag = "warren-migrate"

	// Heartbeats let the source find out that a run's machine has died, and take back its
	// messages and its lock. The run needs none of the source's: each wait has a deadline.
	heartbeat = time.Minute
)

// source is one AMQP connection to the broker that is being left. The usual client
// library decodes properties, and could not tell a priority of 0 from none.
type source struct {
	socket
	name   string // Unique, and shown in the source's list of connections.
	buffer []byte

	lockedAt time.Time // Zero without the lock.
	noLock   error     // Why the source refuses it.

	stopBeating context.CancelFunc
	beating     sync.WaitGroup
}

// refusal is the source's closing of the channel. The connection can go on.
type refusal struct {
	code amqp.ReplyCode
	text string
}

func (r *refusal) Error() string { return "the source answered: " + r.text }

func parseAMQP(address string) (*url.URL, error) {
	// The parser's own error would repeat the password.
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.Scheme != "amqp" && u.Scheme != "amqps" {
		return nil, errors.New("--from-amqp must look like amqp://USER:PASSWORD@HOST:5672")
	}
	return u, nil
}

func dial(ctx context.Context, u *url.URL, vhost string) (*source, error) {
	conn, err := openSocket(ctx, u, u.Scheme == "amqps", "5672", "5671")
	if err != nil {
		return nil, err
	}
	s := &source{name: "warren migrate " + rand.Text(), socket: newSocket(conn)}
	if err := s.handshake(u.User, vhost); err != nil {
		return nil, errors.Join(fmt.Errorf("logging in at %s: %w", u.Host, err), conn.Close())
	}
	ctx, s.stopBeating = context.WithCancel(context.WithoutCancel(ctx))
	s.beating.Go(func() {
		for clock.Sleep(ctx, heartbeat/4) {
			_ = s.write(amqp.Frame{Type: amqp.FrameHeartbeat}.Append(nil)) // The next read fails too.
		}
	})
	return s, nil
}

func (s *source) handshake(user *url.Userinfo, vhost string) error {
	if _, err := io.WriteString(s.conn, amqp.ProtocolHeader); err != nil {
		return err
	}
	if _, err := expect[*amqp.ConnectionStart](s); err != nil {
		return err
	}
	password, _ := user.Password()
	capabilities := amqp.Table{{Name: "authentication_failure_close", Value: amqp.Bool(true)}, {Name: "consumer_cancel_notify", Value: amqp.Bool(true)}}
	tune, err := call[*amqp.ConnectionTune](s, 0, &amqp.ConnectionStartOK{
		Mechanism: "PLAIN", Response: "\x00" + user.Username() + "\x00" + password, Locale: "en_US",
		Properties: amqp.Table{{Name: "connection_name", Value: amqp.String(s.name)}, {Name: "capabilities", Value: amqp.Nested(capabilities)}},
	})
	if err != nil {
		return err
	}
	if err := s.send(0, &amqp.ConnectionTuneOK{ChannelMax: channel, FrameMax: tune.FrameMax, Heartbeat: uint16(heartbeat.Seconds())}); err != nil {
		return err
	}
	_, err = call[*amqp.ConnectionOpenOK](s, 0, &amqp.ConnectionOpen{VHost: vhost})
	return err
}

func (s *source) close() {
	s.stopBeating()
	if s.unlock() == nil { // Both are only a courtesy.
		_, _ = call[*amqp.ConnectionCloseOK](s, 0, &amqp.ConnectionClose{Code: amqp.ReplySuccess})
	}
	_ = s.conn.Close()
	s.beating.Wait()
}

// withChannel runs work on a fresh channel. Closing it gives back what was not acked,
// and shows that the source has had the acks.
func (s *source) withChannel(work func() error) error {
	if _, err := call[*amqp.ChannelOpenOK](s, channel, &amqp.ChannelOpen{}); err != nil {
		return err
	}
	err := work()
	if _, closed := errors.AsType[*refusal](err); closed {
		return err
	}
	_, closing := call[*amqp.ChannelCloseOK](s, channel, &amqp.ChannelClose{Code: amqp.ReplySuccess})
	return cmp.Or(err, closing)
}

func (s *source) send(on uint16, m amqp.Method) error { return s.write(amqp.AppendMethod(nil, on, m)) }

func call[Reply amqp.Method](s *source, on uint16, m amqp.Method) (none Reply, err error) {
	if err := s.send(on, m); err != nil {
		return none, err
	}
	return expect[Reply](s)
}

// expect passes over everything up to a method. Deliveries among it stay unacked.
func expect[Reply amqp.Method](s *source) (none Reply, err error) {
	for {
		m, err := s.method()
		if reply, ok := m.(Reply); ok || err != nil {
			return reply, err
		}
	}
}

// frame returns the next frame of a type, which is valid until the next call.
func (s *source) frame(of amqp.FrameType) ([]byte, error) {
	deadline := time.Now().Add(patience)
	for s.buffer = s.buffer[:0]; ; {
		f, size, err := amqp.CutFrame(s.buffer, maxFrame)
		have := len(s.buffer)
		switch {
		case err != nil:
			return nil, fmt.Errorf("the source does not speak AMQP 0-9-1: %w", err)
		case size <= have && f.Type == of:
			return f.Payload, nil
		case size <= have && time.Now().After(deadline):
			return nil, errSilent // Heartbeats are no answer.
		case size <= have && (of == amqp.FrameMethod || f.Type == amqp.FrameHeartbeat):
			s.buffer = s.buffer[:0]
			continue
		case size <= have:
			return nil, errors.New("the source broke off a message")
		}
		if s.in.Buffered() < size-have {
			err = s.conn.SetReadDeadline(time.Now().Add(patience))
		}
		s.buffer = slices.Grow(s.buffer, size-have)[:size]
		if _, reading := io.ReadFull(s.in, s.buffer[have:]); cmp.Or(reading, err) != nil {
			return nil, fmt.Errorf("reading from the source: %w", cmp.Or(reading, err))
		}
	}
}

// method returns the next method, or as an error the source's closing of the channel or the connection.
func (s *source) method() (amqp.Method, error) {
	payload, err := s.frame(amqp.FrameMethod)
	if err != nil {
		return nil, err
	}
	m, err := amqp.DecodeMethod(payload)
	switch m := m.(type) {
	case *amqp.ChannelClose:
		return nil, cmp.Or[error](s.send(channel, &amqp.ChannelCloseOK{}), &refusal{m.Code, m.Text})
	case *amqp.ConnectionClose:
		_ = s.send(0, &amqp.ConnectionCloseOK{}) // Its reason matters more.
		return nil, errors.New("the source closed the connection: " + m.Text)
	}
	return m, err
}

// silent reports whether nothing but heartbeats arrives for a while.
func (s *source) silent(wait time.Duration) bool {
	for deadline := time.Now().Add(wait); !s.idle(time.Until(deadline)); {
		if first, err := s.in.Peek(1); err != nil || amqp.FrameType(first[0]) != amqp.FrameHeartbeat {
			return false
		} else if _, err := s.frame(amqp.FrameHeartbeat); err != nil {
			return false // The next read fails too.
		}
	}
	return true
}

// next returns the next method, and its message if it has one. It returns nothing if the
// source is silent for wait.
func (s *source) next(wait time.Duration) (amqp.Method, *delivery, error) {
	if s.silent(wait) {
		return nil, nil, nil
	}
	var d *delivery
	m, err := s.method()
	switch m := m.(type) {
	case *amqp.BasicDeliver:
		d, err = s.content(&delivery{tag: m.DeliveryTag, redelivered: m.Redelivered, exchange: m.Exchange, key: m.RoutingKey})
	case *amqp.BasicGetOK:
		d, err = s.content(&delivery{tag: m.DeliveryTag, redelivered: m.Redelivered, exchange: m.Exchange, key: m.RoutingKey})
	case *amqp.BasicCancel:
		err = errors.New("the source cancelled the consumer, as it does when a queue is deleted")
	}
	if err != nil {
		return nil, nil, err
	}
	return m, d, nil
}

func (s *source) content(d *delivery) (*delivery, error) {
	payload, err := s.frame(amqp.FrameHeader)
	if err != nil {
		return nil, err
	}
	size, properties, err := amqp.ParseContentHeader(payload)
	if err == nil {
		err = d.properties.Parse(slices.Clone(properties))
	}
	if err == nil && size > maxMessage {
		err = fmt.Errorf("a message has %d bytes, and %d is the most", size, maxMessage)
	}
	for err == nil && uint64(len(d.body)) < size {
		payload, err = s.frame(amqp.FrameBody)
		d.body = append(d.body, payload...)
	}
	return d, err
}

// inspect returns how many messages of a queue are ready, and how many consumers it has.
func (s *source) inspect(queue string) (ready, consumers int64, err error) {
	reply, err := call[*amqp.QueueDeclareOK](s, channel, &amqp.QueueDeclare{Queue: queue, Passive: true})
	if err != nil {
		return 0, 0, err
	}
	return int64(reply.Messages), int64(reply.Consumers), nil
}

func (s *source) consume(queue string, prefetch uint16, arguments amqp.Table) error {
	if _, err := call[*amqp.BasicQosOK](s, channel, &amqp.BasicQos{PrefetchCount: prefetch}); err != nil {
		return err
	}
	_, err := call[*amqp.BasicConsumeOK](s, channel, &amqp.BasicConsume{Queue: queue, ConsumerTag: consumerTag, Arguments: arguments})
	return err
}
