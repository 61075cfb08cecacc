package queue

import (
	"slices"

	"github.com/warrenmq/warren/queue/wire"
)

// A machine knows two times, which are the same unless the cluster's clocks have been set back.
// Its own, Machine.now, measures TTLs, delays, timeouts and retention. The time of day is for
// what clients give or see as a date: x-deliver-at, a stream's timestamps and a death's time.

// Time returns that of the last entry.
func (m *Machine) Time() wire.Time { return wire.Time{Now: m.now, Ahead: m.ahead} }

func (m *Machine) timeOfDay() int64 { return m.now - m.ahead }

func (m *Machine) setTime(t wire.Time) {
	sooner := t.Ahead < m.ahead
	m.now, m.ahead = max(m.now, t.Now), t.Ahead
	if !sooner {
		return
	}
	for _, q := range slices.Clone(m.timers) {
		if q.schedule != nil {
			q.beforeChange()
			q.wakeBy(m.now)
		}
	}
}

// scheduleLag returns what turns a time in the queue's schedule into the machine's time.
func (q *queue) scheduleLag() int64 {
	if q.config.DelayQueue {
		return 0
	}
	return q.machine.ahead
}
