package topology_test

import (
	"fmt"
	"math/rand/v2"
	"reflect"
	"slices"
	"testing"

	"github.com/warrenmq/warren/broker/internal/topology"
	"github.com/warrenmq/warren/internal/codec"
	"github.com/warrenmq/warren/internal/feature"
)

// site is a layout together with the shard leaders that act on it.
type site struct {
	t *testing.T
	topology.Layout
	level feature.Level
}

func newSite(t *testing.T, nodes int) *site {
	s := &site{t: t, level: feature.Newest}
	founded := topology.LayoutChange{Event: topology.ClusterFounded, ClusterID: "c"}
	for i := range nodes {
		founded.Founders = append(founded.Founders, topology.Node{ID: topology.NodeID(i + 1), Name: fmt.Sprint("n", i+1)})
	}
	s.must(founded)
	return s
}

func (s *site) try(c topology.LayoutChange) (err error) {
	s.Layout, _, err = s.Change(c, s.level)
	return err
}

func (s *site) must(c topology.LayoutChange) {
	s.t.Helper()
	if err := s.try(c); err != nil {
		s.t.Fatal(err)
	}
}

func (s *site) grow(name string) {
	s.must(topology.LayoutChange{Event: topology.NodeAdded, Name: name})
	n, _ := s.NodeNamed(name)
	s.must(topology.LayoutChange{Event: topology.NodeStarted, Node: n.ID, Name: name})
}

func (s *site) declare(p topology.Placement) *topology.Shard {
	var id topology.ShardID
	p.Replicated, p.Level = true, s.level
	s.Layout, id = s.Place(p)
	shard, _ := s.Shard(id)
	return shard
}

// step reports one member's progress, and whether there was any to report.
func (s *site) step() bool {
	for _, shard := range s.Shards() {
		for _, role := range []topology.Role{topology.Lost, topology.Joining, topology.Leaving} {
			for _, m := range shard.Members {
				if m.Role == role {
					event := map[bool]topology.Event{true: topology.ReplicaPromoted, false: topology.ReplicaEvicted}[role == topology.Joining]
					s.must(topology.LayoutChange{Event: event, Shard: shard.ID, Node: m.Node, Generation: m.Generation})
					return true
				}
			}
		}
	}
	return false
}

func (s *site) settle() {
	for s.step() {
	}
	for _, n := range s.Nodes() {
		s.must(topology.LayoutChange{Event: topology.NodeLeft, Node: n.ID})
	}
}

func (s *site) leaders() map[topology.NodeID]int {
	led := map[topology.NodeID]int{}
	for _, shard := range s.Shards() {
		led[shard.Preferred] += shard.Queues
	}
	return led
}

func TestQueuesDeclaredThroughOneNodeAreLedByAll(t *testing.T) {
	for _, nodes := range []int{1, 3, 5, 9} {
		s := newSite(t, nodes)
		for range 10 * nodes {
			if got := len(s.declare(topology.Placement{Origin: 1}).Members); got != min(3, nodes) {
				t.Fatalf("a queue on %d nodes has %d members", nodes, got)
			}
		}
		for _, n := range s.Nodes() {
			if led := s.leaders()[n.ID]; led != 10 || len(s.Shards()) != nodes {
				t.Errorf("of %d nodes and %d shards, %s leads %d queues, want 10", nodes, len(s.Shards()), n.Name, led)
			}
		}
	}
}

func TestPlacementHonoursMemberCountAndLocator(t *testing.T) {
	s := newSite(t, 5)
	for asked, want := range map[int]int{1: 1, 2: 2, 5: 5, 100: 5} {
		shard := s.declare(topology.Placement{Origin: 4, Members: asked, ClientLocal: true})
		if len(shard.Members) != want || shard.Preferred != 4 {
			t.Errorf("asking for %d members on node 4 gave %+v", asked, shard)
		}
	}
}

func TestClassicQueueStaysWithItsClientUnlessBalanced(t *testing.T) {
	s := newSite(t, 3)
	var homes []topology.NodeID
	for _, p := range []topology.Placement{{Origin: 2}, {Origin: 2, Balanced: true, Pinned: true}, {Origin: 2, Balanced: true}} {
		var id topology.ShardID
		s.Layout, id = s.Place(p)
		home, _ := id.Local()
		homes = append(homes, home)
	}
	if want := []topology.NodeID{2, 2, 1}; !slices.Equal(homes, want) {
		t.Errorf("classic queues went to nodes %v, want %v", homes, want)
	}
}

func TestNewQueueAvoidsNodesThatAreDown(t *testing.T) {
	s := newSite(t, 5)
	s.must(topology.LayoutChange{Event: topology.NodeSilent, Node: 2})
	for range 20 {
		if shard := s.declare(topology.Placement{Origin: 1}); slices.Contains(shard.Nodes(), 2) {
			t.Fatalf("placed on %+v", shard)
		}
	}
}

func TestDamageIsAcceptedOnlyWhileAMajorityHasItsFiles(t *testing.T) {
	s := newSite(t, 3)
	shard := s.declare(topology.Placement{Origin: 1})
	damage := func(n topology.NodeID) error {
		return s.try(topology.LayoutChange{Event: topology.ReplicaDamaged, Shard: shard.ID, Node: n, Generation: shard.Founded})
	}
	if first, second := damage(1), damage(2); first != nil || second == nil {
		t.Errorf("the first damaged replica gave %v, and the second %v", first, second)
	}
}

func TestOnlyCopyOnALeavingNodeIsKeptUntilForced(t *testing.T) {
	s := newSite(t, 3)
	shard := s.declare(topology.Placement{Origin: 1, Members: 1, ClientLocal: true})
	kept := func() bool {
		now, _ := s.Shard(shard.ID)
		return now.Founded == shard.Founded
	}
	s.must(topology.LayoutChange{Event: topology.NodeLeaving, Node: 1})
	s.must(topology.LayoutChange{Event: topology.NodeSilent, Node: 1})
	s.must(topology.LayoutChange{Event: topology.NodeLeaving, Node: 1})
	if !kept() {
		t.Fatal("the only copy was given up because its node went down during the move")
	}
	s.must(topology.LayoutChange{Event: topology.NodeLeaving, Node: 1, Force: true})
	if kept() {
		t.Fatal("force did not give up the only copy")
	}
}

func TestRebalanceGivesNewNodesTheirShare(t *testing.T) {
	s := newSite(t, 3)
	for range 3 {
		s.declare(topology.Placement{Origin: 1})
	}
	s.grow("n4")
	s.grow("n5")
	s.must(topology.LayoutChange{Event: topology.Rebalanced})
	s.settle()
	for _, n := range s.Nodes() {
		if replicas, led := s.Replicas(n.ID), s.leaders()[n.ID]; replicas < 1 || replicas > 2 || led > 1 {
			t.Errorf("%s has %d of 9 replicas and leads %d of 3 shards", n.Name, replicas, led)
		}
	}
}

func TestLayoutStaysSoundThroughRandomChanges(t *testing.T) {
	for seed := range uint64(100) {
		random, s := rand.New(rand.NewPCG(seed, 0)), newSite(t, 1+int(seed%5))
		for step := range 100 {
			before, stored := s.Layout, s.Append(nil)
			s.disturb(random, step)
			if !slices.Equal(before.Append(nil), stored) {
				t.Fatalf("seed %d, step %d changed an earlier layout", seed, step)
			}
			if problem := s.unsound(); problem != "" {
				t.Fatalf("seed %d, step %d: %s in %s", seed, step, problem, s.Append(nil))
			}
		}
		s.settle()
		for _, shard := range s.Shards() {
			if len(shard.Members) != min(shard.Size, len(s.Nodes())) && !slices.ContainsFunc(s.Nodes(), s.full) {
				t.Fatalf("seed %d: %+v settled on %d nodes", seed, shard, len(s.Nodes()))
			}
		}
		r := codec.NewReader(s.Append(nil))
		if read := topology.ReadLayout(&r); r.Err() != nil || !reflect.DeepEqual(read.Shards(), s.Shards()) || !read.SameMembers(s.Layout) {
			t.Fatalf("seed %d: the layout did not survive being stored: %v", seed, r.Err())
		}
	}
}

func (s *site) full(n *topology.Node) bool { return s.Replicas(n.ID) >= topology.MaxReplicas }

func (s *site) disturb(random *rand.Rand, step int) {
	node := s.Nodes()[random.IntN(len(s.Nodes()))].ID
	events := []topology.Event{
		topology.NodeSilent, topology.NodeBack, topology.NodeBack, topology.NodeWiped, topology.NodeDrained,
		topology.NodeRevived, topology.NodeLeaving, topology.NodeLeft, topology.Rebalanced,
	}
	switch pick := random.IntN(20); {
	case pick < len(events):
		_ = s.try(topology.LayoutChange{Event: events[pick], Node: node, Disk: fmt.Sprint(step)}) // Some are refused.
	case pick == len(events):
		s.grow(fmt.Sprint("added", step))
	case pick < 15:
		s.declare(topology.Placement{Origin: node, Members: random.IntN(9), ClientLocal: pick%2 == 0})
	default:
		s.step()
	}
}

func (s *site) unsound() string {
	for _, shard := range s.Shards() {
		nodes := slices.Sorted(slices.Values(shard.Nodes()))
		if len(slices.Compact(nodes)) != len(shard.Members) {
			return "a node is a member twice"
		}
		for _, id := range append(shard.Nodes(), shard.Preferred) {
			if _, known := s.Node(id); !known {
				return "a shard names an unknown node"
			}
		}
	}
	return ""
}
