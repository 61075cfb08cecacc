package manage

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"sync"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/backupfile"
	"github.com/warrenmq/warren/broker/internal/alarm"
	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/cluster"
	"github.com/warrenmq/warren/broker/internal/core"
	"github.com/warrenmq/warren/broker/internal/definitions"
	"github.com/warrenmq/warren/broker/internal/manage/peers"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/queue/wire"
)

const backupBuffer = 64 << 10

// backupService implements admin.Backups.
type backupService struct {
	core        *core.Core
	cluster     *cluster.Cluster
	alarms      *alarm.Monitor
	queues      admin.Queues
	settings    *settings.Settings
	clusterName func() string

	marks   peers.ShardRead[[]wire.ID, []backup.Mark]
	batches peers.ShardRead[backup.ExportQuery, backup.ExportBatch]

	restoring sync.Mutex
}

func (svc *backupService) Backup(ctx context.Context) (func(io.Writer) error, error) {
	if err := svc.cluster.AwaitCurrent(ctx); err != nil {
		return nil, failure(err)
	}
	state, leaders := svc.core.State(), peers.Leaders{}
	file, err := definitions.Export(state, nil, svc.clusterName())
	if err != nil {
		return nil, err
	}
	source := backup.Source{
		Taken: svc.settings.Clock.Now(), Definitions: file, Queues: backup.QueuesOf(state),
		Marks: func(ctx context.Context, q *topology.Queue, ids []wire.ID) ([]backup.Mark, error) {
			return svc.marks.Read(ctx, leaders, q, ids)
		},
		ExportBatch: func(ctx context.Context, q *topology.Queue, query backup.ExportQuery) (backup.ExportBatch, error) {
			return svc.batches.Read(ctx, leaders, q, query)
		},
	}
	for _, q := range source.Queues {
		if leaders[q.Shard] == "" {
			if _, err := source.Marks(ctx, q, nil); err != nil {
				return nil, err
			}
		}
	}
	return func(out io.Writer) error {
		buffered := bufio.NewWriterSize(out, backupBuffer)
		return errors.Join(source.Write(ctx, buffered), buffered.Flush())
	}, nil
}

func (svc *backupService) CheckRestorable() error {
	// Below that level a restore could evict messages, and would stop at a parked one.
	return cmp.Or(backup.CheckEmpty(svc.core.State()), svc.core.Require(feature.Safekeeping, "a restore"))
}

// Restore keeps the file in the data directory while it is checked.
func (svc *backupService) Restore(ctx context.Context, file io.Reader) (report admin.RestoreReport, err error) {
	if !svc.restoring.TryLock() {
		return report, refusal.Errorf(refusal.Invalid, "another restore is under way")
	}
	defer svc.restoring.Unlock()
	if err := svc.CheckRestorable(); err != nil {
		return report, err
	}
	spool, err := os.CreateTemp(svc.settings.DataDir, "restore-*")
	if err != nil {
		return report, err
	}
	// Where an open file can be removed, not even a crash leaves it behind.
	_ = os.Remove(spool.Name())
	defer func() { _, _ = spool.Close(), os.Remove(spool.Name()) }()
	summary, err := backupfile.Verify(io.TeeReader(file, spool), nil)
	if errors.Is(err, backupfile.ErrUnusable) {
		return report, refusal.Errorf(refusal.Invalid, "%s", err)
	} else if err != nil {
		return report, fmt.Errorf("%w: the backup could not be received: %w", admin.ErrUnavailable, err)
	}
	options := definitions.Options{Origin: svc.cluster.Self(), DefaultQueueType: svc.settings.Protocol.DefaultQueueType, Restoring: true}
	target := backup.Target{Core: svc.core, Options: options, Permit: func() error { return checkAlarms(svc.alarms) }, Now: svc.settings.Clock.Now}
	// Half a restore is of no use, so it goes on without its caller.
	report, err = target.Restore(context.WithoutCancel(ctx), io.NewSectionReader(spool, 0, summary.Bytes))
	if err != nil {
		svc.settings.Logger.Error("A restore failed", "error", err)
	} else {
		svc.settings.Logger.Info("A backup was restored", "taken", summary.Taken, "messages", report.Messages, "warnings", report.Warnings, "notes", report.Notes)
	}
	return report, failure(err)
}
