package scenario

import (
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/raftstore"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestFoundersStartInAnyOrder(t *testing.T) {
	onBothLogs(t, 3, func(c *cluster) {
		c.nodes[2].start()
		c.nodes[1].start()
		c.leader().commit("a")
		c.nodes[0].start()
		c.want("a")
	})
}

func TestFounderThatNeverRanVotesAtOnce(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.group.NeverRan = true
		c.nodes[0].start()
		c.nodes[1].start()
		leader := c.leader()
		leader.commit("a")
		leader.kill()
		c.nodes[2].start()
		c.want("a")
	})
}

func TestLostLeaderIsReplacedByTheHint(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*node){"killed": (*node).kill, "silent": (*node).isolate} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := newCluster(t, 3)
				old, followers := c.start()
				old.commit("a")
				lose(old)
				c.leader(followers...).commit("b")
				if c.logged(stockElection) != 0 {
					t.Fatal("the election waited for Raft's timers")
				}
				if c.network.Heal(); old.Group == nil {
					old.start()
				}
				c.want("a", "b")
			})
		})
	}
}

func TestElectionOnSlowDisksIsLeftToFinish(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		old, followers := c.start()
		old.commit("a")
		c.want("a") // The first election's writes are over.
		term := old.State().Term
		for _, f := range followers {
			f.disk.Inject(func(op crashdisk.Op, _ string) error {
				if op == crashdisk.OpGuard {
					time.Sleep(220 * time.Millisecond) // Two of these outlast the leader's silence.
				}
				return nil
			})
		}
		old.kill()
		if got := c.leader().State().Term; got > term+2 {
			t.Fatalf("it took %d elections", got-term)
		}
	})
}

func TestCandidateDoesNotEncourageARival(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		old, followers := c.start()
		old.commit("a")
		c.want("a")
		term := old.State().Term
		held := make(chan struct{})
		release := sync.OnceFunc(func() { close(held) })
		defer release()
		for _, f := range followers {
			f.disk.Inject(func(op crashdisk.Op, _ string) error {
				if op == crashdisk.OpGuard {
					<-held
				}
				return nil
			})
		}
		asked := c.logged("asking for pre-vote")
		old.kill()
		c.eventually("Raft's timer fires while the candidate stores its term", func() bool { return c.logged("asking for pre-vote") > asked })
		release()
		if got := c.leader().State().Term; got > term+2 {
			t.Fatalf("the vote was split: the term rose by %d", got-term)
		}
	})
}

func TestOneFollowerThatMissesTheLeaderDeposesNobody(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, followers := c.start()
		before := leader.State()
		c.network.Isolate(leader.name, followers[0].name)
		c.eventually("it has tried a pre-vote", func() bool { return c.logged("rejecting pre-vote request since we have a leader") > 0 })
		leader.commit("a")
		c.network.Heal()
		c.want("a")
		if after := leader.State(); after != before {
			t.Fatalf("state went from %v to %v", before, after)
		}
	})
}

func TestLeaderThatHearsNothingIsReplaced(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		old, followers := c.start()
		c.must(old.VerifyLeader(c.ctx()))
		for _, f := range followers {
			c.network.Cut(f.name, old.name)
		}
		outcome := old.propose("a")
		c.wantError(old.VerifyLeader(c.ctx()), raftstore.ErrNotLeader)
		c.wantError(receive(c, outcome), raftstore.ErrLeadershipLost)
		c.leader(followers...).commit("b")
		c.network.Heal()
		c.want("a", "b") // The outcome was unknown, and the followers did have it.
	})
}

func TestLeaderWhoseDiskHangsIsReplaced(t *testing.T) {
	onBothLogs(t, 3, func(c *cluster) {
		c.host.StallTimeout = time.Second
		old, followers := c.start()
		resume := old.disk.Stall()
		defer resume()
		c.wantError(receive(c, old.propose("a")), raftstore.ErrLeadershipLost)
		leader := c.leader(followers...)
		leader.commit("b")
		c.eventually("the stalled node knows its successor", func() bool { return old.State().Leader == leader.name })
		resume()
		c.want("a", "b")
	})
}

func TestLeaderThatComputesForLongIsNotTakenForStalled(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.host.StallTimeout = 500 * time.Millisecond
		leader, _ := c.start()
		before, proceed := leader.State(), make(chan struct{})
		resume := sync.OnceFunc(func() { close(proceed) })
		defer resume()
		leader.machine.mu.Lock()
		leader.machine.beforeApply = func() error {
			<-proceed
			return nil
		}
		leader.machine.mu.Unlock()

		outcome := leader.propose("a")
		c.throughout("the leader stays", func() bool { return leader.State() == before })
		resume()
		c.must(receive(c, outcome))
	})
}

func TestNoElectionWhenEveryDiskHangs(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.host.StallTimeout = 1500 * time.Millisecond
		leader, _ := c.start()
		before := leader.State()
		var resumes []func()
		for _, n := range c.nodes {
			resume := n.disk.Stall()
			defer resume()
			resumes = append(resumes, resume)
		}
		outcome := leader.propose("a")
		c.throughout("the leader stays", func() bool { return leader.State() == before })
		for _, resume := range resumes {
			resume()
		}
		c.must(receive(c, outcome))
	})
}

func TestCommitNeedsTheDisksOfAMajority(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, followers := c.start()
		defer followers[0].disk.Stall()()
		leader.commit(numbered("a", 200)...)
		resume := followers[1].disk.Stall()
		defer resume()
		outcome := leader.propose("b")
		c.throughout("nothing is committed", func() bool { return len(outcome) == 0 })
		resume()
		c.must(receive(c, outcome))
	})
}

func TestFailedTermWriteStopsTheReplicaWithoutAPanic(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		old, followers := c.start()
		followers[0].disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpGuard {
				return syscall.EIO
			}
			return nil
		})
		old.kill()
		c.wantError(receive(c, followers[0].fatal), syscall.EIO)
		c.throughout("the vote that was not stored does not count", func() bool { return !followers[1].State().Ready })
	})
}

func TestFailedLogReadStopsTheReplicaWithoutAPanic(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, _ := c.start()
		for _, item := range numbered("a", 3) {
			leader.commit(item + strings.Repeat(" ", 64<<10))
		}
		c.settle()
		for _, n := range c.nodes {
			n.kill()
		}
		unlucky := c.nodes[2]
		unlucky.start()
		unlucky.disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpRead {
				return syscall.EIO
			}
			return nil
		})
		c.nodes[0].start()
		c.nodes[1].start()
		c.wantError(receive(c, unlucky.fatal), syscall.EIO)
		c.leader(c.nodes[:2]...).commit("b")
	})
}

func TestWipedReplicaHelpsElectNobodyUntilItHasCaughtUp(t *testing.T) {
	onBothLogs(t, 3, func(c *cluster) {
		leader, followers := c.start()
		behind, wiped := followers[0], followers[1]
		behind.kill()
		leader.commit("precious")
		leader.kill()
		wiped.wipe()

		behind.start()
		wiped.start()
		c.throughout("there is no leader", func() bool { return behind.State().Leader == "" && wiped.State().Leader == "" })
		wiped.kill()
		if wiped.start(); !wiped.Status().Abstaining {
			c.t.Fatal("a restart gave the replica its vote back")
		}
		leader.start()
		c.want("precious")

		last := c.leader()
		last.kill()
		c.leader().commit("more")
	})
}

func TestTransferCommitsWhatIsPendingAndMovesTheLeader(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		old, followers := c.start()
		items := numbered("a", 50)
		var outcomes []<-chan error
		for _, item := range items {
			outcomes = append(outcomes, old.propose(item))
		}
		c.must(old.TransferLeadership(c.ctx(), followers[1].name))
		for _, outcome := range outcomes {
			c.must(receive(c, outcome))
		}
		c.wantError(old.Propose(c.ctx(), []byte("late"), nil), raftstore.ErrNotLeader)
		if leader := c.leader(); leader != followers[1] {
			t.Fatalf("%s leads, want %s", leader.name, followers[1].name)
		}
		c.want(slices.Concat(items, followers[1].commit("b"))...)
	})
}

func TestLeaderServesAgainAfterAFailedTransfer(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, followers := c.start()
		c.eventually("the successor is known to be level", func() bool {
			return !slices.ContainsFunc(leader.Status().Members, func(m raftstore.Member) bool { return m.Lag > 0 || m.Abstaining })
		})
		followers[0].kill()
		if leader.TransferLeadership(c.ctx(), followers[0].name) == nil {
			t.Fatal("handed over to a dead node")
		}
		c.leader().commit("a")
		c.want("a")
	})
}
