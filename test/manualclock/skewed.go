package manualclock

import (
	"sync/atomic"
	"time"

	"github.com/warrenmq/warren/internal/clock"
)

// Skewed is one machine's view of a clock that several share: time passes alike for all,
// but this one may be set wrong.
type Skewed struct {
	clock.Clock
	skew atomic.Int64
}

// Now implements clock.Clock. It has no monotonic reading, which would hide that the clock was set.
func (s *Skewed) Now() time.Time { return s.Clock.Now().Round(0).Add(time.Duration(s.skew.Load())) }

// SetSkew sets the wall clock so far ahead of the true time, or behind it. No timer notices.
func (s *Skewed) SetSkew(skew time.Duration) { s.skew.Store(int64(skew)) }
