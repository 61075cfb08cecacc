package disk

import (
	"context"
	"errors"
	"log/slog"
	"time"

	"github.com/warrenmq/warren/internal/clock"
)

// roomRetry is how often work that has found the disk full is tried again.
const roomRetry = 100 * time.Millisecond

// UntilRoom repeats work for as long as it finds the disk full, and logs that once for
// whatever waits. If ctx ends first, the error has both causes.
func UntilRoom(ctx context.Context, log *slog.Logger, waiting string, work func() error) error {
	err := work()
	if !IsFull(err) {
		return err
	}
	log.Error("The disk is full: "+waiting+" waits until there is room", "error", err)
	for IsFull(err) {
		if !clock.Sleep(ctx, roomRetry) {
			return errors.Join(context.Cause(ctx), err)
		}
		err = work()
	}
	if err == nil {
		log.Info("The disk has room again: " + waiting + " goes on")
	}
	return err
}
