package failover_test

import (
	"strings"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/budget"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

func TestFollowerThatIsShortOfMemoryStopsOnlyTheLargeSchedule(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		var pools sync.Map
		c := brokertest.StartCluster(t, 3, func(s *settings.Settings) { pools.Store(s.Cluster.Node, s.Budget.Pool(budget.State)) })
		poolOf := func(n *brokertest.Node) *budget.Pool {
			pool, _ := pools.Load(n.Name)
			return pool.(*budget.Pool)
		}
		leader, short, other := c.Nodes[0], c.Nodes[1], c.Nodes[2]
		leader.Declare("large", brokertest.LedHere())
		leader.Declare("small", brokertest.LedHere())
		later := amqp.Publishing{Headers: amqp.Table{"x-deliver-at": leader.Clock.Now().Add(time.Hour).UnixMilli()}}
		for range 300 {
			leader.Publish("", "large", later)
		}
		brokertest.Eventually(t, "a follower counts the schedule", func() bool { return poolOf(short).Used() == 300*16 })

		const otherShards = 1 << 50
		poolOf(short).Add(otherShards)
		brokertest.Eventually(t, "scheduling is refused", func() bool { return !other.Publish("", "large", later) })
		brokertest.Eventually(t, "the leader says why", func() bool { return strings.Contains(leader.Log(), "no memory for more") })
		leader.Kill()
		other.PublishConfirmed("large", "at once")
		if other.Publish("", "large", later) || !other.Publish("", "small", later) {
			t.Fatal("after a failover, want only the large schedule refused")
		}

		poolOf(short).Release(otherShards)
		brokertest.Eventually(t, "scheduling goes on", func() bool { return other.Publish("", "large", later) })
	})
}
