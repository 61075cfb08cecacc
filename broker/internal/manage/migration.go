package manage

import (
	"context"
	"errors"
	"fmt"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/definitions"
	"github.com/warrenmq/warren/broker/internal/relay"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue/format"
	"github.com/warrenmq/warren/queue/wire"
)

func (svc *backupService) ImportMigration(ctx context.Context, file []byte, o admin.MigrationOptions) (report admin.MigrationReport, err error) {
	if err := svc.cluster.AwaitCurrent(ctx); err != nil {
		return report, failure(err)
	}
	if err := svc.core.Require(feature.Safekeeping, "warren migrate"); err != nil {
		return report, err
	}
	adjust := func(plan *definitions.Plan, state *topology.State) error {
		if err := plan.SpareMessages(state, func(q *topology.Queue) (int64, int64, error) { return svc.holdings(ctx, q) }); err != nil {
			return err
		}
		if o.OlderNackRule {
			plan.KeepOlderNackRule(state)
		}
		plan.DropDefaultUser(state)
		return nil
	}
	plan, err := svc.core.Import(ctx, file, core.ImportOptions{DryRun: o.DryRun, Adjust: adjust})
	if problems, ok := errors.AsType[definitions.Problems](err); ok {
		return report, refusal.Errorf(refusal.Invalid, "%s", problems)
	} else if err != nil {
		return report, failure(err)
	}
	if !o.DryRun {
		svc.settings.Logger.Info("Definitions were migrated", "notes", plan.Notes)
	}
	return backup.ReportOf(plan), nil
}

func (svc *backupService) holdings(ctx context.Context, q *topology.Queue) (messages, bytes int64, err error) {
	shown, err := svc.queues.Queue(ctx, admin.Ref{VHost: q.VHost, Name: q.Name}, admin.History{})
	if err != nil {
		return 0, 0, err
	} else if shown.QueueStats == nil {
		return 0, 0, fmt.Errorf("%w: %s is down, and the source's policies might remove its messages", admin.ErrUnavailable, q)
	}
	return shown.Messages + shown.Parked, shown.Bytes, nil
}

func (svc *backupService) ImportMessages(ctx context.Context, ref admin.Ref, batch []byte) (admin.Imported, error) {
	q, err := findQueue(svc.core, ref)
	if err != nil {
		return admin.Imported{}, err
	}
	if err := format.CheckHandover(batch); err != nil {
		return admin.Imported{}, refusal.Errorf(refusal.Invalid, "the body is not an export batch from this release's warren migrate: %s", err)
	}
	if err := svc.core.Require(feature.Safekeeping, "warren migrate"); err != nil {
		return admin.Imported{}, err
	}
	if err := checkAlarms(svc.alarms); err != nil {
		return admin.Imported{}, err
	}
	receipt := relay.NewWindow(svc.core).Import(q, batch).Await(ctx)
	if receipt.Err != nil {
		return admin.Imported{}, receipt.Err
	}
	r, err := wire.ParseReceipt(receipt.Data)
	return admin.Imported{
		Stored: r.Stored, Room: r.Room, RoomBytes: r.RoomBytes,
		NextOffset: r.Next, Last: admin.Mark(r.Last), Displaced: r.Displaced, Unplaced: r.Unplaced,
	}, err
}
