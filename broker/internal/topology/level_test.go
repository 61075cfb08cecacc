package topology_test

import (
	"bytes"
	"os"
	"testing"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
)

func start(incarnation uint64) *topology.ChangeLayout {
	return &topology.ChangeLayout{Change: topology.LayoutChange{Event: topology.NodeStarted, Node: 1, Name: "n", Incarnation: incarnation}}
}

func TestLevelDoesNotRiseOverANodeThatHasStartedSinceItAgreed(t *testing.T) {
	s := mustApply(t, oneNode(t), start(1))
	commands, err := topology.Decode(topology.Encode(&topology.RaiseLevel{Level: feature.Newest, Starts: s.Layout.Starts()}))
	if err != nil {
		t.Fatal(err)
	}
	if next, result := mustApply(t, s, start(2)).Apply(commands...); result.Err == nil || next.FeatureLevel() != feature.First {
		t.Errorf("the level is %d after %+v", next.FeatureLevel(), result)
	}
	if level := mustApply(t, s, commands...).FeatureLevel(); level != feature.Newest {
		t.Errorf("the level is %d without a start in between", level)
	}
}

func TestQueueHasOneConfigAtALevelHoweverItGotThere(t *testing.T) {
	orders, raise := declare("orders", table(t, `{"x-queue-type":"quorum"}`)), &topology.RaiseLevel{Level: feature.Newest}
	before := mustApply(t, oneNode(t), orders)
	raised := mustApply(t, before, raise)
	restored, err := topology.Restore(raised.Snapshot())
	if err != nil {
		t.Fatal(err)
	}
	want := mustApply(t, oneNode(t), raise, orders).QueueByID(1).Config()
	for how, s := range map[string]*topology.State{"raised": raised, "restored": restored} {
		q := s.QueueByID(1)
		if s.FeatureLevel() != feature.Newest || q.Config() != want {
			t.Errorf("%s: level %d and %+v, want %+v", how, s.FeatureLevel(), q.Config(), want)
		}
		if old := before.QueueByID(1); (q.ConfigVersion > old.ConfigVersion) != (want != old.Config()) {
			t.Errorf("%s: version %d of %+v follows version %d of %+v", how, q.ConfigVersion, want, old.ConfigVersion, old.Config())
		}
	}
}

// The first release wrote testdata/first-release.snapshot, from the same commands.
func TestSnapshotAtTheFirstLevelIsThatOfTheFirstRelease(t *testing.T) {
	released, err := os.ReadFile("testdata/first-release.snapshot")
	if err != nil {
		t.Fatal(err)
	}
	s := mustApply(t, oneNode(t), start(1), declare("orders", table(t, `{"x-queue-type":"quorum"}`)), declare("plain", nil),
		policy("short", "^o", table(t, `{"max-length":5}`), false))
	if got := s.Snapshot(); !bytes.Equal(got, released) {
		t.Errorf("the snapshot is\n%q, and the first release writes\n%q", got, released)
	}
}
