package scenario

import (
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// countSyncs makes each sync of the node's log take so long.
func (n *node) countSyncs(takes time.Duration) *atomic.Int64 {
	var count atomic.Int64
	n.disk.Inject(func(op crashdisk.Op, path string) error {
		if op == crashdisk.OpSync && strings.HasSuffix(path, ".log") {
			count.Add(1)
			time.Sleep(takes)
		}
		return nil
	})
	return &count
}

func TestFollowerThatAQuickMajorityDoesNotNeedSyncsSeldom(t *testing.T) {
	const commits = 100
	for _, c := range []struct {
		sync        time.Duration
		least, most int64
	}{{200 * time.Microsecond, commits, commits + 30}, {3 * time.Millisecond, 2*commits - 20, 2*commits + 10}} {
		runInBubble(t, c.sync.String(), func(t *testing.T) {
			cluster := newCluster(t, 3)
			leader, followers := cluster.start()
			leader.countSyncs(c.sync)
			one, other := followers[0].countSyncs(c.sync), followers[1].countSyncs(c.sync)
			var items []string
			for range 3 { // The leader learns how quick they are.
				time.Sleep(1100 * time.Millisecond)
				items = append(items, leader.commit("warm")...)
			}
			before := one.Load() + other.Load()
			cluster.want(append(items, leader.commit(numbered("a", commits)...)...)...)
			if syncs := one.Load() + other.Load() - before; syncs < c.least || syncs > c.most {
				t.Errorf("with syncs of %v, the followers made %d for %d commits", c.sync, syncs, commits)
			}
		})
	}
}

func TestEitherFollowerCanStallAndCostOnlyAMoment(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, followers := c.start()
		time.Sleep(2 * time.Second)
		var items []string
		for _, f := range append(followers, followers...) {
			items = append(items, leader.commit(numbered("before", 5)...)...)
			resume, began := f.disk.Stall(), time.Now()
			items = append(items, leader.commit(numbered("during", 20)...)...)
			if took := time.Since(began); took > 15*time.Millisecond {
				t.Errorf("the commits took %v of simulated time", took)
			}
			resume()
			c.want(items...)
		}
	})
}

func TestSmallEntriesOverlapOnlyAsFarAsTheMajorityIsSlowerThanTheDisk(t *testing.T) {
	for _, c := range []struct {
		own, others time.Duration
		want        int
	}{{0, 0, 1}, {2 * time.Millisecond, 4 * time.Millisecond, 2}, {8 * time.Millisecond, 8 * time.Millisecond, 1}, {0, 30 * time.Millisecond, 8}} {
		runInBubble(t, c.others.String(), func(t *testing.T) {
			leader, followers := newCluster(t, 3).start()
			leader.countSyncs(c.own)
			followers[0].countSyncs(c.others)
			followers[1].countSyncs(c.others)
			for range 4 {
				time.Sleep(1100 * time.Millisecond)
				leader.commit("a")
			}
			if got := leader.Overlap(); got != c.want {
				t.Errorf("with a sync of %v and answers after %v, %d overlap, want %d", c.own, c.others, got, c.want)
			}
		})
	}
}

func runInBubble(t *testing.T, name string, test func(*testing.T)) {
	t.Run(name, func(t *testing.T) { bubble.Run(t, test) })
}
