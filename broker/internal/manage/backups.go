package manage

import (
	"bufio"
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/broker/backupfile"
	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/definitions"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
	"github.com/warrenmq/warren/queue"
)

const backupBuffer = 64 << 10

func askMarks() shardRead[[]queue.ID, []backup.Mark] { return newShardRead("marks", backup.ReadMarks) }

func askParcel() shardRead[backup.ExportQuery, backup.ExportBatch] {
	return newShardRead("parcel", backup.ReadExportBatch)
}

// Backup implements admin.Backups.
func (m *Manager) Backup(ctx context.Context) (func(io.Writer) error, error) {
	if err := m.cluster.AwaitCurrent(ctx); err != nil {
		return nil, failure(err)
	}
	state, leaders := m.core.State(), m.newLeaders()
	file, err := definitions.Export(state, nil, m.ClusterName())
	if err != nil {
		return nil, err
	}
	source := backup.Source{
		Taken: m.now(), Definitions: file, Queues: backup.QueuesOf(state),
		Marks: func(ctx context.Context, q *topology.Queue, ids []queue.ID) ([]backup.Mark, error) {
			return askMarks().read(ctx, leaders, q, ids)
		},
		ExportBatch: func(ctx context.Context, q *topology.Queue, query backup.ExportQuery) (backup.ExportBatch, error) {
			return askParcel().read(ctx, leaders, q, query)
		},
	}
	for _, q := range source.Queues {
		if leaders.known[q.Shard] == "" {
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

// CheckRestorable implements admin.Backups.
func (m *Manager) CheckRestorable() error {
	// Below that level a restore could evict messages, and would stop at a parked one.
	return cmp.Or(backup.CheckEmpty(m.core.State()), m.core.Require(feature.Safekeeping, "a restore"))
}

// Restore implements admin.Backups. The file waits in the data directory while it is checked.
func (m *Manager) Restore(ctx context.Context, file io.Reader) (report admin.RestoreReport, err error) {
	if !m.restoring.TryLock() {
		return report, refusal.Errorf(refusal.Invalid, "another restore is under way")
	}
	defer m.restoring.Unlock()
	if err := m.CheckRestorable(); err != nil {
		return report, err
	}
	spool, err := os.CreateTemp(m.settings.DataDir, "restore-*")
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
	target := backup.Target{Core: m.core, Options: m.definitionsOptions(), Permit: m.checkAlarms, Now: m.now}
	// Half a restore is of no use, so it goes on without its caller.
	report, err = target.Restore(context.WithoutCancel(ctx), io.NewSectionReader(spool, 0, summary.Bytes))
	if err != nil {
		m.settings.Logger.Error("A restore failed", "error", err)
	} else {
		m.settings.Logger.Info("A backup was restored", "taken", summary.Taken, "messages", report.Messages, "warnings", report.Warnings, "notes", report.Notes)
	}
	return report, failure(err)
}
