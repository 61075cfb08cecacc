package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math"
	"time"

	"github.com/warrenmq/warren/internal/clock"
)

// drainGuarded moves a quorum queue so that no message is dropped for its delivery limit,
// wherever the run ends. Such a message goes to the queue's own dead-letter exchange if that
// is sure to keep it (deadletters.go), or to a rescue queue if there is none (rescue.go).
func (v *mover) drainGuarded(ctx context.Context) error {
	q := v.queue
	if err := v.findRescue(ctx, q); err != nil {
		return err
	}
	inherited := q.rescue != nil
	if inherited {
		if err := v.takeOverRescue(ctx); err != nil {
			return err
		}
	}
	if q.Ready > 0 && q.isQuorum() && v.roundSize(1) > 0 {
		if err := v.guard(ctx); err != nil && !v.unguarded {
			return unguarded(err)
		}
	}
	// What has been given back may not have been dead-lettered yet. The run's end sees to that.
	if err := v.drain(ctx, q); err != nil || q.rescue == nil || v.gaveBack {
		return err
	}
	return v.endRescue(ctx, inherited)
}

func unguarded(why error) error {
	return fmt.Errorf("a message that went back to the source could pass its delivery limit, so none is taken without --unguarded: %w", why)
}

func (v *mover) guard(ctx context.Context) error {
	q := v.queue
	rules, err := v.rulesOf(ctx, q.queueName)
	_, deadLetters := rules.text("dead-letter-exchange")
	switch {
	case err != nil || !rules.hasDeliveryLimit() || rules.Policy == rescueOf(q.queueName).Name:
		return err
	case deadLetters:
		if err := v.checkDeadLetters(ctx, q.queueName, &rules); err != nil || v.receipt.RoomBytes == math.MaxInt64 || v.unguarded {
			return err
		}
		return v.checkAllFit(ctx)
	case v.source.noLock != nil:
		return fmt.Errorf("the source's user must be able to declare and read queues named %s*: %w", rescuePrefix, v.source.noLock)
	}
	return v.addRescue(ctx, q, rules.Policy)
}

// checkAllFit is for a queue with a limit in bytes in Warren. Each run would take the first
// message that does not fit and give it back, until the source dead-lettered it.
func (v *mover) checkAllFit(ctx context.Context) error {
	for deadline := time.Now().Add(patience); time.Now().Before(deadline); {
		size, err := v.readySize(ctx)
		if err != nil {
			return err
		} else if size.Bytes > v.receipt.RoomBytes {
			return fmt.Errorf("it has %d bytes, and its limit in Warren leaves room for %d; make room for them all", size.Bytes, v.receipt.RoomBytes)
		} else if size.Messages >= v.queue.Ready {
			return nil
		}
		clock.Sleep(ctx, quiet)
		if err := cmp.Or(ctx.Err(), count(v.source, v.queue)); err != nil {
			return err
		}
	}
	return errors.New("it has a limit in bytes in Warren, and the source's statistics do not give its size")
}

// foretellGuard warns of an empty queue too, since it may have messages by the real run.
func (m *migration) foretellGuard(ctx context.Context, q *sourceQueue) {
	rules, err := m.rulesOf(ctx, q.queueName)
	if _, deadLetters := rules.text("dead-letter-exchange"); deadLetters && rules.hasDeliveryLimit() {
		err = m.checkDeadLetters(ctx, q.queueName, &rules)
	}
	if err != nil && !m.unguarded && ctx.Err() == nil {
		m.say("Warning: %s would not be moved: %s.", q, printable(unguarded(err).Error()))
	}
}

// takeOverRescue moves what an earlier run has left, which is older than the queue's messages.
func (v *mover) takeOverRescue(ctx context.Context) (err error) {
	if v.outdated, err = v.isOutdated(ctx, v.queue.rescue); err != nil {
		return err
	} else if !v.outdated {
		return v.drain(ctx, v.queue.rescue)
	}
	return v.endRescue(ctx, true)
}

// endRescue empties and removes the rescue queue. If that is inherited from a killed run, the
// source first gets time to take back what that run was holding. Its connection had ended
// when this run got the lock.
func (v *mover) endRescue(ctx context.Context, inherited bool) (err error) {
	if inherited {
		if err := v.awaitCounts(ctx, v.source.lockedAt); err != nil {
			return err
		}
	}
	rescue := v.queue.rescue
	if err := v.restorePolicy(ctx, rescue); err != nil {
		return err
	}
	if v.outdated, err = v.isOutdated(context.WithoutCancel(ctx), rescue); err != nil {
		return err
	}
	if err := v.drain(ctx, rescue); err != nil {
		return err
	}
	return v.removeRescue(ctx, v.source, v.queue)
}
