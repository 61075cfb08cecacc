package stream

import (
	"strconv"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/streamwire"
)

// maxOffsetsInFlight bounds a connection's stored offsets that have yet to commit.
const maxOffsetsInFlight = 1024

// streamArguments converts those of a Create, and drops the ones that mean nothing.
func streamArguments(given map[string]string) (arguments amqp.Table, err error) {
	for _, name := range []string{"max-age", "queue-leader-locator"} {
		if text, ok := given[name]; ok {
			arguments = arguments.With("x-"+name, amqp.String(text))
		}
	}
	for _, name := range []string{"max-length-bytes", "stream-max-segment-size-bytes", "initial-cluster-size", "stream-filter-size-bytes"} {
		if text, ok := given[name]; ok {
			number, err := strconv.ParseInt(text, 10, 64)
			if err != nil {
				return nil, invalid("argument %s is %.64q, not an integer", name, text)
			}
			arguments = arguments.With("x-"+name, amqp.Int64(number))
		}
	}
	return arguments, nil
}

func (c *conn) create(r *request) error {
	name, given := r.Text(), r.Properties()
	if r.Short {
		return r.err()
	}
	c.send(r.response(c.codeOf(r, c.createStream(name, given))))
	return nil
}

func (c *conn) createStream(name string, given map[string]string) error {
	arguments, err := streamArguments(given)
	if err != nil {
		return err
	}
	created, err := c.session.CreateStream(c.ctx, name, arguments)
	if err == nil && !created {
		return codeError(streamwire.CodeStreamExists)
	}
	return err
}

func (c *conn) delete(r *request) error {
	name := r.Text()
	if r.Short {
		return r.err()
	}
	c.send(r.response(c.codeOf(r, c.session.DeleteStream(c.ctx, name))))
	c.dropDeletedStreams()
	return nil
}

// storeOffset has no answer, so its refusals only reach the log.
func (c *conn) storeOffset(r *request) error {
	reference, name, offset := r.Text(), r.Text(), r.U64()
	if r.Short {
		return r.err()
	}
	select {
	case c.storing <- struct{}{}:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	err := c.session.StoreOffset(name, reference, offset, func(err error) {
		if <-c.storing; refusal.KindOf(err) == refusal.Invalid {
			c.warn("Not storing an offset", "name", reference, "reason", err)
		}
	})
	if c.codeOf(r, err) != streamwire.CodeOK {
		<-c.storing
	}
	return nil
}

func (c *conn) queryOffset(r *request) error {
	reference, name := r.Text(), r.Text()
	if r.Short {
		return r.err()
	}
	offset, found, err := c.session.QueryOffset(c.ctx, name, reference)
	if err == nil && !found {
		err = codeError(streamwire.CodeNoOffset)
	}
	c.send(r.response(c.codeOf(r, err)).U64(offset))
	return nil
}

func (c *conn) querySequence(r *request) error {
	reference, name := r.Text(), r.Text()
	if r.Short {
		return r.err()
	}
	sequence, err := c.session.QuerySequence(c.ctx, name, reference)
	c.send(r.response(c.codeOf(r, err)).U64(sequence))
	return nil
}

func (c *conn) streamStats(r *request) error {
	name := r.Text()
	if r.Short {
		return r.err()
	}
	info, err := c.session.DescribeStream(c.ctx, name)
	if err != nil {
		c.send(r.response(c.codeOf(r, err)).Count(0))
		return nil
	}
	first, last, end := info.First, max(info.First, info.LastChunk), info.Next-1
	if info.First == info.Next {
		first, last, end = ^uint64(0), ^uint64(0), ^uint64(0) // -1
	}
	c.send(r.response(streamwire.CodeOK).Count(4).Text("first_chunk_id").U64(first).Text("last_chunk_id").U64(last).
		Text("committed_chunk_id").U64(last).Text("committed_offset").U64(end))
	return nil
}

func (c *conn) createSuperStream(r *request) (err error) {
	spec := core.SuperStream{Name: r.Text(), Partitions: r.Texts(), Keys: r.Texts()}
	given := r.Properties()
	if r.Short {
		return r.err()
	}
	if spec.Arguments, err = streamArguments(given); err == nil {
		err = c.session.CreateSuperStream(c.ctx, spec)
	}
	c.send(r.response(c.codeOf(r, err)))
	return nil
}

func (c *conn) deleteSuperStream(r *request) error {
	name := r.Text()
	if r.Short {
		return r.err()
	}
	c.send(r.response(c.codeOf(r, c.session.DeleteSuperStream(c.ctx, name))))
	c.dropDeletedStreams()
	return nil
}

func (c *conn) partitions(r *request) error {
	name := r.Text()
	if r.Short {
		return r.err()
	}
	partitions, err := c.session.Partitions(name)
	c.send(r.response(c.codeOf(r, err)).Texts(partitions))
	return nil
}

// route needs no permission, like partitions and metadata: clients ask them with
// none but those on the streams themselves.
func (c *conn) route(r *request) error {
	key, name := r.Text(), r.Text()
	if r.Short {
		return r.err()
	}
	routed, err := c.server.Core.System(c.client.vhost).Explain(name, key, nil)
	c.send(r.response(c.codeOf(r, err)).Texts(routed.Queues))
	return nil
}
