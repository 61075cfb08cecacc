package core

import (
	"context"
	"errors"

	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/queue/message"
)

// errRewind says that an offsetReader has to wait, and may not keep its chunks meanwhile.
var errRewind = errors.New("the budget has no room for a reader that waits")

// rewind lets go of all that has been read, and returns once the message at offset is worth
// reading again.
func (r *offsetReader) rewind(ctx context.Context, offset uint64) error {
	c, cost := r.consumer, r.refusedCost
	r.reader.Rewind(offset)
	r.event.Message, r.cursor, r.refusedCost = message.Message{}, message.ChunkCursor{}, 0
	if err := r.await(ctx, r.hasRoom); err != nil || cost == 0 {
		return err
	}
	// Other consumers make room for unsettled deliveries without telling this one.
	for !r.locked(c.mayHoldMore) {
		if !clock.SleepOrWake(ctx, clock.UntilBeat(clock.Beat), r.room) {
			return ctx.Err()
		}
	}
	r.promised = true
	return c.awaitOutflow(ctx, cost)
}
