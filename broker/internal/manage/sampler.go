package manage

import (
	"context"
	"time"

	"github.com/warrenmq/warren/broker/internal/stats"
	"github.com/warrenmq/warren/internal/clock"
)

const (
	// historyPoints is about 16 MiB: a full hour for 1,500 queues that never rest.
	historyPoints = 1 << 18
	ticksPerThin  = 12
)

// sampler records this node's counts at each tick, so that rates and charts have a past.
type sampler struct {
	clock   clock.Clock
	history *stats.History
	clients *clientTracker
	queues  *queueTrackers
	order   *queueOrder
}

// start takes the baseline, and then samples on a goroutine of its own until stop is called.
// stop does not wait for that goroutine, which may hang with a shard's disk.
func (s *sampler) start(now time.Time) (stop func()) {
	ctx, stop := context.WithCancel(context.Background())
	s.queues.takeBaseline(ctx)
	due := make(chan struct{}, 1)
	timer := s.clock.AfterFunc(untilTick(now), func() { due <- struct{}{} })
	go func() {
		defer timer.Stop()
		for tick := 1; ; tick++ {
			select {
			case <-ctx.Done():
				return
			case <-due:
			}
			now := s.clock.Now()
			timer.Reset(untilTick(now))
			s.sample(ctx, now, tick%ticksPerThin == 0)
		}
	}()
	return stop
}

func untilTick(now time.Time) time.Duration {
	return now.Truncate(stats.Interval).Add(stats.Interval).Sub(now)
}

func (s *sampler) sample(ctx context.Context, now time.Time, thin bool) {
	ctx, cancel := context.WithTimeout(ctx, stats.Interval/2)
	defer cancel()
	s.clients.sample(now, thin)
	s.queues.sample(ctx, thin)
	s.history.Tick(now)
	if thin {
		s.order.releaseIfUnused()
	}
}
