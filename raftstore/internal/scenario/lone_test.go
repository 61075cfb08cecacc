package scenario

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/raftstore"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// stockElection is what Raft logs when its own timers, and not the hint, elect.
const stockElection = "pre-vote successful"

func startLone(c *cluster) *node {
	c.nodes[0].alone = true
	n, _ := c.start()
	return n
}

func TestSoleVoterLeadsWithoutWaitingForATimeout(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		n := startLone(c)
		c.must(n.stop())
		c.start()
		if c.logged(stockElection) != 0 || c.logged("election won") != 2 {
			c.t.Fatal("want two elections, neither by timeout")
		}
		if c.logged("level=INFO")+c.logged("level=WARN")+c.logged("level=ERROR") != 0 {
			c.t.Fatal("a healthy lone node is not quiet")
		}
	})
}

func TestCommittedEntriesSurvivePowerLossAndAreAppliedBeforeReady(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		n := startLone(c)
		items := n.commit(numbered("a", 20)...)
		c.must(n.Checkpoint())
		items = append(items, n.commit(numbered("b", 20)...)...)
		n.losePower(1)

		c.start()
		if got := n.machine.all(); !slices.Equal(got, items) {
			c.t.Fatalf("ready with %v, want %v", got, items)
		}
		if result, err := n.Commit(c.ctx(), []byte("c")); result != 41 || err != nil {
			c.t.Fatalf("got %v, %v, want 41", result, err)
		}
	})
}

func TestLoneNodeStartsAfterPowerLossAtAnyPointOfItsFirstStart(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		n := c.nodes[0]
		n.alone = true
		for calls, committed := 1, false; !committed; calls++ {
			n.wipe()
			n.disk.LosePowerAfter(calls, uint64(calls))
			if n.tryStart() == nil {
				c.eventually("the node leads or has stopped", func() bool {
					_, err := n.Commit(c.ctx(), []byte("a"))
					committed = err == nil
					return !errors.Is(err, raftstore.ErrNotLeader)
				})
			}
			n.losePower(uint64(calls))
			c.start()
			if committed {
				c.want("a")
			}
		}
	})
}

func TestPendingProposalsEndWhenTheGroupCloses(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 1)
		n := startLone(c)
		release := make(chan struct{})
		n.machine.onApply(func() error { <-release; return nil })
		var outcomes []<-chan error
		for _, item := range numbered("a", 63) {
			outcomes = append(outcomes, n.propose(item))
		}
		cancelled, cancel := context.WithCancel(c.ctx())
		cancel()
		c.wantError(n.Propose(cancelled, []byte("one too many"), nil), context.Canceled)

		closed := make(chan error)
		go func() { closed <- n.Close() }()
		for _, outcome := range outcomes {
			c.wantError(receive(c, outcome), raftstore.ErrClosed)
		}
		close(release)
		c.must(receive(c, closed))
		c.wantError(n.Propose(c.ctx(), []byte("late"), nil), raftstore.ErrClosed)
	})
}

func TestFullDiskIsWaitedOutWithoutAnElection(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		n := startLone(c)
		before := n.State()
		n.disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpWrite || op == crashdisk.OpGuard {
				return syscall.ENOSPC
			}
			return nil
		})
		outcome := n.propose("a")
		c.eventually("the full disk is reported", func() bool { return c.logged("the disk is full") == 1 })
		c.throughout("the leader waits", func() bool { return n.State() == before && len(outcome) == 0 })
		n.disk.Inject(nil)
		c.must(receive(c, outcome))
		c.want("a")
	})
}

func TestFailedSyncStopsTheReplica(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		n := startLone(c)
		n.disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpSync || op == crashdisk.OpGuard {
				return syscall.EIO
			}
			return nil
		})
		c.wantError(receive(c, n.propose("a")), raftstore.ErrClosed)
		c.wantError(receive(c, n.fatal), syscall.EIO)
		if items := n.machine.all(); len(items) != 0 {
			c.t.Fatalf("applied %v, which is not durable", items)
		}
	})
}

func TestFailedMachineStopsTheReplicaAndIsNotSnapshotted(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 1)
		n := startLone(c)
		broken := errors.New("broken")
		n.machine.onApply(func() error { return broken })
		c.wantError(receive(c, n.propose("a")), raftstore.ErrClosed)
		c.wantError(receive(c, n.fatal), broken)
		c.wantError(n.Checkpoint(), raftstore.ErrClosed)
	})
}

func TestLogIsCutByBytes(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		c.group.CheckpointBytes = 256 << 10
		n := startLone(c)
		items := numbered("a", 30)
		for _, item := range items {
			n.commit(item + strings.Repeat(" ", 100<<10))
		}
		c.eventually("the log is short", func() bool { return n.Status().LogBytes < 512<<10 })
		c.must(n.stop())
		c.start()
		c.want(items...)
	})
}

func TestLoneNodeRefusesToStartWithoutItsLog(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		n := startLone(c)
		n.commit("a")
		c.must(n.stop())
		c.must(os.RemoveAll(filepath.Join(n.dir, groupName)))
		n.disk = crashdisk.New()
		c.wantError(n.tryStart(), disk.ErrCorrupt)
	})
}

func TestRemovedGroupStartsAfresh(t *testing.T) {
	onBothLogs(t, 1, func(c *cluster) {
		n := startLone(c)
		n.commit("a")
		if n.host.Remove(groupName) == nil || n.host.Remove("..") == nil {
			c.t.Fatal("removed an open group, or a path")
		}
		c.must(n.Close())
		c.must(n.host.Remove(groupName))
		c.must(n.stop())
		c.start()
		c.want()
	})
}
