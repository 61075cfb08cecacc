package core

import (
	"context"
	"errors"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// maxOffsetName bounds the names under which a stream stores offsets.
const maxOffsetName = 255

// Stream returns a stream that the user may use in any of the given ways. A queue
// of another type counts as not found.
func (s *Session) Stream(name string, anyOf ...Access) (stream *topology.Queue, err error) {
	for _, need := range anyOf {
		if stream, err = s.Queue(name, need); err == nil {
			break
		}
	}
	if err == nil && (stream.Type != topology.Stream || stream.Name != name) {
		return nil, topology.NoQueue(s.vhost, name)
	}
	return stream, err
}

// CreateStream creates a stream, or reports false if an equal one exists.
func (s *Session) CreateStream(ctx context.Context, name string, arguments amqp.Table) (created bool, err error) {
	if err := checkStreamName(name); err != nil {
		return false, err
	}
	declared, err := s.DeclareQueue(ctx, QueueSpec{Name: name, Durable: true, Arguments: asStream(arguments)})
	if refused, _ := errors.AsType[*refusal.Error](err); refused != nil && refused.Kind == refusal.Locked {
		// An exclusive queue is never a stream, so this is a conflict of types like any other.
		return false, refusal.Errorf(refusal.Invalid, "%s", refused.Text)
	}
	return declared.Created, err
}

func asStream(arguments amqp.Table) amqp.Table {
	return arguments.With("x-queue-type", amqp.String(topology.Stream))
}

// DeleteStream deletes a stream, which must exist.
func (s *Session) DeleteStream(ctx context.Context, name string) error {
	stream, err := s.Stream(name, Configure)
	if err != nil {
		return err
	}
	return s.reap(ctx, stream)
}

// DescribeStream returns where a stream begins and ends, counting all that has been confirmed.
func (s *Session) DescribeStream(ctx context.Context, name string) (wire.StreamInfo, error) {
	stream, err := s.Stream(name, Read)
	if err != nil {
		return wire.StreamInfo{}, err
	}
	reply, err := s.core.askStream(ctx, stream, func(b *wire.Batch, id wire.RequestID) { b.DescribeStream(id, stream.ID) })
	if err != nil {
		return wire.StreamInfo{}, err
	}
	return wire.ParseStreamInfo(reply.Data)
}

// StoreOffset begins to store a reader's place in a stream under a name. Unless it
// returns an error, done is called later with the outcome, and must not block.
func (s *Session) StoreOffset(name, reader string, offset uint64, done func(error)) error {
	stream, err := s.Stream(name, Read, Write)
	if err != nil {
		return err
	}
	if len(reader) > maxOffsetName {
		return refusal.Errorf(refusal.Invalid, "a consumer's name has at most %d bytes", maxOffsetName)
	}
	store := func(b *wire.Batch, id wire.RequestID) { b.StoreOffset(id, stream.ID, reader, offset) }
	s.core.Link(stream).Request(Ref(stream), store, func(reply wire.Reply, err error) { done(streamRefusal(stream, reply, err)) })
	return nil
}

// QueryOffset returns the offset that is stored under a reader's name, if there is one.
func (s *Session) QueryOffset(ctx context.Context, name, reader string) (offset uint64, found bool, err error) {
	stream, err := s.Stream(name, Read)
	if err != nil {
		return 0, false, err
	}
	reply, err := s.core.askStream(ctx, stream, func(b *wire.Batch, id wire.RequestID) { b.QueryOffset(id, stream.ID, reader) })
	return reply.Count, err == nil && reply.Status == wire.OK, err
}

// QuerySequence returns the highest publishing id that a stream has from a named publisher, or 0.
func (s *Session) QuerySequence(ctx context.Context, name, publisher string) (uint64, error) {
	stream, err := s.Stream(name, Write, Read)
	if err != nil {
		return 0, err
	}
	reply, err := s.core.askStream(ctx, stream, func(b *wire.Batch, id wire.RequestID) { b.QuerySequence(id, stream.ID, publisher) })
	return reply.Count, err
}

// askStream asks a stream a question that is safe to ask twice.
func (c *Core) askStream(ctx context.Context, stream *topology.Queue, ask func(*wire.Batch, wire.RequestID)) (wire.Reply, error) {
	link := c.Link(stream)
	reply, err := link.Call(ctx, Ref(stream), ask)
	if errors.Is(err, shard.ErrLinkReset) {
		reply, err = link.Call(ctx, Ref(stream), ask)
	}
	return reply, streamRefusal(stream, reply, err)
}

// streamRefusal says why a request to a stream failed, or returns nil.
func streamRefusal(stream *topology.Queue, reply wire.Reply, err error) error {
	switch {
	case err != nil:
		return Unavailable(stream, err)
	case reply.Status == wire.OK, reply.Status == wire.Empty:
		return nil
	case reply.Status == wire.TooMany:
		return refusal.Errorf(refusal.Invalid, "%s has too many names", stream)
	}
	return topology.NoQueue(stream.VHost, stream.Name)
}
