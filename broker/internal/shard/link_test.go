package shard_test

import (
	"context"
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/queue"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// onBothLogs runs a test on a lone node's Raft shard, and on its classic one.
func onBothLogs(t *testing.T, test func(t *testing.T, n *node, id shard.ID)) {
	t.Parallel()
	for _, id := range []shard.ID{replicated, shard.Local(1)} {
		t.Run(id.String(), func(t *testing.T) {
			t.Parallel()
			test(t, startCluster(t, 1).nodes[0], id)
		})
	}
}

func TestRefusalsSplitARunOfConfirms(t *testing.T) {
	onBothLogs(t, func(t *testing.T, n *node, id shard.ID) {
		q := n.on(id, func(c *wire.Config) {
			c.MaxLength, c.Overflow = message.Limit{Value: 2, Set: true}, wire.RejectPublish
		})
		s, bounded := q.sender(), q.queue
		for _, toBounded := range []bool{true, true, true, false, true, true, false} {
			if s.queue = bounded; !toBounded {
				s.queue = shard.Queue{ID: 8, Version: 1, Source: fixedConfig{Name: "other"}}
			}
			s.publish(10)
		}
		q.link.Flush()
		if got, want := s.awaitAnswers(), []bool{true, true, false, true, false, false, true}; !slices.Equal(got, want) {
			t.Fatalf("outcomes are %v, want %v", got, want)
		}
	})
}

func TestCleanRestartFlagsOnlyWhatWasHeld(t *testing.T) {
	onBothLogs(t, func(t *testing.T, n *node, id shard.ID) {
		s := n.on(id).sender()
		s.send(3000, 500)
		s.wantAllConfirmed()
		holder := n.on(id).consume(5, false)
		holder.want(1, 5, 0)

		must(t, n.stop())
		if end := <-holder.ends; !errors.Is(end.Err, shard.ErrClosed) {
			t.Fatalf("the consumer ended with %+v", end)
		}
		n.start()
		n.on(id).consume(100, true).want(1, 3000, 5)
	})
}

func TestNothingIsConfirmedWhileTheDiskHangs(t *testing.T) {
	onBothLogs(t, func(t *testing.T, n *node, id shard.ID) {
		q := n.on(id)
		q.ready()
		syncing, proceed := make(chan struct{}, 1), make(chan struct{})
		n.disk.Inject(func(op crashdisk.Op, _ string) error {
			if op == crashdisk.OpSync {
				select {
				case syncing <- struct{}{}:
				default:
				}
				<-proceed
			}
			return nil
		})
		flood, trickle := q.sender(), q.sender()
		for !flood.publish(1000) {
			if flood.sent > 10_000 {
				t.Fatal("the link took 10 MB without pushing back")
			}
		}
		if trickle.publish(1000) {
			t.Error("one message is pushed back because of another publisher's flood")
		}
		<-syncing
		ctx, cancel := context.WithTimeout(t.Context(), 50*time.Millisecond)
		defer cancel()
		_ = q.link.Wait(ctx, &flood.publisher) // Time for a wrong confirm to arrive.
		if early := len(flood.answered()); early > 0 {
			t.Errorf("%d publishes were answered before any fsync", early)
		}
		close(proceed)
		flood.wantAllConfirmed()
		trickle.wantAllConfirmed()
	})
}

func TestLeaderWakesItselfWhenAQueueExpires(t *testing.T) {
	onBothLogs(t, func(t *testing.T, n *node, id shard.ID) {
		notices := make(chan queue.Notice, 8)
		defer n.replicas.Subscribe(replica.Observer{Notice: func(_ shard.ID, notice queue.Notice) {
			if notice.Kind == queue.QueueDeleting {
				notices <- notice
			}
		}})()
		q := n.on(id, func(c *wire.Config) { c.Expires = time.Hour.Milliseconds() })
		q.ready()
		n.cluster.clock.Advance(time.Hour)
		eventually(t, "the leader tells of it", func() bool { return len(notices) > 0 })
		if notice := <-notices; notice.Queue != q.queue.ID {
			t.Fatalf("got %+v", notice)
		}
	})
}

func TestFailedFsyncHaltsTheReplicaAndConfirmsNothing(t *testing.T) {
	onBothLogs(t, func(t *testing.T, n *node, id shard.ID) {
		q := n.on(id)
		q.ready()
		broken := errors.New("the disk is broken")
		n.disk.Inject(func(op crashdisk.Op, path string) error {
			if op == crashdisk.OpSync && strings.Contains(path[len(n.dir):], "classic") == (id != replicated) {
				return broken
			}
			return nil
		})
		s := q.sender()
		s.send(1, 10)
		eventually(t, "the fault is reported", func() bool { return len(n.faults) > 0 })
		if err := <-n.faults; !errors.Is(err, broken) {
			t.Fatalf("the fault is %v", err)
		}
		if s.awaitAnswers()[0] {
			t.Fatal("the publish was confirmed")
		}
	})
}

func TestEpochOutlivesItsLeaders(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := startCluster(t, 3)
		first, followers := c.roles()
		client := followers[0]
		s, k := client.on(replicated).sender(), client.on(replicated).consume(200, true)
		for _, next := range []*node{client, followers[1], first} {
			leader, _ := c.roles()
			s.send(2000, 100)
			must(t, leader.replicas.Group(replicated).TransferLeadership(t.Context(), next.name))
			eventually(t, "the chosen node leads", next.replicas.Get(replicated).Leading)
		}
		s.send(2000, 100)
		first.kill()
		s.send(2000, 100)
		s.wantAllConfirmed()
		k.want(1, 10_000, 0)
	})
}

func TestRestartedNodeGivesBackWhatItHeld(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := startCluster(t, 3)
		home, away := c.nodes[0], c.nodes[2]
		id := shard.Local(home.id)
		s := home.on(id).sender()
		s.send(3, 10)
		away.on(id).consume(3, false).want(1, 3, 0)
		away.kill()
		away.start()
		home.on(id).consume(3, true).want(1, 3, 3)
	})
}

func TestClassicShardOfADeadNodeFailsQuicklyAndReturns(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := startCluster(t, 3)
		home, away := c.nodes[2], c.nodes[0]
		q := away.on(shard.Local(home.id))
		s, k := q.sender(), q.consume(1, false)
		s.send(2, 10)
		s.wantAllConfirmed()

		home.kill()
		s.send(1, 10)
		var unavailable *shard.UnavailableError
		if end := <-k.ends; !errors.As(end.Err, &unavailable) || unavailable.Node != home.name {
			t.Fatalf("the consumer ended with %+v", end)
		}
		if _, err := q.inspect(); !errors.As(err, &unavailable) {
			t.Fatalf("a request got %v", err)
		}
		if s.awaitAnswers()[2] {
			t.Fatal("a publish to the dead node was confirmed")
		}

		home.start()
		eventually(t, "the shard is back", func() bool { return q.link.Err() == nil })
		if s.send(1, 10); !s.awaitAnswers()[3] {
			t.Fatal("the first publish after the outage was nacked")
		}
		if ready := q.ready(); ready != 3 {
			t.Fatalf("%d messages are ready, want 3", ready)
		}
	})
}

func TestFollowerBehindTheLogServesAllOnceItLeads(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := startCluster(t, 3)
		leader, followers := c.roles()
		behind, s := followers[0], leader.on(replicated).sender()
		s.send(1000, 1000)
		s.wantAllConfirmed()
		must(t, behind.stop())
		s.send(20_000, 1000)
		s.wantAllConfirmed()
		must(t, leader.replicas.Group(replicated).Checkpoint())

		behind.start()
		eventually(t, "the follower has caught up", func() bool {
			return behind.replicas.Get(replicated).Applied() >= leader.replicas.Get(replicated).Applied()
		})
		must(t, leader.replicas.Group(replicated).TransferLeadership(t.Context(), behind.name))
		eventually(t, "it leads", behind.replicas.Get(replicated).Leading)
		behind.on(replicated).consume(500, true).want(1, 21_000, 0)
	})
}

func TestWatchedFollowerSeesEachCommit(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := startCluster(t, 3)
		leader, followers := c.roles()
		q := leader.on(replicated)
		follower := followers[0].replicas.Get(replicated)
		defer follower.Watch()()
		// At Raft's own pace, of a commit in half a second, this would take a minute.
		deadline := time.Now().Add(patience)
		for s := q.sender(); s.sent < 120; {
			s.send(1, 10)
			eventually(t, "the follower has the message", func() bool {
				var info queue.Info
				must(t, follower.View(func(m *queue.Machine) error {
					info, _ = m.Info(q.queue.ID)
					return nil
				}))
				return info.Ready == int64(s.sent)
			})
			if time.Now().After(deadline) {
				t.Fatalf("the follower has seen only %d messages", s.sent)
			}
		}
	})
}

func TestLargeEntryDoesNotStayTheLastOfAnIdleLog(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		leader, _ := startCluster(t, 3).roles()
		q := leader.on(replicated)
		q.ready()
		before, s := leader.replicas.Get(replicated).Applied(), q.sender()
		s.send(1, 1<<20)
		s.wantAllConfirmed()
		eventually(t, "another entry follows", func() bool { return leader.replicas.Get(replicated).Applied() >= before+2 })
	})
}
