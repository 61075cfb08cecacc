// Package shell publishes and consumes messages from the command line, on any AMQP 0-9-1 broker.
//
// Neither command loses a message: publish succeeds only once all are confirmed,
// and consume acknowledges one only after it has been written out.
package shell

import (
	"cmp"
	"context"
	"errors"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/cmd/warren/internal/amqpurl"
)

var errInterrupted = errors.New("interrupted")

// channel is an AMQP channel on a connection of its own.
type channel struct {
	*amqp.Channel
	conn   *amqp.Connection
	closed chan *amqp.Error
}

func open(url amqpurl.Flag, name string) (*channel, error) {
	conn, err := url.Dial(name)
	if err != nil {
		return nil, err
	}
	ch, err := conn.Channel()
	if err != nil {
		_ = conn.Close()
		return nil, err
	}
	return &channel{Channel: ch, conn: conn, closed: ch.NotifyClose(make(chan *amqp.Error, 1))}, nil
}

// finish closes the connection. If the broker closed it first, its reason explains err best.
func (c *channel) finish(ctx context.Context, err error) error {
	if ctx.Err() != nil && err != nil {
		return err // A blocked connection would never answer the close.
	}
	closeErr := c.conn.Close()
	if reason := <-c.closed; reason != nil && (reason.Server || errors.Is(err, amqp.ErrClosed)) {
		return errors.New(reason.Reason)
	}
	return cmp.Or(err, closeErr)
}
