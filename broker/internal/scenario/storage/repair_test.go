package storage_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// inCluster starts three nodes that have checkpointed the messages of "orders".
func inCluster(t *testing.T, test func(t *testing.T, c *bt.Cluster, bodies []string)) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3, frequentCheckpoints)
		c.Nodes[0].Declare("padding", bt.LedHere())
		c.Nodes[0].Declare("orders", bt.LedHere())
		test(t, c, stored(c.Nodes[0], "orders"))
		for _, n := range c.Nodes {
			for line := range strings.Lines(n.Log()) {
				// A kill takes the disk away first, which fails any write that is under way.
				if strings.Contains(line, "has halted") && !strings.Contains(line, crashdisk.ErrPowerLost.Error()) {
					t.Errorf("a replica of %s has halted: %s", n.Name, line)
				}
			}
		}
	})
}

// restartWithDamage damages one message on each node, or none for a negative number.
func restartWithDamage(t *testing.T, c *bt.Cluster, messages ...int) {
	for _, n := range c.Nodes {
		n.Kill()
	}
	for i, message := range messages {
		if message >= 0 {
			harm(t, c.Nodes[i], fmt.Sprintf("order-%05d", message), twoBytes)
		}
	}
	c.Restart(c.Nodes...)
}

// wantAlike has each node in turn be the one that is down, while the others serve the queue.
func wantAlike(t *testing.T, c *bt.Cluster, losses map[string]int) {
	time.Sleep(3 * time.Second) // Simulated.
	for _, down := range c.Nodes {
		down.Stop()
		up := c.Others(down)[0]
		up.PublishConfirmed("orders", "next")
		up.WantMessages("orders", "next")
		up.WantEmpty("orders")
		wantLosses(t, up, losses)
		c.Restart(down)
		down.WantSettled()
	}
}

func TestDifferentBlocksDamagedOnEveryReplicaLoseNothing(t *testing.T) {
	inCluster(t, func(t *testing.T, c *bt.Cluster, bodies []string) {
		restartWithDamage(t, c, 20, 70, 120)
		c.Nodes[0].WantMessages("orders", bodies...)
		wantAlike(t, c, nil)
	})
}

func TestBlockDamagedOnEveryReplicaIsLostAlike(t *testing.T) {
	inCluster(t, func(t *testing.T, c *bt.Cluster, bodies []string) {
		restartWithDamage(t, c, 70, 70, 70)
		lost := wantGap(t, drain(t, c.Nodes[0], "orders"), bodies, 70, mostInABlock)
		wantAlike(t, c, map[string]int{"orders": lost})
	})
}

func TestNothingIsGivenUpWhileTheMemberWithASoundCopyIsDown(t *testing.T) {
	inCluster(t, func(t *testing.T, c *bt.Cluster, bodies []string) {
		restartWithDamage(t, c, 0, 0, -1)
		asker, holder := c.Nodes[0], c.Nodes[2]
		asker.Declare("neighbour", bt.Classic())
		holder.Stop()
		asker.WantDepth("orders", len(bodies))
		ch := asker.Channel()
		go func() { _, _, _ = ch.Get("orders", false) }() // It is refused in the end, which closes the connection.
		time.Sleep(20 * time.Second)                      // Simulated.

		status := asker.Admin().DamageStatus(t.Context())
		if len(status.Losses) > 0 || len(status.Waiting) != 2 || !strings.Contains(status.Waiting[0].Stalled, holder.Name) {
			t.Fatalf("the status is %+v, want two replicas that wait for %s", status, holder.Name)
		}
		c.Restart(holder)
		holder.PublishConfirmed("neighbour", "alive")
		holder.WantSettled()
		bt.Eventually(t, "the delivery is given back", func() bool { return holder.Depth("orders") == len(bodies) })
		holder.WantMessages("orders", bodies...)
		wantLosses(t, holder, nil)
	})
}

func TestTwoReplicasGetPastRecordsThatTheThirdHasReleased(t *testing.T) {
	inCluster(t, func(t *testing.T, c *bt.Cluster, bodies []string) {
		sound := c.Leader("orders")
		damaged := c.Others(sound)
		sound.WantMessages("orders", bodies...)
		sound.WantEmpty("orders")
		for _, n := range damaged { // Before a checkpoint, so that they replay the deliveries.
			n.Kill()
			harm(t, n, "order-00070", twoBytes)
		}
		c.Restart(damaged...)
		bt.Eventually(t, "both have copied a state", func() bool { return strings.Count(sound.Log(), "copying another member's state") >= 2 })
		wantAlike(t, c, nil)
	})
}

func TestReplayThatMeetsDamageOnEveryReplicaLosesNoSoundMessage(t *testing.T) {
	inCluster(t, func(t *testing.T, c *bt.Cluster, bodies []string) {
		consume(t, c.Nodes[0], "orders", 100)
		restartWithDamage(t, c, 70, 70, 70)
		got := drain(t, c.Nodes[1], "orders")
		for i, d := range got {
			if back := len(got) - i; back <= 50 && string(d.Body) != bodies[150-back] || back > 50 && !d.Redelivered {
				t.Fatalf("delivery %d of %d is %.12q, redelivered %v", i, len(got), d.Body, d.Redelivered)
			}
		}
		if len(got) < 50 {
			t.Fatalf("%d of the 50 undelivered messages are left", len(got))
		}
		wantAlike(t, c, map[string]int{"orders": int(c.Nodes[1].Admin().DamageStatus(t.Context()).Losses[0].Messages)})
	})
}

func TestScrubRepairsDamageWhileASoundCopyExists(t *testing.T) {
	inCluster(t, func(t *testing.T, c *bt.Cluster, bodies []string) {
		restartWithDamage(t, c, 70, -1, -1)
		scrubbed := func() uint64 { return c.Nodes[0].Admin().Metrics().Meter.BytesScrubbed.Load() }
		time.Sleep(time.Second) // Simulated.
		c.Clock.Advance(time.Minute)
		bt.Eventually(t, "the block is repaired", func() bool { return c.Nodes[0].Admin().Metrics().Meter.BlocksRepaired.Load() > 0 })
		time.Sleep(3 * time.Second) // Simulated.
		if scrubbed() < 150*4<<10 {
			t.Errorf("only %d bytes were checked", scrubbed())
		}

		restartWithDamage(t, c, -1, 70, 70)
		before := scrubbed()
		c.Clock.Advance(time.Hour)
		time.Sleep(time.Second) // Simulated.
		if age := c.Nodes[0].Admin().Metrics().Damage.ScrubAge; scrubbed() != before || age < time.Hour {
			t.Errorf("a restart has forgotten the last pass: its age is %v", age)
		}
		c.Nodes[0].WantMessages("orders", bodies...)
		wantLosses(t, c.Nodes[0], nil)
	})
}

func TestRepairIsCountedOnce(t *testing.T) {
	inCluster(t, func(t *testing.T, c *bt.Cluster, bodies []string) {
		restartWithDamage(t, c, 20, 70, 120)
		c.Nodes[0].WantMessages("orders", bodies...)
		time.Sleep(time.Second) // Simulated.
		var repaired uint64
		for _, n := range c.Nodes {
			repaired += n.Admin().Metrics().Meter.BlocksRepaired.Load()
		}
		if repaired == 0 || repaired > 3 {
			t.Errorf("%d repairs of 3 blocks", repaired)
		}
	})
}

// A replica that can read the messages and has no fence takes another course through the log.
func TestReplicaThatMissedALossEndsUpLikeTheOthers(t *testing.T) {
	inCluster(t, func(t *testing.T, c *bt.Cluster, bodies []string) {
		astray := c.Nodes[1]
		restartWithDamage(t, c, 70, 70, 70)
		astray.Disk.Inject(func(op crashdisk.Op, path string) error {
			if op == crashdisk.OpCreate && strings.Contains(path, "snapshots") {
				return syscall.ENOSPC
			}
			return nil
		})
		consume(t, c.Nodes[0], "orders", 80)
		time.Sleep(3 * time.Second) // Simulated.
		astray.Kill()
		mended := harm(t, astray, "order-00070", func(data []byte, at int) []byte {
			copy(data[at:], bodies[70])
			return data
		})
		bt.Must(t, os.Remove(filepath.Join(filepath.Dir(mended), "fences")))
		const copied = "copying another member's state"
		before := strings.Count(astray.Log(), copied)
		c.Restart(astray)
		bt.Eventually(t, "it has copied a state", func() bool { return strings.Count(astray.Log(), copied) > before })
		astray.WantSettled()
		lost := int(astray.Admin().DamageStatus(t.Context()).Losses[0].Messages)
		astray.WantMessages("orders", bodies[80+lost:]...)
		wantAlike(t, c, map[string]int{"orders": lost})
	})
}

func TestAtTheFirstLevelADamagedReplicaIsCopiedAgain(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3, frequentCheckpoints, func(s *settings.Settings) { s.Cluster.NewestLevel = feature.First })
		c.Nodes[0].Declare("padding", bt.LedHere())
		c.Nodes[0].Declare("orders", bt.LedHere())
		bodies := stored(c.Nodes[0], "orders")
		restartWithDamage(t, c, 70, -1, -1)
		c.Nodes[1].WantMessages("orders", bodies...)
		bt.Eventually(t, "the replica halts", func() bool { return strings.Contains(c.Nodes[0].Log(), "has halted") })
		time.Sleep(3 * time.Second) // Simulated.
		c.Nodes[0].WantSettled()
		wantAlike(t, c, nil)
	})
}
