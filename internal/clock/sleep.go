package clock

import (
	"context"
	"time"
)

// Sleep waits for d of real time, or until ctx ends, and reports whether ctx is
// still alive.
func Sleep(ctx context.Context, d time.Duration) bool { return SleepOrWake(ctx, d, nil) }

// SleepOrWake is Sleep, but it also returns as soon as it can receive from wake.
func SleepOrWake(ctx context.Context, d time.Duration, wake <-chan struct{}) bool {
	select {
	case <-time.After(d):
	case <-wake:
	case <-ctx.Done():
	}
	return ctx.Err() == nil
}
