package migrate

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpclient"
	"github.com/warrenmq/warren/internal/clock"
)

const (
	maxMessage = 512 << 20

	consumerTag = "warren-migrate"

	// Heartbeats let the source find out that a run's machine has died, and take back its
	// messages and its lock. The run needs none of the source's: each wait has a deadline.
	heartbeat = time.Minute
)

// source is one AMQP connection to the broker that is being left.
type source struct {
	*amqpclient.Conn
	name string // Unique, and shown in the source's list of connections.

	lockedAt time.Time // Zero without the lock.
	noLock   error     // Why the source refuses it.

	stopBeating context.CancelFunc
	beating     sync.WaitGroup
}

func dial(ctx context.Context, u *url.URL, vhost string) (*source, error) {
	conn, err := openSocket(ctx, u, u.Scheme == "amqps", "5672", "5671")
	if err != nil {
		return nil, err
	}
	s := &source{name: "warren migrate " + rand.Text()}
	password, _ := u.User.Password()
	s.Conn, err = amqpclient.Open(conn, amqpclient.Options{
		Name: s.name, Peer: "the source", User: u.User.Username(), Password: password, VHost: vhost,
		Heartbeat: heartbeat, Patience: patience,
	})
	if err != nil {
		return nil, fmt.Errorf("logging in at %s: %w", u.Host, err)
	}
	ctx, s.stopBeating = context.WithCancel(context.WithoutCancel(ctx))
	s.beating.Go(func() {
		for clock.Sleep(ctx, heartbeat/4) {
			_ = s.Write(amqp.Frame{Type: amqp.FrameHeartbeat}.Append(nil)) // The next read fails too.
		}
	})
	return s, nil
}

func (s *source) close() {
	s.stopBeating()
	if s.unlock() == nil { // Both are only a courtesy.
		_, _ = amqpclient.Call[*amqp.ConnectionCloseOK](s.Conn, &amqp.ConnectionClose{Code: amqp.ReplySuccess})
	}
	_ = s.Socket.Close()
	s.beating.Wait()
}

// withChannel runs work on a fresh channel. Closing it gives back what was not acked,
// and shows that the source has had the acks.
func (s *source) withChannel(work func() error) error {
	if _, err := amqpclient.Call[*amqp.ChannelOpenOK](s.Conn, &amqp.ChannelOpen{}); err != nil {
		return err
	}
	err := work()
	if _, closed := errors.AsType[*amqpclient.Refusal](err); closed {
		return err
	}
	_, closing := amqpclient.Call[*amqp.ChannelCloseOK](s.Conn, &amqp.ChannelClose{Code: amqp.ReplySuccess})
	return cmp.Or(err, closing)
}

// next returns the next method, and its message if it has one. It returns nothing if the
// source is silent for wait.
func (s *source) next(wait time.Duration) (amqp.Method, *delivery, error) {
	if s.Silent(wait) {
		return nil, nil, nil
	}
	var d *delivery
	m, err := s.AwaitMethod()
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
	payload, err := s.Await(amqp.FrameHeader)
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
		payload, err = s.Await(amqp.FrameBody)
		d.body = append(d.body, payload...)
	}
	return d, err
}

// inspect returns how many messages of a queue are ready, and how many consumers it has.
func (s *source) inspect(queue string) (ready, consumers int64, err error) {
	reply, err := amqpclient.Call[*amqp.QueueDeclareOK](s.Conn, &amqp.QueueDeclare{Queue: queue, Passive: true})
	if err != nil {
		return 0, 0, err
	}
	return int64(reply.Messages), int64(reply.Consumers), nil
}

func (s *source) consume(queue string, prefetch uint16, arguments amqp.Table) error {
	if _, err := amqpclient.Call[*amqp.BasicQosOK](s.Conn, &amqp.BasicQos{PrefetchCount: prefetch}); err != nil {
		return err
	}
	_, err := amqpclient.Call[*amqp.BasicConsumeOK](s.Conn, &amqp.BasicConsume{Queue: queue, ConsumerTag: consumerTag, Arguments: arguments})
	return err
}
