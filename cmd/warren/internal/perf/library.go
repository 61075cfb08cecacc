package perf

import (
	"errors"
	"fmt"
	"net"
	"time"

	"github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/cmd/warren/internal/amqpurl"
)

// library is a client on amqp091-go, used as applications use it.
type library struct {
	conn       *amqp091.Connection
	channel    *amqp091.Channel
	closed     chan *amqp091.Error
	patience   time.Duration
	confirms   chan amqp091.Confirmation
	deliveries <-chan amqp091.Delivery
	// streamsConfirms is set if awaitConfirms will run. The library blocks on confirms that nobody takes.
	streamsConfirms bool

	message    message
	publishing amqp091.Publishing
}

func dialLibrary(url amqpurl.Flag, patience time.Duration) (*library, error) {
	conn, err := url.Dial(connectionName)
	if err != nil {
		return nil, err
	}
	return &library{conn: conn, patience: patience}, nil
}

func (c *library) call(m amqp.Method) (err error) {
	defer time.AfterFunc(c.patience, c.close).Stop()
	switch m := m.(type) {
	case *amqp.ChannelOpen:
		if c.channel, err = c.conn.Channel(); err == nil {
			c.closed = c.channel.NotifyClose(make(chan *amqp091.Error, 1))
		}
	case *amqp.QueueDeclare:
		_, err = c.channel.QueueDeclare(m.Queue, m.Durable, false, false, false, m.Arguments.Map())
	case *amqp.QueueBind:
		err = c.channel.QueueBind(m.Queue, m.RoutingKey, m.Exchange, false, m.Arguments.Map())
	case *amqp.QueueDelete:
		_, err = c.channel.QueueDelete(m.Queue, false, false, false)
	case *amqp.ExchangeDeclare:
		err = c.channel.ExchangeDeclare(m.Exchange, m.Type, m.Durable, false, false, false, nil)
	case *amqp.ExchangeDelete:
		err = c.channel.ExchangeDelete(m.Exchange, false, false)
	case *amqp.ConfirmSelect:
		if c.streamsConfirms {
			c.confirms = c.channel.NotifyPublish(make(chan amqp091.Confirmation, 1024))
		}
		err = c.channel.Confirm(false)
	case *amqp.TxSelect:
		err = c.channel.Tx()
	case *amqp.BasicQos:
		err = c.channel.Qos(int(m.PrefetchCount), 0, false)
	case *amqp.BasicConsume:
		c.deliveries, err = c.channel.Consume(m.Queue, "", m.NoAck, false, false, false, m.Arguments.Map())
	default:
		err = fmt.Errorf("%s is not part of a measurement", m.ID())
	}
	return err
}

func (c *library) prepare(m message) {
	c.message, c.publishing = m, amqp091.Publishing{DeliveryMode: m.deliveryMode, Body: m.body}
	if m.headers != nil {
		c.publishing.Headers = m.headers.Map()
	}
}

func (c *library) publish(s stamp, _ int) (int, error) {
	s.put(c.publishing.Body)
	return 1, c.channel.Publish(c.message.exchange, c.message.key, false, false, c.publishing)
}

func (c *library) awaitConfirms(confirm func(tag uint64, multiple, acked bool)) error {
	if c.confirms != nil {
		for answer := range c.confirms {
			confirm(answer.DeliveryTag, false, answer.Ack)
		}
	}
	return c.reason()
}

func (c *library) awaitDeliveries(size int, ack bool, batch func([]stamp)) error {
	one := make([]stamp, 1)
	for d := range c.deliveries {
		if len(d.Body) != size {
			return wrongSize(len(d.Body), size)
		}
		if ack && d.Ack(false) != nil {
			return c.reason()
		}
		one[0] = readStamp(d.Body)
		batch(one)
	}
	return c.consumerEnd()
}

// consumerEnd says why the deliveries have ended.
func (c *library) consumerEnd() error {
	if !c.channel.IsClosed() {
		return errCancelled
	}
	return c.reason()
}

// reason waits for the channel's end.
func (c *library) reason() error {
	if reason := <-c.closed; reason != nil {
		return errors.New(reason.Reason)
	}
	return net.ErrClosed
}

func (c *library) close() {
	_ = c.conn.CloseDeadline(time.Now().Add(closeTimeout)) // It may be closed already.
}
