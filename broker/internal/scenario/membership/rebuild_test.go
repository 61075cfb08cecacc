package membership_test

import (
	"bytes"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

func TestNodeIsRebuiltFromTheOthers(t *testing.T) {
	t.Parallel()
	for name, spoil := range map[string]func(t *testing.T, dir, oldCopy string){
		"wiped":            func(t *testing.T, dir, _ string) { brokertest.Must(t, os.RemoveAll(dir)) },
		"damaged shard":    func(t *testing.T, dir, _ string) { garble(t, filepath.Join(dir, "raft", "shard-1")) },
		"damaged topology": func(t *testing.T, dir, _ string) { garble(t, filepath.Join(dir, "raft", "topology")) },
		"restored from an old copy": func(t *testing.T, dir, oldCopy string) {
			brokertest.Must(t, os.RemoveAll(dir))
			brokertest.Must(t, os.Rename(oldCopy, dir))
		},
	} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := brokertest.StartCluster(t, 3)
				victim, oldCopy := c.Nodes[0], filepath.Join(t.TempDir(), "copy")
				victim.Declare("orders")
				victim.Stop()
				brokertest.Must(t, os.CopyFS(oldCopy, os.DirFS(victim.DataDir)))
				victim.Restart()
				orders := brokertest.Numbered("order", 100)
				victim.PublishConfirmed("orders", orders...)
				id := victim.Status().ID

				victim.Stop()
				spoil(t, victim.DataDir, oldCopy)
				victim.Disk = crashdisk.New()
				victim.Restart()
				if got := victim.WantSettled().ID; got != id {
					t.Fatalf("the node is in cluster %s, not %s", got, id)
				}
				c.Nodes[1].Stop()
				victim.WantMessages("orders", orders...)
			})
		})
	}
}

func TestWipedNodeDoesNotHelpAStaleOneToLead(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		wiped, stale, current := c.Nodes[0], c.Nodes[1], c.Nodes[2]
		wiped.Declare("orders")
		wiped.WantSettled()
		stale.Stop()
		wiped.PublishConfirmed("orders", "order-17")
		current.Kill()
		wiped.Wipe()

		starts := []*brokertest.Starting{wiped.Begin(), stale.Begin()}
		brokertest.Eventually(t, "the two have waited through several elections", func() bool {
			return strings.Contains(stale.Log(), "Waiting for a majority")
		})
		current.Restart()
		for _, start := range starts {
			brokertest.Must(t, start.Wait())
		}
		stale.WantMessages("orders", "order-17")
	})
}

// garble overwrites every file below dir, keeping its size.
func garble(t *testing.T, dir string) {
	brokertest.Must(t, filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		if err != nil || entry.IsDir() {
			return err
		}
		info, err := entry.Info()
		if err != nil {
			return err
		}
		return os.WriteFile(path, bytes.Repeat([]byte{0xA5}, int(info.Size())), 0o600)
	}))
}

func TestWipedMajorityDoesNotFoundASecondClusterBesideASurvivor(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Wipe()
		c.Nodes[1].Wipe()

		starts := []*brokertest.Starting{c.Nodes[0].Begin(), c.Nodes[1].Begin()}
		brokertest.Eventually(t, "the two have waited for longer than founding takes", func() bool {
			return strings.Contains(c.Nodes[0].Log(), "Waiting for a majority")
		})
		for _, start := range starts {
			if start.Abort() == nil {
				t.Error("a wiped node began to serve")
			}
		}
	})
}

// Of five nodes, the topology keeps its majority when a shard has lost its own.
func TestTwoWipedMembersDoNotBeginTheirShardAgain(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 5)
		c.Nodes[0].Declare("orders")
		c.Nodes[0].PublishConfirmed("orders", "order-17")
		members := c.Nodes[0].WantSettled().Shards[0].Members
		survivor := c.Named(members[0].Node)
		survivor.Kill()
		for _, m := range members[1:] {
			wiped := c.Named(m.Node)
			wiped.Wipe()
			wiped.Restart()
		}

		// A node has opened all the replicas that it is going to before it serves.
		for _, m := range c.Named(members[1].Node).Status().Shards[0].Members[1:] {
			if m.Online || m.Role != "lost" {
				t.Errorf("%+v, while the shard's only data is on %s, which is down", m, survivor.Name)
			}
		}
	})
}
