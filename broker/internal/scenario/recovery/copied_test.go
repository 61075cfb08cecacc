package recovery_test

import (
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/localapi"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

var restored = bt.With(func(s *settings.Settings) { s.Cluster.Restored = true })

func TestCopyThatIsPutBackDoesNotHelpAStaleNodeToLead(t *testing.T) {
	t.Parallel()
	// Each takes a copy of a stopped node, and returns what puts it back.
	for name, takeCopy := range map[string]func(*testing.T, *bt.Node) func(){
		"deleted and copied back": func(t *testing.T, n *bt.Node) func() {
			saved := copyOf(t, n.DataDir)
			return func() { putBack(t, n, saved) }
		},
		"written over the files": func(t *testing.T, n *bt.Node) func() {
			saved := copyOf(t, n.DataDir)
			return func() {
				for _, dir := range []string{"raft", "queues"} {
					bt.Must(t, os.RemoveAll(filepath.Join(n.DataDir, dir)))
				}
				eachFile(t, saved, func(name string, content []byte) {
					path := filepath.Join(n.DataDir, name)
					bt.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
					bt.Must(t, os.WriteFile(path, content, 0o600))
				})
			}
		},
		// The very files come back, as they do with a snapshot of the volume.
		"a snapshot, with --restored": func(t *testing.T, n *bt.Node) func() {
			saved := filepath.Join(t.TempDir(), "snapshot")
			bt.Must(t, os.Rename(n.DataDir, saved))
			putBack(t, n, saved)
			return func() {
				n.Wipe()
				bt.Must(t, os.Rename(saved, n.DataDir))
				n.Options = []bt.Option{restored}
			}
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := bt.StartCluster(t, 3)
				current, copied, behind := c.Nodes[0], c.Nodes[1], c.Nodes[2]
				current.Declare("orders", bt.LedHere())
				current.WantSettled()
				copied.Stop()
				restore := takeCopy(t, copied)
				copied.Restart()
				current.WantSettled()
				behind.Stop()
				orders := bt.Numbered("order", 1000)
				current.PublishConfirmed("orders", orders...)
				current.Declare("later")
				current.Kill()
				copied.Stop()
				restore()

				waiting := behind.Begin()
				for range 2 { // The second start has neither a foreign stamp nor the flag.
					start := copied.Begin()
					bt.Eventually(t, "the copy waits for the third node", func() bool {
						return strings.Contains(localapi.Waiting(copied.DataDir), "Waiting for n0")
					})
					if start.Abort() == nil {
						t.Fatal("the copy began to serve")
					}
					copied.Options = nil
				}
				wantText(t, copied.Log(), "Start n0", "warren cluster recover")
				c.Restart(current, copied)
				bt.Must(t, waiting.Wait())
				copied.WantMessages("orders", orders...)
				copied.Declare("afterwards")
				behind.WantEmpty("later")
			})
		})
	}
}

// Of five nodes, the topology keeps its majority when a shard has lost its own. The copy is older
// than the shard, and so would take itself for a founder that has never run.
func TestShardThatACopyDoesNotKnowWaitsForAllItsMembers(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 5)
		current, copied, behind := c.Nodes[0], c.Nodes[1], c.Nodes[2]
		copied.Stop()
		saved := copyOf(t, copied.DataDir)
		copied.Restart()
		current.Declare("orders", bt.LedHere())
		current.WantSettled()
		behind.Stop()
		current.PublishConfirmed("orders", "order-17")
		current.Kill()
		putBack(t, copied, saved)
		c.Restart(copied, behind)

		var status admin.ClusterStatus
		bt.Eventually(t, "the status says whom the shard waits for", func() bool {
			status = c.Nodes[4].Status()
			return slices.Equal(status.Shards[0].WaitsFor, []string{"n0"})
		})
		wantText(t, status.Waiting, "Start n0", "warren cluster recover")
		if s := status.Shards[0]; s.Leader != "" || s.Members[1].Role != admin.RoleStale {
			t.Errorf("the shard is %+v", s)
		}
		current.Restart()
		behind.WantMessages("orders", "order-17")
		if status = current.WantSettled(); status.Waiting != "" {
			t.Errorf("the status still says %q", status.Waiting)
		}
	})
}

func TestAllNodesStartFromCopiesOfDifferentMoments(t *testing.T) {
	t.Parallel()
	for name, wiped := range map[string]bool{"three copies": false, "two copies and an empty node": true} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := bt.StartCluster(t, 3)
				last := c.Nodes[2]
				last.Declare("orders", bt.LedHere())
				var copies []string
				for _, n := range c.Nodes[:2] {
					last.PublishConfirmed("orders", n.Name)
					n.Stop()
					copies = append(copies, copyOf(t, n.DataDir))
					n.Restart()
					last.WantSettled()
				}
				last.Declare("later", bt.Members(5))
				last.PublishConfirmed("later", "order-17")
				last.PublishConfirmed("orders", last.Name)
				awaitInStep(t, last)
				c.LosePower()
				for i, saved := range append(copies, copyOf(t, last.DataDir)) {
					putBack(t, c.Nodes[i], saved)
				}
				if wiped {
					c.Nodes[0].Wipe()
				}
				c.Restart()
				last.WantSettled()
				last.Stop()
				c.Nodes[0].WantMessages("orders", "n0", "n1", "n2")
				c.Nodes[1].WantMessages("later", "order-17")
			})
		})
	}
}

func TestOwnDirectoryIsNoCopyAfterACrashOrAMove(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3)
		moved := c.Nodes[0]
		moved.Declare("orders")
		moved.PublishConfirmed("orders", "order-17")
		awaitInStep(t, moved)
		c.LosePower()
		bt.Must(t, os.Rename(moved.DataDir, moved.DataDir+"-moved"))
		moved.DataDir += "-moved"
		// Container platforms set the owner and mode of a volume's files at each start.
		eachFile(t, moved.DataDir, func(name string, _ []byte) { bt.Must(t, os.Chmod(filepath.Join(moved.DataDir, name), 0o660)) })
		c.Restart(c.Nodes[:2]...)
		moved.WantMessages("orders", "order-17")
	})
}

func TestRestoredCanStayInAStartScript(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := bt.StartCluster(t, 3, restored)
		c.Nodes[0].Declare("orders")
		for _, n := range c.Nodes {
			n.Restart()
			n.PublishConfirmed("orders", n.Name)
		}
		// The leader that remains is replaced, since no follower can vouch for it.
		followers := c.Others(c.Leader("orders"))
		for _, n := range followers {
			n.Kill()
		}
		c.Restart(followers...)
		followers[0].WantMessages("orders", "n0", "n1", "n2")
	})
}
