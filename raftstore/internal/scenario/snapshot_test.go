package scenario

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/raftstore/internal/snapfile"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

// snapshotPieces is the length of the snapshots here, the last piece of which is a short one.
const snapshotPieces = 13

// leaveBehind wipes a follower, and gives the leader a snapshot that replaces the start of its log.
func leaveBehind(c *cluster) (leader, wiped *node, items []string) {
	c.t.Helper()
	c.group.RetainBytes = 4 << 10
	if c.padding == 0 {
		c.padding = (snapshotPieces - 1) * snapfile.PieceBytes
	}
	leader, followers := c.start()
	followers[0].wipe()
	leader.commit("big" + strings.Repeat(" ", 128<<10)) // More than is kept for anyone.
	items = append([]string{"big"}, leader.commit("a")...)
	c.must(leader.Checkpoint())
	return leader, followers[0], items
}

// countCalls counts a node's disk calls of one kind on files whose names end in suffix.
func (n *node) countCalls(kind crashdisk.Op, suffix string, before func(count int64)) *atomic.Int64 {
	count := new(atomic.Int64)
	n.disk.Inject(func(op crashdisk.Op, path string) error {
		if op == kind && strings.HasSuffix(path, suffix) {
			if number := count.Add(1); before != nil {
				before(number)
			}
		}
		return nil
	})
	return count
}

func (n *node) snapshotFiles() []string {
	files, err := filepath.Glob(filepath.Join(n.dir, groupName, "snapshots", "[^m]*"))
	n.c.must(err)
	return files
}

func TestSnapshotCopyGoesOnWhereItWasCutOffThoughTheLeaderHasNewerOnes(t *testing.T) {
	const cutAt = 9
	for name, cut := range map[string]func(c *cluster, n *node, resume func()){
		"lost connection": func(c *cluster, n *node, resume func()) {
			n.isolate()
			time.Sleep(10 * time.Second)
			resume()
			time.Sleep(10 * time.Second)
		},
		"restart": func(c *cluster, n *node, resume func()) {
			n.disk = n.disk.Kill()
			resume()
			_ = n.stop()
			time.Sleep(10 * time.Second)
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := newCluster(t, 3)
				c.bulk, c.group.Bolt = name == "restart", name != "restart"
				leader, wiped, items := leaveBehind(c)
				reached, release := make(chan struct{}), make(chan struct{})
				wiped.countCalls(crashdisk.OpWrite, "partial", func(count int64) {
					if count == cutAt {
						close(reached)
						<-release
					}
				})
				wiped.start()
				receive(c, reached)
				cut(c, wiped, func() { close(release) })
				// This is more log than is kept for a follower that is merely absent.
				leader.commit("b" + strings.Repeat(" ", 16<<10))
				items = append(items, "b", leader.commit("c")[0])
				c.must(leader.Checkpoint())

				reads := leader.countCalls(crashdisk.OpRead, ".snap", nil)
				if c.network.Heal(); wiped.Group == nil {
					wiped.start()
				}
				c.want(items...)
				// The header was the first write, and the one that was held up may be lost.
				if most := int64(snapshotPieces - cutAt + 2); reads.Load() > most || wiped.machine.restored() != 1 {
					t.Fatalf("%d more pieces were read and %d snapshots restored, want at most %d and 1", reads.Load(), wiped.machine.restored(), most)
				}
				c.must(wiped.stop())
				wiped.start()
				c.want(items...)
				if files := wiped.snapshotFiles(); len(files) != 1 {
					t.Fatalf("the follower has %v, want one snapshot", files)
				}
			})
		})
	}
}

func TestLeaderReadsASnapshotOnceAndLittleAheadOfASlowFollower(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, wiped, items := leaveBehind(c)
		before := leader.State()
		reads := leader.countCalls(crashdisk.OpRead, ".snap", nil)
		reached, release := make(chan struct{}), make(chan struct{})
		wiped.countCalls(crashdisk.OpWrite, "partial", func(count int64) {
			if count == 2 {
				close(reached)
				<-release
			}
		})
		wiped.start()
		receive(c, reached)
		items = append(items, leader.commit("b")...)
		c.throughout("the leader leads", func() bool { return leader.State() == before && wiped.State().Leader == leader.name })
		const toOpen = 2 // The header and the first piece.
		ahead := reads.Load() - toOpen
		close(release)
		c.want(items...)
		if ahead > 4 || reads.Load() != toOpen+snapshotPieces {
			t.Fatalf("the leader read %d pieces ahead, and made %d reads for %d pieces", ahead, reads.Load(), snapshotPieces)
		}
	})
}

func TestSnapshotWaitsForRoomWithoutFillingTheDisk(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		_, wiped, items := leaveBehind(c)
		wiped.disk.SetFreeSpace(8 << 20)
		wiped.start()
		time.Sleep(30 * time.Second)
		free, err := wiped.disk.FreeSpace(wiped.dir)
		if c.must(err); free < 4<<20 || c.logged("the disk has no room") != 1 {
			t.Fatalf("%d bytes are free, and the wait was logged %d times", free, c.logged("the disk has no room"))
		}
		// Now the disk fills up half-way.
		full := make(chan struct{})
		wiped.countCalls(crashdisk.OpWrite, "partial", func(count int64) {
			if count == 5 {
				wiped.disk.SetFreeSpace(1000)
				close(full)
			}
		})
		wiped.disk.SetFreeSpace(1 << 30)
		receive(c, full)
		c.throughout("the follower waits", func() bool { return len(wiped.fatal) == 0 && wiped.machine.restored() == 0 })
		writes := wiped.countCalls(crashdisk.OpWrite, "partial", nil)
		wiped.disk.SetFreeSpace(1 << 30)
		c.want(items...)
		if writes.Load() != snapshotPieces-4 {
			t.Fatalf("%d pieces were written after the first 4 of %d", writes.Load(), snapshotPieces)
		}
	})
}

func TestLeaderReplacesASnapshotThatItFindsDamaged(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		leader, wiped, items := leaveBehind(c)
		file, err := os.OpenFile(leader.snapshotFiles()[0], os.O_WRONLY, 0)
		c.must(err)
		_, err = file.WriteAt([]byte("rot"), 5<<20+1000)
		c.must(err)
		c.must(file.Close())
		wiped.start()
		c.want(items...)
		if c.logged("the snapshot is damaged") == 0 {
			t.Fatal("the damage was not reported")
		}
	})
}

func TestFirstReleaseIsSentASnapshotInOneMessage(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.bulk = true
		leader, wiped, items := leaveBehind(c)
		wiped.level = feature.First
		reads := leader.countCalls(crashdisk.OpRead, ".snap", nil)
		var readFirst atomic.Int64
		wiped.countCalls(crashdisk.OpWrite, "partial", func(int64) { readFirst.CompareAndSwap(0, reads.Load()) })
		wiped.start()
		c.want(items...)
		if fetched, _ := wiped.files.state(); readFirst.Load() < snapshotPieces || !slices.Equal(fetched, items) {
			t.Fatalf("the first message followed %d reads, and %v was fetched", readFirst.Load(), fetched)
		}
	})
}

func TestSnapshotTooLargeForTheFirstReleaseIsRefusedUnread(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := newCluster(t, 3)
		c.padding = peer.MaxMessage
		leader, wiped, _ := leaveBehind(c)
		before := leader.State()
		reads := leader.countCalls(crashdisk.OpRead, ".snap", nil)
		wiped.level = feature.First
		wiped.start()
		time.Sleep(30 * time.Second)
		leader.commit("b")
		if logged := c.logged("too large for its release"); logged != 1 || reads.Load() != 0 || leader.State() != before {
			t.Fatalf("logged %d times, read %d times, and went from %v to %v", logged, reads.Load(), before, leader.State())
		}

		wiped.kill()
		wiped.level = feature.Newest
		wiped.disk.SetFreeSpace(100 << 20) // The copy itself would take long, and show nothing new.
		wiped.start()
		c.eventually("the upgraded node is offered the snapshot", func() bool { return c.logged("the disk has no room") > 0 })
	})
}
