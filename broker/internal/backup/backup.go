// Package backup copies a running cluster's definitions and messages to a file, and
// such a file into an empty cluster.
//
// A backup stops nothing, so it is not of one instant. Its first pass copies every
// message that is there at the start and still there when it is reached. One that has
// gone elsewhere by then, as a dead letter does, has a new id there, and further passes
// copy the new ids until there are none. So a message may be in the file twice, and is
// missing only if it was consumed, or changed places during the last pass.
//
// Both directions hold a few export batches at a time, on the caller's goroutine.
package backup

import (
	"cmp"
	"context"
	"crypto/sha256"
	"io"
	"slices"
	"time"

	"github.com/warrenmq/warren/broker/backupfile"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/wire"
)

const (
	// maxPasses ends a backup even if publishers keep adding messages.
	maxPasses = 5
	// marksAtOnce is how many queues of a shard are asked about together.
	marksAtOnce = 256
)

// Mark is what a queue holds at one moment.
type Mark struct {
	Spans     []wire.Span `json:",omitempty"`
	Positions []byte      `json:",omitempty"`
}

// ReadMarks returns a Mark for each of the queues.
func ReadMarks(r *replica.Replica, queues []wire.ID) ([]Mark, error) {
	marks := make([]Mark, len(queues))
	return marks, r.ViewMessages(func(m *queue.Machine) (err error) {
		for i := 0; i < len(queues) && err == nil; i++ {
			marks[i].Spans = m.Extent(queues[i])
			marks[i].Positions, err = m.ExportPositions(queues[i])
		}
		return err
	})
}

// ExportQuery asks for the first messages of a span.
type ExportQuery struct {
	Queue wire.ID
	Span  wire.Span
}

// ExportBatch answers an ExportQuery. The rest of the span starts at Next.
type ExportBatch struct {
	Data []byte
	Next wire.MessageID
}

// ReadExportBatch copies the first messages of a span, and leaves them in their queue.
func ReadExportBatch(r *replica.Replica, q ExportQuery) (p ExportBatch, err error) {
	err = r.ViewMessages(func(m *queue.Machine) error {
		p.Data, p.Next, err = m.Export(q.Queue, q.Span)
		return err
	})
	return p, err
}

// Source is a cluster to copy. Its functions ask the leader of the queue's shard.
type Source struct {
	Taken       time.Time
	Definitions []byte
	Queues      []*topology.Queue
	Marks       func(context.Context, *topology.Queue, []wire.ID) ([]Mark, error)
	ExportBatch func(context.Context, *topology.Queue, ExportQuery) (ExportBatch, error)
}

// QueuesOf returns the queues that a backup holds, shard by shard. An exclusive one
// would have no connection to belong to.
func QueuesOf(state *topology.State) []*topology.Queue {
	queues := slices.DeleteFunc(slices.Collect(state.Queues()), (*topology.Queue).Exclusive)
	// Streams go first, so that no restored dead letter takes an offset of theirs.
	rank := func(q *topology.Queue) int {
		if q.Type == topology.Stream {
			return 0
		}
		return 1
	}
	slices.SortFunc(queues, func(a, b *topology.Queue) int {
		return cmp.Or(cmp.Compare(rank(a), rank(b)), cmp.Compare(a.Shard, b.Shard), cmp.Compare(a.ID, b.ID))
	})
	return queues
}

// copied is how much of a queue the file has.
type copied struct {
	named     bool
	spans     []wire.Span
	positions [sha256.Size]byte
}

type copier struct {
	Source
	file  *backupfile.Writer
	done  []copied
	found bool // This pass has met a new id.
}

// Write writes the file. If it fails, the file ends with the reason.
func (s Source) Write(ctx context.Context, out io.Writer) (err error) {
	c := &copier{Source: s, file: backupfile.NewWriter(out, s.Taken, s.Definitions), done: make([]copied, len(s.Queues)), found: true}
	for pass := 0; pass < maxPasses && c.found && err == nil; pass++ {
		c.found = false
		err = c.pass(ctx)
	}
	return cmp.Or(err, c.file.End(err))
}

func (c *copier) pass(ctx context.Context) error {
	for first := 0; first < len(c.Queues); {
		var ids []wire.ID
		for _, q := range c.Queues[first:min(first+marksAtOnce, len(c.Queues))] {
			if q.Shard != c.Queues[first].Shard {
				break
			}
			ids = append(ids, q.ID)
		}
		marks, err := c.Marks(ctx, c.Queues[first], ids)
		for i := 0; i < len(marks) && err == nil; i++ {
			err = c.copyQueue(ctx, c.Queues[first+i], marks[i], &c.done[first+i])
		}
		if err != nil {
			return err
		}
		first += len(ids)
	}
	return nil
}

func (c *copier) copyQueue(ctx context.Context, q *topology.Queue, mark Mark, done *copied) error {
	fresh, positions := without(mark.Spans, done.spans), sha256.Sum256(mark.Positions)
	moved := mark.Positions != nil && positions != done.positions
	if len(fresh) == 0 && !moved && (done.named || !q.Paused) {
		return nil
	}
	*done = copied{true, mark.Spans, positions}
	if err := c.file.Queue(backupfile.Queue{VHost: q.VHost, Name: q.Name, DelayQueue: q.DelayQueue, Paused: q.Paused}); err != nil {
		return err
	}
	for _, span := range fresh {
		for c.found = true; span.From < span.To; {
			batch, err := c.ExportBatch(ctx, q, ExportQuery{q.ID, span})
			if err == nil && batch.Data != nil {
				err = c.file.ExportBatch(batch.Data)
			}
			if err != nil {
				return err
			}
			span.From = batch.Next
		}
	}
	if moved {
		return c.file.ExportBatch(mark.Positions)
	}
	return nil
}

// without returns what an extent has beyond an earlier one of the same queue.
func without(spans, earlier []wire.Span) (fresh []wire.Span) {
	for _, span := range spans {
		for _, old := range earlier {
			if old.From <= span.From && span.From < old.To {
				span.From = old.To
			}
		}
		if span.From < span.To {
			fresh = append(fresh, span)
		}
	}
	return fresh
}
