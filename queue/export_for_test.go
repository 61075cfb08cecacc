package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/queue/internal/keyset"
)

// LimitKeys lowers the limits on deduplication keys to what a test can reach.
func (m *Machine) LimitKeys(perQueue, perShard int64) {
	m.keys.Limits = keyset.Limits{Set: perQueue, Index: perShard}
}

// Snapshot encodes the state at one go, which is what a Capture must amount to.
func (m *Machine) Snapshot() []byte { return codec.Encode(m.code) }

// CaptureAt is Capture with gaps and strides as small as a test's state needs.
func (m *Machine) CaptureAt(pace codec.Pace) *Capture { return m.captureAt(pace) }

// MeasureAll is Footprint without the record of which queues have changed.
func (m *Machine) MeasureAll() (bytes int64) {
	for _, q := range m.queues {
		bytes += q.measure()
	}
	return bytes
}
