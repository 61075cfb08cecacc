package shard_test

import (
	"testing"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/test/bubble"
)

func TestANodeThatLeavesAShardTakesItsStateLimitAlong(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := startCluster(t, 3)
		c.level.Store(uint64(feature.Newest))
		leader, followers := c.roles()
		short := followers[0]
		short.on(replicated).ready()
		limited := func() (limited bool) {
			must(t, leader.replicas.Get(replicated).View(func(m *queue.Machine) error {
				limited = m.StateLimitOf(short.id) != 0
				return nil
			}))
			return limited
		}
		state := budget.Account{Pool: short.Budget().Pool(budget.State)}
		state.Set(short.Budget().Limit() / 2)
		eventually(t, "the node has limited the shard's state", limited)

		must(t, short.replicas.Drop(replicated))
		eventually(t, "the limit has ended", func() bool { return !limited() })
	})
}
