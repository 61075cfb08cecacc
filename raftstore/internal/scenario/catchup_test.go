package scenario

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/raftstore"
	"github.com/warrenmq/warren/test/bubble"
)

// leaveStaleTail cuts the leader off with entries that will never be committed.
func leaveStaleTail(c *cluster, old *node, entries int) {
	c.t.Helper()
	old.isolate()
	last := old.Status().LastIndex
	for _, item := range numbered("stale", entries) {
		old.propose(item)
	}
	c.eventually("the tail is stored", func() bool { return old.Status().LastIndex == last+uint64(entries) })
	old.kill()
	c.network.Heal()
}

func TestDeposedLeaderWithATailPastTheSnapshotInstallsOnce(t *testing.T) {
	onBothLogs(t, 3, func(c *cluster) {
		c.group.RetainBytes = 1
		old, followers := c.start()
		leaveStaleTail(c, old, 50)
		leader := c.leader(followers...)
		items := leader.commit(numbered("a", 10)...)
		c.must(leader.Checkpoint())

		old.start()
		c.want(items...)
		c.want(slices.Concat(items, leader.commit("b"))...)
		if installs := old.machine.restored(); installs != 1 {
			c.t.Fatalf("installed %d snapshots, want 1", installs)
		}
	})
}

func TestStaleTailIsNeverApplied(t *testing.T) {
	onBothLogs(t, 3, func(c *cluster) {
		old, followers := c.start()
		// Large entries make the transport split batches, before and after the fork.
		padding := strings.Repeat(" ", 600<<10)
		old.commit("a"+padding, "b"+padding)
		leaveStaleTail(c, old, 20)
		leader := c.leader(followers...)
		leader.commit("c"+padding, "d"+padding, "e"+padding)
		items := leader.commit(numbered("f", 30)...)

		old.start()
		c.want(slices.Concat([]string{"a", "b", "c", "d", "e"}, items)...)
	})
}

func TestReturningFollowerCatchesUpFromTheLogThatWasKeptForIt(t *testing.T) {
	onBothLogs(t, 3, func(c *cluster) {
		leader, followers := c.start()
		away := followers[0]
		away.kill()
		items := leader.commit(numbered("a", 300)...)
		c.must(leader.Checkpoint())
		held := leader.Status().LogBytes
		if c.logged(`failed to appendEntries to" node=`+leader.name) != 0 {
			c.t.Fatal("Raft saw the outage, and so backs off")
		}

		away.start()
		c.want(items...)
		if away.machine.restored() != 0 {
			c.t.Fatal("it was sent a snapshot")
		}
		c.eventually("the log is let go", func() bool { return leader.Status().LogBytes < held/10 })
	})
}

func TestBulkCopyResumesWhileTheGroupGoesOn(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.bulk, c.group.RetainBytes = true, 1<<10
		leader, followers := c.start()
		away := followers[0]
		away.kill()
		items := append(leader.commit(numbered("a", 100)...), "big")
		leader.commit("big" + strings.Repeat(" ", 64<<10)) // More than is kept for anyone.
		c.must(leader.Checkpoint())

		reached, release := make(chan struct{}), make(chan struct{})
		failed := false
		away.files.beforeAsk = func(n int) error {
			if n == 30 && !failed {
				failed = true
				return errors.New("interrupted")
			}
			if n == 60 {
				close(reached)
				<-release
			}
			return nil
		}
		away.start()
		receive(c, reached)
		later := leader.commit(numbered("b", 50)...)
		c.must(leader.Checkpoint())
		close(release)

		c.want(slices.Concat(items, later)...)
		fetched, _ := away.files.state()
		if !slices.Equal(fetched, items) || away.machine.restored() != 1 {
			t.Fatalf("fetched %v and restored %d times, want each file and one snapshot once", fetched, away.machine.restored())
		}
		if _, open := leader.files.state(); open != 0 {
			t.Fatalf("%d offers are still open", open)
		}
	})
}

func TestEntriesLargerThanTheWindowAreReplicated(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, _ := c.start()
		leader.commit("big"+strings.Repeat(" ", 10<<20), "small")
		c.want("big", "small")
	})
}

func TestAbsentNodeDoesNotStopTheGroupThatAddsIt(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 1)
		leader, _ := c.start()
		late := c.addNode()
		ctx, cancel := context.WithCancel(c.ctx())
		added := make(chan error)
		go func() { added <- leader.AddVoter(ctx, late.name) }()
		c.eventually("it is a member", func() bool { return len(leader.Status().Members) == 2 })
		leader.commit("a")
		cancel()
		c.wantError(receive(c, added), context.Canceled)

		late.start()
		c.must(leader.AddVoter(c.ctx(), late.name))
		c.must(leader.TransferLeadership(c.ctx(), ""))
		c.leader(late).commit("b")
		c.want("a", "b")
	})
}

func TestLoneNodeIsRenamedAndGrowsToThree(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		first := c.nodes[0]
		first.name, c.group.Founders = "lone", []string{"lone"}
		startLone(c).commit("a", "b")
		c.must(first.Checkpoint())
		c.must(first.stop())

		first.name, first.alone, c.host.FormerName, c.group.Founders = "n0", false, "lone", nil
		c.start()
		c.host.FormerName = ""
		for range 2 {
			n := c.addNode()
			n.start()
			c.must(first.AddVoter(c.ctx(), n.name))
		}
		first.commit("c")
		c.must(first.RemoveMember(c.ctx(), first.name))
		first.kill()
		c.leader().commit("d")
		c.want("a", "b", "c", "d")
	})
}

func TestRemovalThatWouldLeaveNoMajorityIsRefused(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, followers := c.start()
		dead, live := followers[0], followers[1]
		dead.kill()
		c.eventually("the dead node is missed", func() bool {
			return slices.ContainsFunc(leader.Status().Members, func(m raftstore.Member) bool {
				return m.Name == dead.name && leader.Status().Members[slices.Index(c.nodes, live)].LastContact.Sub(m.LastContact).Seconds() > 1
			})
		})
		if leader.RemoveMember(c.ctx(), live.name) == nil {
			t.Fatal("removed the only live follower")
		}
		c.must(leader.RemoveMember(c.ctx(), dead.name))
		c.must(leader.RemoveMember(c.ctx(), live.name))
		live.kill()
		leader.commit("alone")
	})
}
