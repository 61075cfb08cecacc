package scenario

import (
	"context"
	"path/filepath"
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

// Raft drops, without a word, the proposals that it finds queued behind a transfer.
func TestTransferOnASlowDiskStrandsNoProposal(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.host.StallTimeout = time.Minute
		leader, followers := c.start()
		c.eventually("the successor is known to be level", func() bool {
			return !slices.ContainsFunc(leader.Status().Members, func(m raftstore.Member) bool { return m.Lag > 0 || m.Abstaining })
		})
		syncing, proceed := make(chan struct{}), make(chan struct{})
		began, resume := sync.OnceFunc(func() { close(syncing) }), sync.OnceFunc(func() { close(proceed) })
		defer resume()
		leader.disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpSync {
				began()
				<-proceed
			}
			return nil
		})
		stored := leader.propose("a")
		receive(c, syncing)
		queued := leader.propose("b")

		followers[0].kill()
		ctx, cancel := context.WithTimeout(c.ctx(), 1500*time.Millisecond)
		defer cancel()
		if leader.TransferLeadership(ctx, followers[0].name) == nil {
			t.Fatal("handed over to a dead node")
		}
		resume()
		c.must(receive(c, stored))
		c.must(receive(c, queued))
		c.leader().commit("c")
		c.want("a", "b", "c")
	})
}

func TestVoterThatMissedAChangeOfMembersElectsTheNewcomer(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, followers := c.start()
		behind, replaced, newcomer := followers[0], followers[1], c.addNode()
		behind.kill()
		newcomer.start()
		c.must(leader.AddVoter(c.ctx(), newcomer.name))
		c.must(leader.RemoveMember(c.ctx(), replaced.name))
		replaced.kill()
		leader.commit("a")
		leader.kill()

		behind.start()
		c.leader().commit("b")
		c.want("a", "b")
	})
}

// An install that fails leaves a Raft instance that reads the log again from the
// old snapshot, although the machine is further on.
func TestCheckpointAfterAFailedInstallKeepsTheLogThatRaftReads(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.group.RetainBytes = 1
		leader, followers := c.start()
		behind, other := followers[0], followers[1]
		items := leader.commit(numbered("a", 10)...)
		c.settle()

		behind.disk.Inject(func(_ crashdisk.Op, path string) error {
			if strings.HasSuffix(path, filepath.Join("snapshots", "manifest")) {
				return syscall.ENOSPC
			}
			return nil
		})
		behind.isolate()
		leader.AnnounceCommit()                                        // Each entry then leaves in a frame of its own.
		items = append(items, leader.commit(numbered("b", 200)...)...) // More than can be on its way.
		c.must(leader.Checkpoint())
		c.network.Heal()
		c.eventually("an install has failed", func() bool { return c.logged("cannot catch up from the leader's snapshot yet") > 0 })

		c.network.Isolate(behind.name, other.name)
		leader.kill()
		behind.disk.Inject(nil)
		c.must(behind.Checkpoint())
		c.network.Heal()
		c.want(items...)
	})
}
