package migrate

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"math"
	"strconv"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/admin"
	"github.com/warrenmq/warren/queue"
)

const (
	consumerTag = "warren-migrate"
	// The source sends the next batch while Warren stores one.
	batchMessages = 500
	batchBytes    = 2 << 20
	prefetch      = 2 * batchMessages
	// linger is how long a batch waits for more.
	linger = 20 * time.Millisecond
	// quiet is how long a silence must be before it counts as the end.
	quiet = time.Second
	// lastChunkTime ends the copy of a stream whose publishers never rest.
	lastChunkTime = 5 * time.Second

	offsetHeader = "x-stream-offset"
)

var errCancelled = errors.New("the source cancelled the consumer, as it does when a queue is deleted")

// carrier takes one queue's messages over. It acks none that Warren has not stored.
type carrier struct {
	*migration
	source *source
	queue  *sourceQueue
	origin string // Only for a stream.

	parcel  *queue.Parcel
	pending int64
	lastTag uint64
}

// store sends a parcel. An interrupt does not cut it short, which would repeat its messages.
func (c *carrier) store(ctx context.Context, parcel *queue.Parcel) (reply admin.Imported, err error) {
	ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), requestTimeout)
	defer cancel()
	if err := c.target.Upload(ctx, c.queue.path()+"/import", bytes.NewReader(parcel.Bytes()), &reply); err != nil {
		return reply, fmt.Errorf("storing in Warren: %w", err)
	}
	c.queue.displaced += reply.Displaced
	return reply, nil
}

func (c *carrier) flush(ctx context.Context) error {
	if c.pending == 0 {
		return nil
	}
	if _, err := c.store(ctx, c.parcel); err != nil {
		return err
	}
	c.queue.carried, c.carried = c.queue.carried+c.pending, c.carried+c.pending
	c.parcel, c.pending = nil, 0
	c.bar.Show(c.carried, c.total)
	return c.source.send(channel, &amqp.BasicAck{DeliveryTag: c.lastTag, Multiple: true})
}

func (c *carrier) add(ctx context.Context, d *delivery) error {
	if c.parcel == nil {
		c.parcel = queue.NewParcel(c.origin)
	}
	m, acquired, failed := convert(d)
	var offset uint64
	if c.origin != "" {
		offset, m.Properties = uint64(d.number(offsetHeader)), d.properties.AppendEdited(nil, amqp.Edit{RemoveHeaders: []string{offsetHeader}})
	}
	c.parcel.Add(m, offset, acquired, failed)
	if c.pending, c.lastTag = c.pending+1, d.DeliveryTag; c.pending == batchMessages || len(c.parcel.Bytes()) >= batchBytes {
		return c.flush(ctx)
	}
	return nil
}

// number returns a header that is a number above zero, or else 0.
func (d *delivery) number(header string) int64 {
	value, _ := d.properties.Headers().Get(header)
	n, _ := value.Int()
	return max(n, 0)
}

// convert keeps the message's first exchange and key, its history of deaths and its counts.
func convert(d *delivery) (m *queue.Message, acquired, failed uint32) {
	p := &d.properties
	m = &queue.Message{
		Exchange: []byte(d.Exchange), RoutingKey: []byte(d.RoutingKey), Properties: p.Raw(), Body: d.body,
		Persistent: p.Persistent(), HasPriority: p.Has(amqp.Priority), Priority: p.Priority(),
	}
	if ttl, err := strconv.ParseUint(string(p.Text(amqp.Expiration)), 10, 48); err == nil {
		m.TTL = queue.Limit{Value: int64(ttl), Set: true}
	}
	_, m.DeadLettered = p.Headers().Get("x-death")
	if d.Redelivered {
		failed = uint32(min(d.number("x-delivery-count"), math.MaxInt32))
		acquired = max(1, failed, uint32(min(d.number("x-acquired-count"), math.MaxInt32)))
	}
	return m, acquired, failed
}

// next returns the next method, and its message if it is a delivery. It stores what is
// pending once the source pauses, and returns nothing if that lasts for wait.
func (c *carrier) next(ctx context.Context, wait time.Duration) (amqp.Method, *delivery, error) {
	if c.pending > 0 && c.source.idle(linger) {
		if err := c.flush(ctx); err != nil {
			return nil, nil, err
		}
	}
	if c.source.idle(wait) {
		return nil, nil, nil
	}
	m, err := c.source.method()
	switch m := m.(type) {
	case *amqp.BasicDeliver:
		d, err := c.source.content(m)
		return m, d, err
	case *amqp.BasicCancel:
		return nil, nil, errCancelled
	}
	return m, nil, err
}

// moveQueue moves as many messages as were ready at its start. It then cancels and takes
// what is still on its way, so that none goes back to the source as a failed delivery.
func (c *carrier) moveQueue(ctx context.Context) error {
	depth, err := c.source.depth(c.queue.Name)
	if err != nil || depth == 0 {
		return err
	}
	if _, err := c.store(ctx, queue.NewParcel("")); err != nil {
		return err
	}
	if err := c.source.consume(c.queue.Name, prefetch, nil); err != nil {
		return err
	}
	for heard, cancelled, drained := time.Now(), false, false; ; {
		if !cancelled && (depth <= 0 || drained || ctx.Err() != nil) {
			if err := c.source.send(channel, &amqp.BasicCancel{ConsumerTag: consumerTag}); err != nil {
				return err
			}
			cancelled, heard = true, time.Now()
		}
		m, d, err := c.next(ctx, quiet)
		switch m := m.(type) {
		case *amqp.BasicDeliver:
			if depth--; err == nil {
				err = c.add(ctx, d)
			}
			heard = time.Now()
		case *amqp.BasicCancelOK:
			return c.flush(ctx)
		case *amqp.QueueDeclareOK:
			// Others have consumed the rest, or one of them is the single active consumer.
			drained = m.Messages == 0 || m.Consumers > 1 || time.Since(heard) > patience/2
		case nil:
			if err == nil && time.Since(heard) > patience {
				err = errors.New("the source has stopped answering")
			} else if err == nil && !cancelled {
				err = c.source.send(channel, &amqp.QueueDeclare{Queue: c.queue.Name, Passive: true})
			}
		}
		if err != nil {
			return err
		}
	}
}

// lastChunk returns where a stream's newest chunk starts. AMQP has no way to ask for its end.
func (c *carrier) lastChunk(ctx context.Context) (offset int64, found bool, err error) {
	err = c.source.withChannel(func() error {
		depth, err := c.source.depth(c.queue.Name)
		if err == nil {
			err = c.source.consume(c.queue.Name, 1, amqp.Table{{Name: offsetHeader, Value: amqp.String("last")}})
		}
		if err != nil {
			return err
		}
		wait := patience
		if depth == 0 {
			wait = 2 * quiet // RabbitMQ's count of a stream lags.
		}
		_, d, err := c.next(ctx, wait)
		if found = err == nil && d != nil; found {
			offset = d.number(offsetHeader)
		} else if err == nil && depth > 0 {
			err = errors.New("the source sent none of its messages")
		}
		return err
	})
	return offset, found, err
}

// copyStream goes on from the offset that Warren wants next, to the stream's end.
func (c *carrier) copyStream(ctx context.Context) error {
	resume, err := c.store(ctx, queue.NewParcel(c.origin))
	if err != nil {
		return err
	}
	last, found, err := c.lastChunk(ctx)
	if err != nil || !found {
		return err
	}
	from := int64(resume.NextOffset)
	c.total -= min(c.queue.Ready, max(0, c.queue.Ready-(last+1-from))) // An earlier run copied them.
	return c.source.withChannel(func() error {
		// From the last chunk at the latest, so that its arrival shows that the source has caught up.
		if err := c.source.consume(c.queue.Name, prefetch, amqp.Table{{Name: offsetHeader, Value: amqp.Int64(min(from, last))}}); err != nil {
			return err
		}
		return c.readStream(ctx, from, last)
	})
}

func (c *carrier) readStream(ctx context.Context, from, last int64) error {
	var reached time.Time
	for wait := patience; ctx.Err() == nil && (reached.IsZero() || time.Since(reached) < lastChunkTime); {
		m, d, err := c.next(ctx, wait)
		switch {
		case err != nil:
			return err
		case m == nil && reached.IsZero():
			return errors.New("the source has stopped sending")
		case m == nil:
			return nil
		case d == nil:
			continue
		}
		offset := d.number(offsetHeader)
		if offset >= last && reached.IsZero() {
			reached, wait = time.Now(), quiet
		}
		if offset >= from {
			err = c.add(ctx, d)
		} else {
			err = c.source.send(channel, &amqp.BasicAck{DeliveryTag: d.DeliveryTag})
		}
		if err != nil {
			return err
		}
	}
	return c.flush(ctx)
}
