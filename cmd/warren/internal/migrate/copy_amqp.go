package migrate

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/warrenmq/warren/amqp"
)

const (
	offsetHeader   = "x-stream-offset"
	streamPrefetch = 1000
	// lastChunkTime ends the search for the end of a stream whose publishers never rest.
	lastChunkTime = 5 * time.Second
	// firstMessageTime is how long a stream that has messages may take to send one.
	firstMessageTime = 10 * time.Second
)

// gap is the error for offsets that AMQP passes over. They may hold compressed batches, or
// only stored offsets, and there is no telling which.
func gap(what string) error {
	return fmt.Errorf("%s cannot be read over AMQP, as happens with compressed batches, stored offsets and the start of each further segment: "+
		"run 'rabbitmq-plugins enable rabbitmq_stream' at the source, name that port with --from-stream, and run again", what)
}

// readOverAMQP copies a stream whose offsets are all there to be read, and no other.
func (c *copier) readOverAMQP(ctx context.Context, s *source) error {
	first, end, err := c.boundsOverAMQP(ctx, s)
	if err != nil {
		return err
	}
	c.queue.hasGrown = func(count int64) (bool, error) { return uint64(count) > end-first, nil }
	if c.step.From > 0 {
		same := c.lastCopied() < end
		if same && c.lastCopied() >= first {
			err = c.consumeFrom(s, amqp.Int64(int64(c.lastCopied())), patience, func(offset uint64, d *delivery) (bool, error) {
				if same = c.recognises(markOf(offset, 0, d.body)); offset != c.lastCopied() {
					return false, gap(fmt.Sprintf("offset %d", c.lastCopied()))
				}
				return false, nil
			})
		}
		if err != nil {
			return err
		} else if !same {
			c.restart()
		}
	}
	if c.startAt(first); c.step.Through >= end {
		return c.flush(ctx)
	}
	var skipped error
	err = c.consumeFrom(s, amqp.Int64(int64(c.step.Through)), patience, func(offset uint64, d *delivery) (bool, error) {
		if offset != c.step.Through {
			skipped = gap(fmt.Sprintf("offsets %d to %d", c.step.Through, offset-1))
			return false, nil
		}
		m := d.message()
		m.Properties = d.properties.AppendEdited(nil, amqp.Edit{RemoveHeaders: []string{offsetHeader}})
		return offset+1 < end && ctx.Err() == nil, c.add(ctx, m, 1, markOf(offset, 0, d.body))
	})
	if err != nil {
		return err
	}
	if err := cmp.Or(c.flush(ctx), skipped, ctx.Err()); err != nil || c.step.Through == end {
		return err
	}
	return errSilent
}

// boundsOverAMQP returns the first offset of a stream and the one after its last. AMQP has no
// way to ask, so it reads both ends, and holds them against the source's count.
func (c *copier) boundsOverAMQP(ctx context.Context, s *source) (first, end uint64, err error) {
	if err := cmp.Or(c.awaitCounts(ctx, c.touched), count(s, c.queue)); err != nil {
		return 0, 0, err
	}
	wait := firstMessageTime
	if c.queue.Ready == 0 {
		wait = quiet
	}
	err = c.consumeFrom(s, amqp.String("first"), wait, func(offset uint64, _ *delivery) (bool, error) {
		first, end = offset, offset+1
		return false, nil
	})
	if began := time.Now(); err == nil && end > 0 {
		err = c.consumeFrom(s, amqp.String("last"), 2*quiet, func(offset uint64, _ *delivery) (bool, error) {
			end, c.queue.growing = offset+1, time.Since(began) > lastChunkTime
			return !c.queue.growing, nil
		})
	}
	if err == nil && uint64(c.queue.Ready) > end-first {
		err = gap(fmt.Sprintf("the start or end of its %d offsets", c.queue.Ready))
	}
	return first, end, err
}

// consumeFrom reads until visit has had enough, or the source is silent for wait.
func (c *copier) consumeFrom(s *source, start amqp.Value, wait time.Duration, visit func(offset uint64, d *delivery) (more bool, err error)) error {
	return s.withChannel(func() error {
		if err := s.consume(c.queue.Name, streamPrefetch, amqp.Table{{Name: offsetHeader, Value: start}}); err != nil {
			return err
		}
		for {
			_, d, err := s.next(wait)
			if d == nil {
				return err
			}
			if more, err := visit(uint64(d.number(offsetHeader)), d); err != nil || !more {
				return err
			}
			if d.tag%(streamPrefetch/2) == 0 { // In a stream, an ack only asks for more.
				if err := s.Send(&amqp.BasicAck{DeliveryTag: d.tag, Multiple: true}); err != nil {
					return err
				}
			}
		}
	})
}
