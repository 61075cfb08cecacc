package shard_test

import (
	"testing"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/feature"
)

func TestShardRisesWithTheFirstCommandAfterItsCluster(t *testing.T) {
	for name, use := range map[string]func(target){
		"request": func(q target) { q.ready() },
		"publish": func(q target) {
			s := q.sender()
			s.send(1, 10)
			s.wantAllConfirmed()
		},
	} {
		t.Run(name, func(t *testing.T) {
			onBothLogs(t, func(t *testing.T, n *node, id shard.ID) {
				want := func(level feature.Level) {
					t.Helper()
					if got := n.replicas.Get(id).FeatureLevel(); got != level {
						t.Fatalf("the shard is at level %d, want %d", got, level)
					}
				}
				use(n.on(id))
				want(feature.First)

				n.cluster.level.Store(uint64(feature.Newest))
				use(n.on(id))
				want(feature.Newest)

				// The level is in the shard's own files.
				n.cluster.level.Store(uint64(feature.First))
				n.kill()
				n.start()
				n.on(id).ready()
				want(feature.Newest)
			})
		})
	}
}

func TestLevelThatWasLostWithAnEpochIsSentInTheNext(t *testing.T) {
	t.Parallel()
	c := startCluster(t, 3)
	home, other := c.nodes[0], c.nodes[1]
	classic := shard.Local(home.id)
	other.on(classic).ready()
	home.kill()
	c.level.Store(uint64(feature.Newest))
	if _, err := other.on(classic).inspect(); err == nil {
		t.Fatal("a shard that is down answered")
	}

	home.start()
	eventually(t, "the shard answers", func() bool {
		_, err := other.on(classic).inspect()
		return err == nil
	})
	if got := home.replicas.Get(classic).FeatureLevel(); got != feature.Newest {
		t.Fatalf("the shard is at level %d", got)
	}
}
