package topology_test

import (
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/lists"
)

func (s *site) declareThroughAny(random *rand.Rand, queues int) {
	for range queues {
		s.declare(topology.Placement{Origin: s.Nodes()[random.IntN(len(s.Nodes()))].ID})
	}
}

// shares returns how many replicas each node has, and how many shards it leads.
func (s *site) shares() (replicas, leads []int) {
	for _, n := range s.Nodes() {
		replicas = append(replicas, s.Replicas(n.ID))
		leads = append(leads, lists.Count(s.Shards(), func(shard *topology.Shard) bool { return shard.Preferred == n.ID }))
	}
	return replicas, leads
}

func gap(counts []int) int { return slices.Max(counts) - slices.Min(counts) }

// A follower applies every entry too, so a node's work goes by its replicas as well as by what it leads.
func TestEveryNodeOfANewClusterGetsAsManyReplicas(t *testing.T) {
	for seed := range uint64(120) {
		s := newSite(t, 4+int(seed%6))
		s.declareThroughAny(rand.New(rand.NewPCG(seed, 0)), 2*len(s.Nodes()))
		if replicas, leads := s.shares(); gap(replicas) > 0 || gap(leads) > 0 {
			t.Errorf("seed %d: the nodes have %v replicas and lead %v shards", seed, replicas, leads)
		}
	}
}

// grownSite has had three nodes, and then up to seven. Each has had its turn to lead new queues.
func grownSite(t *testing.T, seed uint64, level feature.Level) *site {
	random, s := rand.New(rand.NewPCG(seed, 0)), newSite(t, 3)
	s.level = level
	s.declareThroughAny(random, 3+random.IntN(9))
	for i := range 1 + seed%4 {
		s.grow(fmt.Sprint("added", i))
	}
	for range 1 + random.IntN(2) {
		s.declareThroughAny(random, random.IntN(2)*20)
		s.must(topology.LayoutChange{Event: topology.Rebalanced})
		s.settle()
	}
	s.declareThroughAny(random, 20)
	s.must(topology.LayoutChange{Event: topology.Rebalanced})
	s.settle()
	return s
}

func TestRebalanceLeavesEveryNodeOfAGrownClusterOneShardToLead(t *testing.T) {
	for seed := range uint64(200) {
		if replicas, leads := grownSite(t, seed, feature.Newest).shares(); gap(replicas) > 0 || gap(leads) > 0 {
			t.Errorf("seed %d: the nodes have %v replicas and lead %v shards", seed, replicas, leads)
		}
	}
}

func TestFirstLevelPlacesShardsAsTheFirstReleaseDid(t *testing.T) {
	const released = 0xd16a1e45
	var layouts []byte
	for seed := range uint64(200) {
		layouts = grownSite(t, seed, feature.First).Append(layouts)
	}
	if got := crc32.ChecksumIEEE(layouts); got != released {
		t.Errorf("the layouts have the checksum %#x, so logs of the first release would replay to other shards", got)
	}
}
