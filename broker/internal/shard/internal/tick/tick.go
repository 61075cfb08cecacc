// Package tick paces the periodic work of links and replicas. They count their waits in
// ticks, so a node that was itself frozen does not blame its peers for the time that it lost.
package tick

import (
	"context"
	"sync"
	"time"

	"github.com/warrenmq/warren/internal/clock"
)

// PerSecond is the rate of ticks.
const PerSecond = 4

// Start calls work at each tick, on one goroutine. Stop returns once the last call has ended.
func Start(work func()) (stop func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var ticker sync.WaitGroup
	ticker.Go(func() {
		for clock.Sleep(ctx, clock.UntilBeat(time.Second/PerSecond)) {
			work()
		}
	})
	return func() {
		cancel()
		ticker.Wait()
	}
}
