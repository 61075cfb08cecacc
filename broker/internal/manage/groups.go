package manage

import (
	"cmp"
	"context"
	"fmt"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

// StreamGroups implements admin.Queues.
func (m *Manager) StreamGroups(ctx context.Context, stream admin.Ref) ([]admin.StreamGroup, error) {
	q, err := m.findQueue(stream)
	if err != nil {
		return nil, err
	}
	reply, err := m.callStream(ctx, q, func(b *queue.Batch, r queue.RequestID) { b.DescribeStream(r, q.ID) })
	if err != nil {
		return nil, err
	}
	info, err := queue.ParseStreamInfo(reply.Data)
	return groupsOf(info), err
}

func groupsOf(info queue.StreamInfo) (groups []admin.StreamGroup) {
	for _, g := range info.Groups {
		groups = append(groups, admin.StreamGroup{
			Name: g.Name, Offset: g.Offset, Lag: g.Lag, LagSeconds: float64(g.LagMillis) / 1000, Unacked: g.Unacked, Parked: g.Parked,
			Consumers: g.Consumers,
		})
	}
	return groups
}

// ResetStreamGroup implements admin.Queues.
func (m *Manager) ResetStreamGroup(ctx context.Context, by admin.Actor, stream admin.Ref, group string, to queue.Start) error {
	q, err := m.readableQueue(by, stream)
	if err == nil {
		_, err = m.callStream(ctx, q, func(b *queue.Batch, r queue.RequestID) { b.ResetGroup(r, q.ID, group, to) })
	}
	return err
}

// DeleteStreamGroup implements admin.Queues.
func (m *Manager) DeleteStreamGroup(ctx context.Context, by admin.Actor, stream admin.Ref, group string) error {
	q, err := m.readableQueue(by, stream)
	if err == nil {
		_, err = m.callStream(ctx, q, func(b *queue.Batch, r queue.RequestID) { b.DeleteGroup(r, q.ID, group) })
	}
	return err
}

// SettleParked implements admin.Queues.
func (m *Manager) SettleParked(ctx context.Context, by admin.Actor, stream admin.Ref, group string, within queue.Span, redrive bool) (uint64, error) {
	q, err := m.readableQueue(by, stream)
	if err = cmp.Or(err, m.core.Require(feature.Safekeeping, "parking")); err != nil {
		return 0, err
	}
	command, event := (*queue.Batch).DiscardParked, "A group's parked messages were deleted"
	if redrive {
		command, event = (*queue.Batch).RedriveParked, "A group's parked messages were redriven"
	}
	reply, err := m.callStream(ctx, q, func(b *queue.Batch, r queue.RequestID) { command(b, r, q.ID, group, within) })
	if err == nil {
		m.settings.Logger.Info(event, "vhost", q.VHost, "queue", q.Name, "group", group, "count", reply.Count, "user", by.User)
	}
	return reply.Count, err
}

func (m *Manager) callStream(ctx context.Context, q *topology.Queue, build func(*queue.Batch, queue.RequestID)) (queue.Reply, error) {
	if q.Type != topology.Stream {
		return queue.Reply{}, refusal.Errorf(refusal.Invalid, "%s is not a stream", q)
	}
	reply, err := m.core.Link(q).Call(ctx, core.Ref(q), build)
	switch {
	case err != nil:
		return reply, fmt.Errorf("%w: %s: %w", admin.ErrUnavailable, q, err)
	case reply.Status == queue.InUse:
		return reply, refusal.Errorf(refusal.Invalid, "the group still has consumers")
	case reply.Status == queue.PastTheEnd:
		return reply, refusal.Errorf(refusal.Invalid, "the offset is past the end of %s, whose next is %d, so the group would skip messages yet to come", q, reply.Count)
	case reply.Status != queue.OK:
		return reply, admin.ErrNotFound
	}
	return reply, nil
}
