package manage

import (
	"cmp"
	"context"
	"errors"
	"log/slog"
	"slices"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/wire"
)

// streamService implements admin.Streams.
type streamService struct {
	core *core.Core
	log  *slog.Logger
}

func (svc *streamService) StreamGroups(ctx context.Context, stream admin.Ref) ([]admin.StreamGroup, error) {
	q, err := findQueue(svc.core, stream)
	if err != nil {
		return nil, err
	}
	var groups []admin.StreamGroup
	for from := ""; ; {
		reply, err := callStream(ctx, svc.core, q, func(b *wire.Batch, r wire.RequestID) { b.DescribeGroups(r, q.ID, from) })
		if err != nil {
			return nil, err
		}
		info, err := wire.ParseStreamInfo(reply.Data)
		if groups = append(groups, groupsOf(info)...); err != nil || info.NextGroup == "" {
			return groups, err
		}
		from = info.NextGroup
	}
}

func groupsOf(info wire.StreamInfo) (groups []admin.StreamGroup) {
	for _, g := range info.Groups {
		groups = append(groups, admin.StreamGroup{
			Name: g.Name, Offset: g.Offset, Lag: g.Lag, LagSeconds: float64(g.LagMillis) / 1000, Unacked: g.Unacked, Parked: g.Parked,
			Consumers: g.Consumers,
		})
	}
	return groups
}

func (svc *streamService) ResetStreamGroup(ctx context.Context, by admin.Actor, stream admin.Ref, group string, to wire.Start) error {
	q, err := readableQueue(svc.core, by, stream)
	if err == nil {
		_, err = callStream(ctx, svc.core, q, func(b *wire.Batch, r wire.RequestID) { b.ResetGroup(r, q.ID, group, to) })
	}
	return err
}

func (svc *streamService) DeleteStreamGroup(ctx context.Context, by admin.Actor, stream admin.Ref, group string) error {
	q, err := readableQueue(svc.core, by, stream)
	if err == nil {
		_, err = callStream(ctx, svc.core, q, func(b *wire.Batch, r wire.RequestID) { b.DeleteGroup(r, q.ID, group) })
	}
	return err
}

func (svc *streamService) SettleParked(ctx context.Context, by admin.Actor, stream admin.Ref, group string, within wire.Span, redrive bool) (uint64, error) {
	q, err := readableQueue(svc.core, by, stream)
	if err = cmp.Or(err, svc.core.Require(feature.Safekeeping, "parking")); err != nil {
		return 0, err
	}
	command, event := (*wire.Batch).DiscardParked, "A group's parked messages were deleted"
	if redrive {
		command, event = (*wire.Batch).RedriveParked, "A group's parked messages were redriven"
	}
	var count uint64
	for done := false; !done; done = within.From >= within.To {
		var reply wire.Reply
		span := within
		if reply, err = callStream(ctx, svc.core, q, func(b *wire.Batch, r wire.RequestID) { command(b, r, q.ID, group, span) }); err != nil {
			break
		}
		count, within = count+reply.Count, wire.ParkedLeft(within, reply)
	}
	if err == nil || count > 0 {
		svc.log.Info(event, "vhost", q.VHost, "queue", q.Name, "group", group, "count", count, "user", by.User)
	}
	return count, err
}

func (svc *streamService) DeclareSuperStream(ctx context.Context, by admin.Actor, spec admin.SuperStreamSpec) error {
	session, err := sessionOf(svc.core, by, spec.VHost)
	if err != nil {
		return err
	}
	super := core.SuperStream{Name: spec.Name, Keys: spec.Keys, Arguments: spec.Arguments}
	for _, key := range spec.Keys {
		super.Partitions = append(super.Partitions, spec.Name+"-"+key)
	}
	if err = session.CreateSuperStream(ctx, super); !errors.Is(err, core.ErrSuperStreamExists) {
		return failure(err)
	}
	if existing, _ := session.Partitions(spec.Name); !slices.Equal(existing, super.Partitions) {
		return refusal.Errorf(refusal.Invalid, "%s, and is not what was asked for", err)
	}
	return nil
}

func (svc *streamService) DeleteSuperStream(ctx context.Context, by admin.Actor, ref admin.Ref) error {
	session, err := sessionOf(svc.core, by, ref.VHost)
	if err != nil {
		return err
	}
	return failure(session.DeleteSuperStream(ctx, ref.Name))
}
