package topology

import (
	"slices"
	"strings"

	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/refusal"
)

const awaitsUpgrade = "which rises once every node has been upgraded"

// FeatureLevel returns the level that the cluster has agreed on.
func (s *State) FeatureLevel() feature.Level { return max(s.level, feature.First) }

// Require is the gate for all that a level adds: it refuses what, such as "redriving
// parked messages", until the cluster has reached the level.
func (s *State) Require(level feature.Level, what string) *refusal.Error {
	if s.FeatureLevel() >= level {
		return nil
	}
	return refuse("%s needs feature level %d, and the cluster is at level %d, %s", what, level, s.FeatureLevel(), awaitsUpgrade)
}

// AwaitsUpgrade reports whether a refusal came from Require. The caller can then add which
// nodes are behind. A State cannot hold that, since those nodes would compute another State.
func AwaitsUpgrade(err *refusal.Error) bool { return strings.HasSuffix(err.Text, awaitsUpgrade) }

// RaiseLevel moves the cluster to a feature level, unless it is there already.
type RaiseLevel struct {
	Level feature.Level
	// Starts is what Layout.Starts returned before the nodes agreed to the level. A node
	// that has started since may run another release, so the command is then refused.
	Starts []Start
}

// Start names one run of a node.
type Start struct {
	Node        NodeID
	Incarnation uint64
}

// Starts returns the latest start of each node that has ever started, by id.
func (l Layout) Starts() (starts []Start) {
	for _, n := range l.nodes {
		if n.Incarnation > 0 {
			starts = append(starts, Start{n.ID, n.Incarnation})
		}
	}
	return starts
}

func (r *RaiseLevel) fields(c *codec.Coder) {
	if c.Reading() {
		r.Level = readLevel(&c.In, "the cluster's feature level")
	} else {
		c.Out = codec.AppendUint(c.Out, uint64(r.Level))
	}
	codec.List(c, &r.Starts, func(s *Start) {
		codec.Ints(c, &s.Node)
		codec.Ints(c, &s.Incarnation)
	})
}

func readLevel(r *codec.Reader, what string) feature.Level {
	return feature.Level(r.Version(what, uint64(feature.Newest)))
}

func (r *RaiseLevel) apply(t *txn) *refusal.Error {
	if r.Level <= t.FeatureLevel() {
		return nil
	}
	if !slices.Equal(r.Starts, t.Layout.Starts()) {
		return refuse("a node has started since the nodes agreed to feature level %d", r.Level)
	}
	t.level, t.changed = r.Level, true
	for _, old := range slices.Collect(t.Queues()) {
		t.reconfigure(old, func(q *Queue) { q.level = r.Level })
	}
	return nil
}
