package core

import (
	"testing"
	"time"
)

// floodFor plays a publisher that can send 40,000 messages a second against consumers, whose rate
// may depend on the share of the time that it waits. It returns what it sent, and the last backlog.
func floodFor(length time.Duration, backlog float64, consumed func(waiting bool) float64) (sent, left float64) {
	const stride = floodStride * time.Second / 40_000
	var b brake
	var delivered float64
	start := time.Unix(1e9, 0)
	now, looked := start, start
	pass := func(d time.Duration, waiting bool) {
		taken := min(backlog, consumed(waiting)*d.Seconds())
		now, backlog, delivered = now.Add(d), backlog-taken, delivered+taken
	}
	for now.Sub(start) < length {
		sent, backlog = sent+floodStride, backlog+floodStride
		pass(stride, false)
		pass(b.delay(now, floodStride), true)
		if now.Sub(looked) >= lookInterval {
			looked = now
			b.look(now, uint64(backlog), uint64(delivered))
		}
	}
	return sent, backlog
}

func TestOnlyAPublisherThatIsALittleQuickerThanItsConsumersIsBraked(t *testing.T) {
	const length, unbraked = 10 * time.Second, 400_000
	steady := func(rate float64) func(bool) float64 { return func(bool) float64 { return rate } }
	sharing := func(waiting bool) float64 { return map[bool]float64{false: 25_000, true: 65_000}[waiting] }
	for name, c := range map[string]struct {
		backlog                float64
		consumed               func(waiting bool) float64
		leastSent, mostBacklog float64
	}{
		"they nearly keep up":       {0, steady(34_000), 335_000, 1500},
		"they share its processors": {0, sharing, 300_000, 1500},
		"they keep up":              {0, steady(50_000), unbraked, floodStride},
		"there are none":            {0, steady(0), unbraked, 2 * unbraked},
		"they are much slower":      {0, steady(15_000), unbraked, 2 * unbraked},
		"they are far behind":       {100_000, steady(34_000), unbraked, 2 * unbraked},
		"braking does not help":     {0, steady(24_000), 0.93 * unbraked, 2 * unbraked},
	} {
		if sent, backlog := floodFor(length, c.backlog, c.consumed); sent < c.leastSent || backlog > c.mostBacklog {
			t.Errorf("%s: %.0f were sent, and %.0f are left", name, sent, backlog)
		}
	}
}
