package migrate

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
)

// offsetsAtOnce bounds the stored offsets that wait for an export batch.
const offsetsAtOnce = 4096

var errStreamFull = errors.New("the stream has no room")

// copier adds to the copy of a stream, in whichever protocol that is read. Each export batch also
// says how far the copy has got, so a run goes on exactly where the last one ended.
type copier struct {
	*migration
	queue  *sourceQueue
	origin string

	batch   *wire.ExportBatch
	step    wire.Step // Its Through is the offset that is to be read next.
	records int64     // In the batch.

	displaced, unplaced, missed uint64
}

// markOf identifies a message by its body, which both protocols give alike. Only the stream
// protocol gives a time. The bit above the checksum tells a mark from none.
func markOf(offset uint64, time int64, body []byte) wire.Mark {
	return wire.Mark{Offset: offset, Time: uint64(time), Checksum: 1<<32 | uint64(crc32.ChecksumIEEE(body))}
}

// findOrigin returns the name under which Warren's stream knows the source, and how far it has
// got. That comes from the cluster's id, since each node of a cluster that was given no name
// answers with its own. A copy that the first release began goes by the name all the same.
func (m *migration) findOrigin(ctx context.Context, q *sourceQueue) (origin string, receipt admin.Imported, err error) {
	for _, name := range []string{m.overview.Cluster, cmp.Or(m.clusterID, m.overview.Cluster)} {
		origin = fmt.Sprintf("warren-migrate-%.8x", sha256.Sum256([]byte(name)))
		if receipt, err = m.store(ctx, q.queueName, &wire.ExportBatch{Origin: origin}); err != nil || receipt.NextOffset > 0 {
			break
		}
	}
	return origin, receipt, err
}

func (m *migration) copyStream(ctx context.Context, s *source, q *sourceQueue) error {
	origin, receipt, err := m.findOrigin(ctx, q)
	if err != nil {
		return err
	}
	c := &copier{migration: m, queue: q, origin: origin, batch: &wire.ExportBatch{Origin: origin}}
	c.step = wire.Step{From: receipt.NextOffset, Through: receipt.NextOffset, Last: wire.Mark(receipt.Last)}
	m.total -= min(q.Ready, int64(receipt.NextOffset)) // An earlier run copied them.
	if m.stream != nil {
		err = c.readChunks(ctx)
	} else {
		err = c.readOverAMQP(ctx, s)
	}
	if c.displaced > 0 {
		m.say("Note: %d messages of %s have other offsets than at the source, because Warren's stream has other messages too.", c.displaced, q)
	}
	if c.unplaced > 0 {
		m.say("Note: stored offsets of %s were left out, because Warren's stream has other messages too, which their readers would skip.", q)
	}
	if q.full = errors.Is(err, errStreamFull); q.full || interrupted(ctx, err) {
		err = nil
	}
	if c.missed > 0 {
		err = errors.Join(err, fmt.Errorf("the source's retention removed %d offsets before they were copied", c.missed))
	}
	return err
}

// lastCopied returns the offset at which the source must still have what was copied last.
// A copy by the first release has no mark.
func (c *copier) lastCopied() uint64 {
	if c.step.Last == (wire.Mark{}) {
		return c.step.From - 1
	}
	return c.step.Last.Offset
}

// recognises reports whether the source's message at lastCopied is the one that was copied.
func (c *copier) recognises(found wire.Mark) bool {
	last := c.step.Last
	return last == wire.Mark{} || last.Checksum == found.Checksum && (last.Time == found.Time || last.Time == 0 || found.Time == 0)
}

// restart copies the source from its start, behind what Warren has.
func (c *copier) restart() {
	c.say("Note: %s at the source is another stream than the one that was copied before. Warren keeps the old messages, and the new ones go after them.", c.queue)
	c.step.Restart, c.step.Through, c.step.Last = true, 0, wire.Mark{}
}

// startAt is told the source's oldest offset. Those before it are missed only if an earlier
// run had stopped among them.
func (c *copier) startAt(first uint64) {
	if c.step.Through > 0 && first > c.step.Through {
		c.missed += first - c.step.Through
	}
	c.step.Through = max(c.step.Through, first)
}

// add takes the next message, or native chunk. last describes its last message.
func (c *copier) add(ctx context.Context, m *message.Message, records uint32, last wire.Mark) error {
	c.batch.AddAt(m, c.step.Through, records, int64(last.Time))
	c.step.Through, c.step.Last, c.records = c.step.Through+uint64(records), last, c.records+int64(records)
	if c.batch.Full() {
		return c.flush(ctx)
	}
	return nil
}

func (c *copier) flush(ctx context.Context) error {
	if c.step.Through == c.step.From && c.batch.Len() == 0 && len(c.step.Offsets) == 0 && !c.step.Restart {
		return nil
	}
	c.batch.Step = &c.step
	receipt, err := c.store(ctx, c.queue.queueName, c.batch)
	if err != nil {
		return err
	} else if receipt.NextOffset != c.step.Through || receipt.Stored < uint64(c.batch.Len()) {
		return errStreamFull
	}
	c.countCarried(c.queue, c.records)
	c.displaced, c.unplaced = c.displaced+receipt.Displaced, c.unplaced+receipt.Unplaced
	c.step = wire.Step{From: c.step.Through, Through: c.step.Through, Last: c.step.Last}
	c.batch, c.records = &wire.ExportBatch{Origin: c.origin}, 0
	return nil
}
