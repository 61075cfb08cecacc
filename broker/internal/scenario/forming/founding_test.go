package forming_test

import (
	"context"
	"errors"
	"net"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
)

func withoutPeers(s *settings.Settings) { s.Cluster.Peers = nil }

// grow adds nodes to a cluster, and waits until they have caught up.
func grow(t *testing.T, c *brokertest.Cluster, count int) {
	for range count {
		n := c.NewNode()
		brokertest.Must(t, c.Nodes[0].Admin().AddNode(t.Context(), n.Name, n.PeerAddress()))
		n.Restart()
	}
	c.Nodes[0].WantSettled()
}

// grownCluster is three nodes and a message. The later two list only the first.
func grownCluster(t *testing.T, ofFirst ...brokertest.Option) *brokertest.Cluster {
	c := brokertest.NewCluster(t, 1)
	first := c.Nodes[0]
	first.Options = ofFirst
	first.PermitFounding()
	first.Restart()
	first.Declare("orders")
	first.PublishConfirmed("orders", "order-17")
	grow(t, c, 2)
	return c
}

func wantLogged(t *testing.T, n *brokertest.Node, says string) {
	t.Helper()
	brokertest.Eventually(t, "the node logs "+says, func() bool { return strings.Contains(n.Log(), says) })
}

func TestWipedFirstNodeThatNobodyReachesWaitsForItsCluster(t *testing.T) {
	t.Parallel()
	for name, options := range map[string][]brokertest.Option{"no peers": {withoutPeers}, "only itself": nil} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := grownCluster(t, options...)
				first := c.Nodes[0]
				first.Wipe()
				c.Isolate(first)
				start := first.Begin()
				wantLogged(t, first, "Waiting to be called")

				c.Heal()
				brokertest.Must(t, start.Wait())
				first.WantMessages("orders", "order-17")
			})
		})
	}
}

func TestWipedFirstNodeIsFoundAtANewAddressThatAnOperatorGives(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		const newAddress = "elsewhere.invalid:25672"
		c := brokertest.NewCluster(t, 1)
		first := c.Nodes[0]
		first.Options = []brokertest.Option{withoutPeers}
		first.PermitFounding()
		first.Restart()
		first.Declare("orders")
		first.PublishConfirmed("orders", "order-17")
		var mu sync.Mutex
		address := first.PeerAddress()
		for range 2 {
			n := c.NewNode()
			n.Options = []brokertest.Option{func(s *settings.Settings) {
				dial := s.Cluster.Dial
				s.Cluster.Dial = func(ctx context.Context, name, at string) (net.Conn, error) {
					mu.Lock()
					wrong := name == first.Name && at != address
					mu.Unlock()
					if wrong {
						return nil, errors.New("nobody listens there")
					}
					return dial(ctx, name, at)
				}
			}}
			brokertest.Must(t, first.Admin().AddNode(t.Context(), n.Name, n.PeerAddress()))
			n.Restart()
		}
		first.WantSettled()

		first.Stop()
		first.Wipe()
		mu.Lock()
		address = newAddress
		mu.Unlock()
		start := first.Begin()
		wantLogged(t, first, "Waiting to be called")
		c.Nodes[1].WantState(first.Name, admin.NodeDown)
		brokertest.Must(t, c.Nodes[1].Admin().AddNode(t.Context(), first.Name, newAddress))
		brokertest.Must(t, start.Wait())
		first.WantMessages("orders", "order-17")
	})
}

func TestPermissionToFoundYieldsToAClusterThatCalls(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		first := grownCluster(t, withoutPeers).Nodes[0]
		first.Wipe()
		first.PermitFounding()
		first.Restart()
		first.WantMessages("orders", "order-17")
	})
}

func TestMajorityFoundsAClusterOncePermittedAndTheRestJoinLater(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 3)
		starts := []*brokertest.Starting{c.Nodes[1].Begin(), c.Nodes[2].Begin()}
		wantLogged(t, c.Nodes[1], "Waiting for every listed node")
		c.Nodes[2].PermitFounding()
		for _, start := range starts {
			brokertest.Must(t, start.Wait())
		}
		c.Nodes[1].Declare("orders")
		c.Nodes[1].PublishConfirmed("orders", "order-17")

		c.Nodes[0].Restart()
		c.Nodes[0].WantSettled()
		c.Nodes[1].Kill()
		c.Nodes[0].WantMessages("orders", "order-17")
	})
}

// The two have come up without their volumes, and the third is slow to boot.
func TestEmptyMajorityDoesNotFoundASecondClusterWhileTheRestAreDown(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[2].Kill()
		c.Nodes[0].Wipe()
		c.Nodes[1].Wipe()

		starts := []*brokertest.Starting{c.Nodes[0].Begin(), c.Nodes[1].Begin()}
		brokertest.Eventually(t, "each has said twice that it waits", func() bool {
			return strings.Count(c.Nodes[0].Log(), "Waiting for every listed node") >= 4
		})
		for _, start := range starts {
			if start.Abort() == nil {
				t.Error("a wiped node began to serve")
			}
		}
	})
}

func TestWipedFoundersRejoinTheNodesThatTheyDoNotList(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 2)
		grow(t, c, 3)
		id := c.Nodes[0].Status().ID
		c.Nodes[0].Wipe()
		c.Nodes[1].Wipe()
		c.Nodes[2].WantState("n0", admin.NodeDown) // By now it dials them only twice a second.

		c.Restart()
		if got := c.Nodes[0].Status().ID; got != id {
			t.Fatalf("the node is in cluster %s, not %s", got, id)
		}
	})
}

func TestWipedNodeRejoinsAfterAllThatItListsWereReplaced(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 2)
		first, replaced := c.Nodes[0], c.Nodes[1]
		first.Declare("orders")
		first.PublishConfirmed("orders", "order-17")
		grow(t, c, 2)
		replaced.Kill()
		brokertest.Must(t, first.Admin().RemoveNode(t.Context(), replaced.Name, false))
		first.WantState(replaced.Name, "")
		first.WantSettled()
		// A leader shows a change of members before its followers have it. Without it they would
		// still count the dead node, so each group commits something after it.
		first.Declare("later")
		first.PublishConfirmed("orders", "order-18")

		first.Wipe()
		first.Restart()
		first.WantMessages("orders", "order-17", "order-18")
	})
}

func TestNodeThatKeepsOnlyItsMessagesDoesNotServeAsEmpty(t *testing.T) {
	t.Parallel()
	n := brokertest.Start(t)
	n.Declare("orders")
	n.Stop()
	for _, name := range []string{"node.db", "raft"} {
		brokertest.Must(t, os.RemoveAll(filepath.Join(n.DataDir, name)))
	}
	n.Disk = crashdisk.New()
	if err := n.TryStart(); err == nil || !strings.Contains(err.Error(), "node.db") {
		t.Fatalf("got %v, want a refusal that names node.db", err)
	}
}

func TestWipedNodeThatItsPeersCannotCallBackSaysSo(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 3)
		moving := c.Nodes[0]
		var moved atomic.Bool
		for _, n := range c.Others(moving) {
			n.Options = []brokertest.Option{func(s *settings.Settings) {
				dial := s.Cluster.Dial
				s.Cluster.Dial = func(ctx context.Context, name, at string) (net.Conn, error) {
					if name == moving.Name && moved.Load() {
						return nil, errors.New("nobody listens there")
					}
					return dial(ctx, name, at)
				}
			}}
		}
		c.Restart()
		moved.Store(true)
		moving.Wipe()

		start := moving.Begin()
		wantLogged(t, moving, "n1 cannot call this node back at "+moving.PeerAddress())
		moved.Store(false)
		brokertest.Must(t, start.Wait())
	})
}

func TestWaitingNodeSaysWhatIsStillMissing(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.NewCluster(t, 3)
		permitted, misnamed := c.Nodes[0], c.Nodes[1]
		permitted.PermitFounding()
		misnamed.Options = []brokertest.Option{func(s *settings.Settings) { s.Cluster.Node = "n-1" }}
		starts := []*brokertest.Starting{permitted.Begin(), misnamed.Begin()}

		wantLogged(t, permitted, "Waiting for a majority of the listed nodes")
		wantLogged(t, misnamed, "n-1, is not in its own --peers")
		for _, start := range starts {
			if start.Abort() == nil {
				t.Error("a node began to serve without a majority")
			}
		}
	})
}
