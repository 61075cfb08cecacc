package stream

import (
	"context"
	"errors"
	"strconv"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/streamwire"
	"github.com/warrenmq/warren/queue"
)

// maxOffsetsInFlight bounds a connection's stored offsets that have yet to commit.
const maxOffsetsInFlight = 1024

// findStream returns a stream that the user may use in any of the given ways.
func (c *conn) findStream(name string, anyOf ...core.Access) (stream *topology.Queue, err error) {
	for _, need := range anyOf {
		if stream, err = c.session.Queue(name, need); err == nil {
			break
		}
	}
	if err == nil && (stream.Type != topology.Stream || stream.Name != name) {
		return nil, codeError(streamwire.CodeNoStream)
	}
	return stream, err
}

// call asks a stream a question that is safe to ask twice.
func (c *conn) call(ctx context.Context, stream *topology.Queue, ask func(*queue.Batch, queue.RequestID)) (queue.Reply, error) {
	link := c.server.Core.Link(stream)
	reply, err := link.Call(ctx, core.Ref(stream), ask)
	if errors.Is(err, shard.ErrLinkReset) {
		reply, err = link.Call(ctx, core.Ref(stream), ask)
	}
	if err == nil && reply.Status != queue.OK && reply.Status != queue.Empty {
		err = codeError(streamwire.CodeNoStream)
	}
	return reply, err
}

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
	return arguments.With("x-queue-type", amqp.String(topology.Stream)), nil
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
	if err := core.CheckStreamName(name); err != nil {
		return err
	}
	declared, err := c.session.DeclareQueue(c.ctx, core.QueueSpec{Name: name, Durable: true, Arguments: arguments})
	if refused, _ := errors.AsType[*refusal.Error](err); refused != nil && refused.Kind == refusal.Locked {
		return invalid("%s", refused.Text)
	} else if err == nil && !declared.Created {
		return codeError(streamwire.CodeStreamExists)
	}
	return err
}

func (c *conn) delete(r *request) error {
	name := r.Text()
	if r.Short {
		return r.err()
	}
	stream, err := c.findStream(name, core.Configure)
	if err == nil {
		err = c.session.Reap(c.ctx, stream)
	}
	c.send(r.response(c.codeOf(r, err)))
	c.dropDeletedStreams()
	return nil
}

// storeOffset has no answer, so its refusals only reach the log.
func (c *conn) storeOffset(r *request) error {
	reference, name, offset := r.Text(), r.Text(), r.U64()
	if r.Short {
		return r.err()
	}
	stream, err := c.findStream(name, core.Read, core.Write)
	if err == nil && len(reference) > maxName {
		err = invalid("a consumer's name has at most %d bytes", maxName)
	}
	if c.codeOf(r, err) != streamwire.CodeOK {
		return nil
	}
	select {
	case c.storing <- struct{}{}:
	case <-c.ctx.Done():
		return c.ctx.Err()
	}
	store := func(b *queue.Batch, id queue.RequestID) { b.StoreOffset(id, stream.ID, reference, offset) }
	c.server.Core.Link(stream).Request(core.Ref(stream), store, func(reply queue.Reply, _ error) {
		if <-c.storing; reply.Status == queue.TooMany {
			c.warn("Not storing an offset: the stream has too many names", "vhost", stream.VHost, "stream", name, "name", reference)
		}
	})
	return nil
}

func (c *conn) queryOffset(r *request) error {
	return c.queryNumber(r, (*queue.Batch).QueryOffset, streamwire.CodeNoOffset, core.Read)
}

func (c *conn) querySequence(r *request) error {
	return c.queryNumber(r, (*queue.Batch).QuerySequence, streamwire.CodeOK, core.Write, core.Read)
}

func (c *conn) queryNumber(r *request, ask func(*queue.Batch, queue.RequestID, queue.ID, string), ifAbsent streamwire.Code, anyOf ...core.Access) error {
	reference, name := r.Text(), r.Text()
	if r.Short {
		return r.err()
	}
	var reply queue.Reply
	stream, err := c.findStream(name, anyOf...)
	if err == nil {
		reply, err = c.call(c.ctx, stream, func(b *queue.Batch, id queue.RequestID) { ask(b, id, stream.ID, reference) })
	}
	if reply.Status == queue.Empty {
		err = codeError(ifAbsent)
	}
	c.send(r.response(c.codeOf(r, err)).U64(reply.Count))
	return nil
}

func describe(stream *topology.Queue) func(*queue.Batch, queue.RequestID) {
	return func(b *queue.Batch, id queue.RequestID) { b.DescribeStream(id, stream.ID) }
}

func (c *conn) streamStats(r *request) error {
	name := r.Text()
	if r.Short {
		return r.err()
	}
	info, err := c.streamInfo(name)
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

func (c *conn) streamInfo(name string) (queue.StreamInfo, error) {
	stream, err := c.findStream(name, core.Read)
	if err != nil {
		return queue.StreamInfo{}, err
	}
	reply, err := c.call(c.ctx, stream, describe(stream))
	if err != nil {
		return queue.StreamInfo{}, err
	}
	return queue.ParseStreamInfo(reply.Data)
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
