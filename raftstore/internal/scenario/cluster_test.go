package scenario

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/disk"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/raftstore"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
	"github.com/warrenmq/warren/test/peertest"
)

const (
	patience  = 20 * time.Second
	groupName = "g"
)

// cluster is nodes n0, n1, ... with one group, which n0 prefers to lead.
type cluster struct {
	t       testing.TB
	network peertest.Network
	nodes   []*node
	logs    logBuffer

	// These are read at each start of a node.
	group    raftstore.GroupConfig
	host     raftstore.HostConfig
	bulk     bool
	realDisk bool
	padding  int64 // Bytes that each snapshot has besides its items.
}

type node struct {
	c         *cluster
	name, dir string
	alone     bool // It has no mesh.
	level     feature.Level
	disk      *crashdisk.Disk
	files     *files
	mesh      *peer.Mesh
	host      *raftstore.Host
	machine   *list
	fatal     chan error
	*raftstore.Group
}

type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// newCluster prepares founders without starting them.
func newCluster(t testing.TB, founders int) *cluster {
	c := &cluster{t: t, group: raftstore.GroupConfig{Name: groupName, Preferred: "n0"}}
	c.network.Sockets = bubble.SocketsOf(t)
	for range founders {
		c.group.Founders = append(c.group.Founders, c.addNode().name)
	}
	return c
}

func (c *cluster) addNode() *node {
	n := &node{c: c, name: fmt.Sprint("n", len(c.nodes)), dir: c.t.TempDir(), disk: crashdisk.New(), files: &files{}}
	c.nodes = append(c.nodes, n)
	c.t.Cleanup(func() {
		n.kill()
		if n == c.nodes[0] && c.t.Failed() {
			c.t.Log(c.logs.String())
		}
	})
	return n
}

// start starts every node, and returns once all have caught up with a leader.
func (c *cluster) start() (leader *node, followers []*node) {
	c.t.Helper()
	for _, n := range c.nodes {
		n.connect()
	}
	for _, n := range c.nodes {
		n.start()
	}
	c.settle()
	leader = c.leader()
	return leader, c.without(leader)
}

func (c *cluster) without(unwanted ...*node) []*node {
	return slices.DeleteFunc(slices.Clone(c.nodes), func(n *node) bool { return slices.Contains(unwanted, n) })
}

func (c *cluster) running(among []*node) []*node {
	if len(among) == 0 {
		among = c.nodes
	}
	return slices.DeleteFunc(slices.Clone(among), func(n *node) bool { return n.Group == nil })
}

// leader waits for a ready leader among the given nodes, or among all.
func (c *cluster) leader(among ...*node) (leader *node) {
	c.t.Helper()
	c.eventually("a leader is ready", func() bool {
		var term uint64
		leader = nil
		for _, n := range c.running(among) {
			if state := n.State(); state.Term > term || state.Term == term && state.Ready {
				if term, leader = state.Term, nil; state.Ready {
					leader = n
				}
			}
		}
		return leader != nil
	})
	return leader
}

// settle waits until the running nodes have applied all that their leader has.
func (c *cluster) settle(among ...*node) {
	c.t.Helper()
	applied := c.leader(among...).Applied()
	for _, n := range c.running(among) {
		c.eventually(n.name+" has caught up", func() bool { return n.Applied() >= applied && !n.Status().Abstaining })
	}
}

// want checks that every running node holds exactly these items.
func (c *cluster) want(items ...string) {
	c.t.Helper()
	c.settle()
	for _, n := range c.running(nil) {
		if got := n.machine.all(); !slices.Equal(got, items) {
			c.t.Fatalf("%s holds %v, want %v", n.name, got, items)
		}
	}
}

func (c *cluster) eventually(what string, done func() bool) {
	c.t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			c.t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// throughout checks a condition for long enough that Raft's own timers run out.
func (c *cluster) throughout(what string, holds func() bool) {
	c.t.Helper()
	for end := time.Now().Add(2500 * time.Millisecond); time.Now().Before(end); time.Sleep(10 * time.Millisecond) {
		if !holds() {
			c.t.Fatalf("it did not stay true that %s", what)
		}
	}
}

func (c *cluster) logged(text string) int { return strings.Count(c.logs.String(), text) }

func (c *cluster) ctx() context.Context {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	c.t.Cleanup(cancel)
	return ctx
}

func (c *cluster) must(err error) {
	c.t.Helper()
	if err != nil {
		c.t.Fatal(err)
	}
}

func (c *cluster) wantError(err, want error) {
	c.t.Helper()
	if !errors.Is(err, want) {
		c.t.Fatalf("got error %v, want %v", err, want)
	}
}

func receive[T any](c *cluster, from <-chan T) (value T) {
	c.t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		c.t.Fatal("gave up waiting on a channel")
	}
	return value
}

func (n *node) logger() *slog.Logger {
	return slog.New(slog.NewTextHandler(&n.c.logs, &slog.HandlerOptions{Level: slog.LevelDebug})).With("node", n.name)
}

// connect gives the node a mesh on a new port, and tells the others.
func (n *node) connect() {
	if n.mesh != nil || n.alone {
		return
	}
	listener, err := n.c.network.Listen()
	n.c.must(err)
	n.mesh, err = peer.New(peer.Options{Name: n.name, Secret: "secret", Level: n.level, Listener: listener, Dial: n.c.network.Dialer(n.name), Log: n.logger()})
	n.c.must(err)
	for _, other := range n.c.without(n) {
		if other.mesh != nil {
			other.mesh.SetPeer(n.name, n.mesh.Addr().String())
			n.mesh.SetPeer(other.name, other.mesh.Addr().String())
		}
	}
}

func (n *node) start() {
	n.c.t.Helper()
	n.c.must(n.tryStart())
}

func (n *node) tryStart() (err error) {
	n.connect()
	host := n.c.host
	host.Name, host.FS, host.Dir, host.Mesh, host.Log = n.name, n.disk, n.dir, n.mesh, n.logger()
	if n.c.realDisk {
		host.FS = disk.OS{}
	}
	if n.host, err = raftstore.OpenHost(host); err != nil {
		return err
	}
	fatal := make(chan error, 1)
	n.machine, n.fatal = &list{padding: n.c.padding}, fatal
	group := n.c.group
	group.Machine, group.OnFatal = n.machine, func(err error) { fatal <- err }
	if n.c.bulk {
		group.Machine = bulkList{n.machine, n.files}
	}
	n.Group, err = n.host.Open(group)
	return err
}

// stop closes what runs. After a crash, closing is bound to fail.
func (n *node) stop() (err error) {
	if n.mesh != nil {
		err = n.mesh.Close()
	}
	if n.host != nil {
		err = errors.Join(err, n.host.Close())
	}
	n.mesh, n.host, n.Group = nil, nil, nil
	return err
}

func (n *node) kill() {
	n.disk = n.disk.Kill()
	_ = n.stop()
}

func (n *node) losePower(seed uint64) {
	n.c.must(n.disk.LosePower(seed))
	_ = n.stop()
	n.disk = crashdisk.New()
}

func (n *node) wipe() {
	n.kill()
	n.c.must(os.RemoveAll(n.dir))
	n.disk, n.files = crashdisk.New(), &files{}
}

func (n *node) isolate() {
	for _, other := range n.c.without(n) {
		n.c.network.Isolate(n.name, other.name)
	}
}

// commit commits each item in turn, and returns them.
func (n *node) commit(items ...string) []string {
	n.c.t.Helper()
	for _, item := range items {
		_, err := n.Commit(n.c.ctx(), []byte(item))
		n.c.must(err)
	}
	return items
}

// propose returns the channel on which the outcome will arrive.
func (n *node) propose(item string) <-chan error {
	n.c.t.Helper()
	done := make(chan error, 1)
	n.c.must(n.Propose(n.c.ctx(), []byte(item), func(_ any, err error) { done <- err }))
	return done
}

func numbered(prefix string, count int) (items []string) {
	for i := range count {
		items = append(items, fmt.Sprint(prefix, i))
	}
	return items
}

// onBothLogs runs a test in parallel with others, once for each kind of log.
func onBothLogs(t *testing.T, founders int, test func(c *cluster)) {
	t.Parallel()
	for name, bolt := range map[string]bool{"segments": false, "bolt": true} {
		t.Run(name, func(t *testing.T) {
			bubble.Run(t, func(t *testing.T) {
				c := newCluster(t, founders)
				c.group.Bolt = bolt
				test(c)
			})
		})
	}
}
