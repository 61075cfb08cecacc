package shard_test

import (
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/bubble"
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
	bubble.Run(t, func(t *testing.T) {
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
	})
}

func TestMessagesAreEncodedForTheLevelOfTheCluster(t *testing.T) {
	onBothLogs(t, func(t *testing.T, n *node, id shard.ID) {
		q := n.on(id)
		for _, level := range []feature.Level{feature.First, feature.Safekeeping, feature.Safekeeping} {
			n.cluster.level.Store(uint64(level))
			q.link.Publish(new(shard.Publisher), 0, []shard.Queue{q.queue}, &message.Message{Properties: []byte{0, 0}, Described: true})
			q.ready() // Ends the batch.
		}
		var described []bool
		must(t, n.replicas.Get(id).View(func(m *queue.Machine) error {
			_, _, err := m.Browse(q.queue.ID, queue.BrowseQuery{States: wire.Ready, Limit: 3}, func(b *queue.Browsed) bool {
				described = append(described, b.Message.Described)
				return true
			})
			return err
		}))
		if want := []bool{false, true, true}; !slices.Equal(described, want) {
			t.Fatalf("the second level's flag was stored as %v, want %v", described, want)
		}
	})
}
