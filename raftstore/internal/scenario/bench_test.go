package scenario

import (
	"fmt"
	"testing"
)

// BenchmarkSerialCommit measures one small proposal at a time, with real fsyncs.
func BenchmarkSerialCommit(b *testing.B) {
	for _, nodes := range []int{1, 3} {
		for _, bolt := range []bool{false, true} {
			b.Run(fmt.Sprintf("nodes=%d/bolt=%t", nodes, bolt), func(b *testing.B) {
				c := newCluster(b, nodes)
				c.realDisk, c.group.Bolt = true, bolt
				leader, _ := c.start()
				for b.Loop() {
					_, err := leader.Commit(b.Context(), []byte("item"))
					c.must(err)
				}
			})
		}
	}
}

// BenchmarkFailover measures the time from losing the leader to the next commit.
func BenchmarkFailover(b *testing.B) {
	for name, lose := range map[string]func(*node){"killed": (*node).kill, "silent": (*node).isolate} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				b.StopTimer()
				c := newCluster(b, 3)
				c.group.Preferred = ""
				old, followers := c.start()
				b.StartTimer()
				lose(old)
				c.leader(followers...).commit("item")
				b.StopTimer()
				for _, n := range c.nodes {
					n.kill()
				}
				b.StartTimer()
			}
		})
	}
}
