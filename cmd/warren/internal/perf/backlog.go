package perf

import (
	"context"

	"github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp"
)

const (
	// firstSteps are enough to tell how many more the rest of the time will take.
	firstSteps = 1000
	// mostStepBytes bounds what one filling adds, where each message counts as a KiB at least.
	mostStepBytes = 256 << 20
	// Spare messages are never taken. Without them the last steps would wait for what the broker
	// has set aside for workers that have finished.
	spareMessages = 2000
	spareBytes    = 16 << 20
	fillWindow    = 1000
)

// backlog is a queue from which steps take messages. It is filled while the clock is stopped,
// with only as many as the broker's pace calls for, since filling a slow broker takes long.
type backlog struct {
	*stepper
	queue        string
	spare, added uint64
	taken        receipts
}

// newBacklog is told how many messages the workers' prefetch holds. It never returns nil.
func (s *stepper) newBacklog(prefetched int) (b *backlog, err error) {
	b = &backlog{stepper: s, spare: uint64(prefetched + min(spareMessages, spareBytes/s.size))}
	if b.queue, err = s.declareQueue(s.owner, 0); err == nil {
		err = callAll(s.owner, &amqp.ConfirmSelect{})
	}
	return b, err
}

// stepsToFillFor returns how many steps the next stretch is to have messages for.
func (b *backlog) stepsToFillFor() uint64 {
	steps := float64(firstSteps)
	if b.took > 0 {
		const margin = 1.25
		steps = max(steps, margin*float64(b.steps)*float64(b.duration-b.took)/float64(b.took))
	}
	return uint64(min(steps, float64(max(1, mostStepBytes/max(b.size, 1<<10)))))
}

// fill returns once the messages for so many steps since the start have been confirmed, or ctx ends.
func (b *backlog) fill(ctx context.Context, steps uint64) error {
	var unconfirmed []*amqp091.DeferredConfirmation
	for total := steps + b.spare; ctx.Err() == nil && (b.added < total || len(unconfirmed) > 0); b.moved.Add(1) {
		if b.added == total || len(unconfirmed) == fillWindow {
			if err := b.owner.await(unconfirmed[0]); err != nil {
				return err
			}
			unconfirmed = unconfirmed[1:]
			continue
		}
		confirm, err := b.owner.channel.PublishWithDeferredConfirm("", b.queue, false, false, b.owner.numbered(b.added))
		if err != nil {
			return err
		}
		unconfirmed, b.added = append(unconfirmed, confirm), b.added+1
	}
	return nil
}

// take acks a message, unless there was an error in getting it.
func (b *backlog) take(d *amqp091.Delivery, err error) error {
	if err != nil {
		return err
	}
	if err := b.taken.add(d); err != nil {
		return err
	}
	return d.Ack(false)
}

func (b *backlog) verify(steps uint64) error { return b.awaitDepth(b.queue, b.added-steps) }
