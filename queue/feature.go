package queue

import (
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
)

// FeatureLevel returns the level that the machine applies entries at.
func (m *Machine) FeatureLevel() feature.Level { return m.featureLevel }

func (m *Machine) raiseLevel(in *codec.Reader) {
	level := feature.Level(in.Version("a shard's feature level", uint64(feature.Newest)))
	if in.Err() == nil {
		m.raiseLevelTo(level)
	}
}

func (m *Machine) raiseLevelTo(level feature.Level) {
	if level > m.featureLevel {
		m.beforeChangingAll()
		m.featureLevel = level
		m.result.NeedsSync = true
		m.startBoundingEffort()
		m.startCarryingKeysOver()
	}
}

// safekeeping is the gate of feature.Safekeeping, for what differs in the commands that
// both levels have. A new command needs no gate, since no earlier log holds it.
func (m *Machine) safekeeping() bool { return m.featureLevel >= feature.Safekeeping }

// startBoundingEffort rebuilds the indexes that feature.Safekeeping keeps in another way.
func (m *Machine) startBoundingEffort() {
	m.bounded = true
	for _, q := range m.queues {
		q.main.retimeAll()
		for d := range q.dispatchers() {
			for _, c := range d.members {
				c.recountAhead()
			}
		}
	}
	// Which shares wait for their pool becomes state, so every replica works it out afresh.
	for _, ep := range sortedValues(m.epochs) {
		for _, p := range sortedValues(ep.pools) {
			p.reopenAll()
		}
	}
}
