package offline

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/internal/backup"
	"github.com/warrenmq/warren/broker/internal/definitions"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

const backupBuffer = 256 << 10

// Backup writes a backup file. It passes over messages that are damaged, and returns a sentence
// for each queue that had any. Gaps says what else the file lacks.
func (d *Directory) Backup(ctx context.Context, out io.Writer, taken time.Time) (damage []string, err error) {
	state := d.node.State
	file, err := definitions.Export(state, nil, state.ClusterName(""))
	if err != nil {
		return nil, err
	}
	e := &exporter{replicas: map[topology.ShardID]*replica.Replica{}, skipped: map[*topology.Queue]int{}, stride: wire.MaxExportMessages}
	for _, s := range d.shards {
		e.replicas[s.id] = s.replica
	}
	queues := slices.DeleteFunc(backup.QueuesOf(state), (*topology.Queue).EndsWithItsNode)
	source := backup.Source{Taken: taken, Definitions: file, Queues: queues, Marks: e.marks, ExportBatch: e.batch}
	buffered := bufio.NewWriterSize(out, backupBuffer)
	err = errors.Join(source.Write(ctx, buffered), buffered.Flush())
	for _, q := range queues {
		if count := e.skipped[q]; count > 0 {
			damage = append(damage, fmt.Sprintf("Up to %d messages of %s are damaged, and were left out.", count, q))
		}
	}
	return damage, err
}

type exporter struct {
	replicas map[topology.ShardID]*replica.Replica
	skipped  map[*topology.Queue]int
	// stride is how many ids a batch covers. It falls to one at damage, to keep all that is around it.
	stride wire.MessageID
}

func (e *exporter) marks(_ context.Context, q *topology.Queue, ids []wire.ID) ([]backup.Mark, error) {
	if r := e.replicas[q.Shard]; r != nil {
		return backup.ReadMarks(r, ids)
	}
	return make([]backup.Mark, len(ids)), nil
}

func (e *exporter) batch(ctx context.Context, q *topology.Queue, query backup.ExportQuery) (batch backup.ExportBatch, err error) {
	span := query.Span
	if e.stride < wire.MaxExportMessages {
		span.To = min(span.To, span.From+e.stride)
	}
	// The error does not go through View, which would halt the replica at damage.
	var readErr error
	if err := e.replicas[q.Shard].View(func(m *queue.Machine) error {
		batch.Data, batch.Next, readErr = m.Export(q.ID, span)
		return ctx.Err()
	}); err != nil {
		return batch, err
	}
	switch {
	case readErr == nil:
		e.stride = min(2*e.stride, wire.MaxExportMessages)
		if span.To < query.Span.To && batch.Data != nil {
			// A stream's chunk goes out whole, even if the shortened span ends inside it.
			_, err = wire.ReadExportBatch(batch.Data, nil, func(stored *wire.Exported, _ *message.Message) {
				batch.Next = max(batch.Next, stored.ID+wire.MessageID(stored.Span))
			})
		}
		return batch, err
	case !errors.Is(readErr, disk.ErrCorrupt):
		return batch, readErr
	case e.stride == 1:
		e.skipped[q]++
		return backup.ExportBatch{Next: span.From + 1}, nil
	}
	e.stride = 1
	return backup.ExportBatch{Next: span.From}, nil
}
