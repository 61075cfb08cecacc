package shard_test

import (
	"context"
	"errors"
	"fmt"
	"log/slog"
	"path/filepath"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/warrenmq/warren/broker/internal/shard"
	"github.com/warrenmq/warren/broker/internal/shard/replica"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/raftstore"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
	"github.com/warrenmq/warren/test/manualclock"
	"github.com/warrenmq/warren/test/peertest"
)

const (
	replicated = shard.ID(1)
	patience   = 30 * time.Second
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !holds(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// cluster is a set of managers that all host the shard called replicated.
type cluster struct {
	level   atomic.Uint64
	t       testing.TB
	clock   *manualclock.Clock
	network peertest.Network
	names   []string
	nodes   []*node
}

type node struct {
	cluster  *cluster
	id       uint64
	name     string
	dir      string
	disk     *crashdisk.Disk
	mesh     *peer.Mesh
	host     *raftstore.Host
	faults   chan error
	replicas *replica.Set
	*shard.Manager
}

func startCluster(t testing.TB, size int) *cluster {
	c := &cluster{t: t, clock: manualclock.New(time.Unix(1_800_000_000, 0))}
	c.network.Sockets = bubble.SocketsOf(t)
	for i := range size {
		n := &node{cluster: c, id: uint64(i + 1), name: fmt.Sprint("n", i+1), dir: t.TempDir(), disk: crashdisk.New()}
		c.names, c.nodes = append(c.names, n.name), append(c.nodes, n)
	}
	for _, n := range c.nodes {
		t.Cleanup(n.kill)
		n.start()
	}
	return c
}

func (c *cluster) members(id shard.ID) []string {
	for _, n := range c.nodes {
		if id == shard.Local(n.id) {
			return []string{n.name}
		}
	}
	return c.names
}

// roles returns the leader of the replicated shard, and the running nodes that follow it.
func (c *cluster) roles() (leader *node, followers []*node) {
	c.t.Helper()
	eventually(c.t, "the shard has a leader", func() bool {
		leader, followers = nil, nil
		for _, n := range c.nodes {
			if n.Manager == nil {
				continue
			}
			if leader == nil && n.replicas.Get(replicated).Leading() {
				leader = n
			} else {
				followers = append(followers, n)
			}
		}
		return leader != nil
	})
	return leader, followers
}

func (n *node) start() {
	c := n.cluster
	c.t.Helper()
	log := slog.New(slog.DiscardHandler)
	listener, err := c.network.Listen()
	must(c.t, err)
	n.mesh, err = peer.New(peer.Options{
		Name: n.name, Secret: "the secret of a test cluster", Listener: listener, Dial: c.network.Dialer(n.name), Log: log,
	})
	must(c.t, err)
	for _, other := range c.nodes {
		if other != n && other.mesh != nil {
			n.mesh.SetPeer(other.name, other.mesh.Addr().String())
			other.mesh.SetPeer(n.name, n.mesh.Addr().String())
		}
	}
	n.host, err = raftstore.OpenHost(raftstore.HostConfig{
		Name: n.name, FS: n.disk, Dir: filepath.Join(n.dir, "raft"), Mesh: n.mesh, Log: log,
	})
	must(c.t, err)
	faults := make(chan error, 2)
	n.faults = faults
	n.Manager = shard.NewManager(shard.Options{
		Node: n.id, Name: n.name, Mesh: n.mesh, Members: c.members, Log: log,
		Level: func() feature.Level { return feature.Level(c.level.Load()) },
	})
	n.replicas, err = replica.Start(replica.Options{
		Links: n.Manager, Budget: n.Budget(), FS: n.disk, Dir: n.dir, Host: n.host,
		OnFault: func(_ shard.ID, err error) { faults <- err }, Clock: c.clock, Log: log,
		CheckpointBytes: 256 << 10, RetainBytes: 256 << 10, MemoryBytes: 256 << 10,
	})
	must(c.t, err)
	must(c.t, n.replicas.Open(replicated, c.names, c.names[0]))
	n.replicas.StartTimers()
}

func (n *node) stop() error {
	if n.Manager == nil {
		return nil
	}
	n.Close()
	err := errors.Join(n.replicas.Close(), n.host.Close(), n.mesh.Close())
	n.Manager, n.mesh = nil, nil
	return err
}

func (n *node) kill() {
	if n.Manager != nil {
		_ = n.mesh.Close()
		n.disk = n.disk.Kill()
		_ = n.stop() // Its disk is gone.
	}
}

// fixedConfig is a queue's settings that never change.
type fixedConfig wire.Config

func (c fixedConfig) Config() wire.Config { return wire.Config(c) }

// target is a queue as one node reaches it.
type target struct {
	t     testing.TB
	link  *shard.Link
	queue shard.Queue
}

// on returns the one queue that these tests keep on a shard.
func (n *node) on(id shard.ID, edits ...func(*wire.Config)) target {
	config := wire.Config{VHost: "/", Name: "orders", Durable: true}
	if id == replicated {
		config.Kind = wire.Quorum
	}
	for _, edit := range edits {
		edit(&config)
	}
	return target{n.cluster.t, n.Link(id), shard.Queue{ID: 7, Version: 1, Source: fixedConfig(config)}}
}

func (q target) inspect() (wire.Reply, error) {
	return q.link.Call(context.Background(), q.queue, func(b *wire.Batch, id wire.RequestID) { b.Inspect(id, q.queue.ID, true) })
}

func (q target) ready() uint64 {
	q.t.Helper()
	reply, err := q.inspect()
	must(q.t, err)
	return reply.Ready
}

// sender publishes messages whose routing keys count from 1.
type sender struct {
	target
	publisher shard.Publisher
	sent      uint64

	mu       sync.Mutex
	outcomes []bool
}

func (q target) sender() *sender {
	s := &sender{target: q}
	s.publisher.Confirm = func(runs []shard.Run) {
		s.mu.Lock()
		defer s.mu.Unlock()
		for _, run := range runs {
			if want := uint64(len(s.outcomes) + 1); run.First != want {
				q.t.Errorf("tag %d was answered, want %d", run.First, want)
			}
			for tag := run.First; tag <= run.Last; tag++ {
				s.outcomes = append(s.outcomes, run.OK)
			}
		}
	}
	return s
}

func (s *sender) publish(size int) (full bool) {
	s.sent++
	m := message.Message{RoutingKey: strconv.AppendUint(nil, s.sent, 10), Properties: []byte{0, 0}, Body: make([]byte, size), Persistent: true}
	return s.link.Publish(&s.publisher, s.sent, []shard.Queue{s.queue}, &m)
}

func (s *sender) send(count, size int) {
	for range count {
		if s.publish(size) {
			must(s.t, s.link.Wait(s.t.Context(), &s.publisher))
		}
	}
	s.link.Flush()
}

func (s *sender) answered() []bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.outcomes
}

func (s *sender) awaitAnswers() []bool {
	s.t.Helper()
	eventually(s.t, "every publish is answered", func() bool { return uint64(len(s.answered())) == s.sent })
	return s.answered()
}

func (s *sender) wantAllConfirmed() {
	s.t.Helper()
	for i, ok := range s.awaitAnswers() {
		if !ok {
			s.t.Fatalf("publish %d was nacked", i+1)
		}
	}
}

// taker is a consumer that records what it gets.
type taker struct {
	t        testing.TB
	consumer *shard.Consumer
	acks     bool
	ends     chan shard.End

	mu          sync.Mutex
	numbers     []int
	redelivered int
}

func (q target) consume(prefetch uint32, acks bool) *taker {
	q.t.Helper()
	k := &taker{t: q.t, acks: acks, ends: make(chan shard.End, 1)}
	k.consumer = q.link.NewConsumer(k)
	started := make(chan error, 1)
	k.consumer.Consume(q.queue, &wire.Subscription{Prefetch: prefetch, Credit: 1 << 40}, func(_ wire.Reply, err error) { started <- err })
	must(q.t, <-started)
	return k
}

func (k *taker) Deliver(e *wire.Event) {
	number, _ := strconv.Atoi(string(e.Message.RoutingKey))
	if k.acks {
		k.consumer.Settle(e.Delivery, e.Delivery, wire.Ack)
	}
	k.mu.Lock()
	defer k.mu.Unlock()
	k.numbers = append(k.numbers, number)
	if e.Redelivered {
		k.redelivered++
	}
}

func (k *taker) Flush() { k.consumer.Link().Flush() }

func (k *taker) Ended(end shard.End) { k.ends <- end }

// want waits for the messages first to last, and no others, of which some carry the flag.
func (k *taker) want(first, last, redelivered int) {
	k.t.Helper()
	eventually(k.t, fmt.Sprintf("messages %d to %d have arrived", first, last), func() bool {
		k.mu.Lock()
		defer k.mu.Unlock()
		return len(k.numbers) > last-first
	})
	k.mu.Lock()
	defer k.mu.Unlock()
	for i, number := range k.numbers {
		if number != first+i || number > last {
			k.t.Fatalf("delivery %d is message %d, want %d to %d in order", i+1, number, first, last)
		}
	}
	if k.redelivered != redelivered {
		k.t.Fatalf("%d deliveries were flagged as redelivered, want %d", k.redelivered, redelivered)
	}
}
