package core

import (
	"context"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// DeleteQueue deletes a queue, if it exists, and returns its count of ready messages.
func (s *Session) DeleteQueue(ctx context.Context, name string, ifUnused, ifEmpty bool) (uint32, error) {
	if err := s.core.cluster.AwaitCurrent(ctx); err != nil {
		return 0, err
	}
	q, err := s.optionalQueue(cleanName(name), Configure)
	if q == nil {
		return 0, err
	}
	var before wire.Reply
	if ifUnused || ifEmpty {
		if before, err = s.seal(ctx, q, ifUnused, ifEmpty); err != nil {
			return 0, err
		}
	} else if q.Home == s.core.cluster.Self() && s.core.reconciler.claim(q.ID) {
		return s.deleteClaimed(ctx, q)
	} else if before, err = s.core.inspect(ctx, q, false); err != nil {
		// A queue that cannot be reached must still be deletable, or its name would
		// be lost with its node. The shard drops the messages when it is back.
		return 0, s.reap(ctx, q)
	}
	if err := s.reap(ctx, q); err != nil {
		return 0, err
	}
	after, err := s.core.deleteFromShard(ctx, q)
	if err != nil || after.Status != wire.OK {
		return count(before.Ready), nil // The reconciler was quicker, or will see to it.
	}
	return count(after.Count), nil
}

// deleteClaimed needs only one request to the shard. The reconciler cannot get there first, so
// the messages need not be counted beforehand.
func (s *Session) deleteClaimed(ctx context.Context, q *topology.Queue) (uint32, error) {
	if err := s.reap(ctx, q); err != nil {
		s.core.reconciler.release(q, false)
		return 0, err
	}
	reply, err := s.core.deleteFromShard(ctx, q)
	s.core.reconciler.release(q, err == nil)
	return count(reply.Count), nil
}

func (c *Core) deleteFromShard(ctx context.Context, q *topology.Queue) (wire.Reply, error) {
	return c.Link(q).Call(ctx, shard.Queue{ID: q.ID}, func(b *wire.Batch, r wire.RequestID) { b.Delete(r, q.ID) })
}

func (s *Session) seal(ctx context.Context, q *topology.Queue, ifUnused, ifEmpty bool) (wire.Reply, error) {
	if q.Type == topology.Quorum {
		flag := "if-empty"
		if ifUnused {
			flag = "if-unused"
		}
		return wire.Reply{}, refusal.Errorf(refusal.Unsupported,
			"cannot delete %s. queue.delete operations with %s flag set are not supported by quorum queues", q, flag)
	}
	reply, err := s.core.Link(q).Call(ctx, Ref(q), func(b *wire.Batch, r wire.RequestID) { b.Seal(r, q.ID, ifUnused, ifEmpty) })
	switch {
	case err != nil:
		return reply, Unavailable(q, err)
	case reply.Status == wire.InUse:
		return reply, refusal.Errorf(refusal.Invalid, "%s in use", q)
	case reply.Status == wire.NotEmpty:
		return reply, refusal.Errorf(refusal.Invalid, "%s not empty", q)
	}
	return reply, nil
}

// reap deletes a queue from the topology, whoever asks. It finishes the deletion
// of one that its shard has reported as deleting.
func (s *Session) reap(ctx context.Context, q *topology.Queue) error {
	_, err := s.core.Commit(ctx, &topology.DeleteQueue{ID: q.ID})
	return err
}

func (s *Session) reapIfDeleting(ctx context.Context, q *topology.Queue, reply wire.Reply) error {
	if reply.Status != wire.Deleting {
		return nil
	}
	return s.reap(ctx, q)
}
