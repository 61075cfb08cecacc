package queue

import "github.com/warrenmq/warren/queue/internal/keyset"

// LimitKeys lowers the limits on deduplication keys to what a test can reach.
func (m *Machine) LimitKeys(perQueue, perShard int64) {
	m.keys.Limits = keyset.Limits{Set: perQueue, Index: perShard}
}
