// Package brokertest runs real nodes for tests, on a disk that can crash and a
// clock that moves only when told to, and talks to them as a user would.
//
// Every helper fails the test instead of returning an error, so call them from
// the test's own goroutine. Whatever a helper opens is closed when the test ends.
package brokertest

import (
	"context"
	"log/slog"
	"os"
	"path/filepath"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/node"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/bubble"
	"github.com/warrenmq/warren/test/crashdisk"
	"github.com/warrenmq/warren/test/manualclock"
)

// Option changes a node's settings before each of its starts.
type Option func(*settings.Settings)

// With makes an Option of a function.
func With(change func(*settings.Settings)) Option { return change }

// Node is one broker and its data directory, through any number of restarts.
type Node struct {
	// Name is empty for a node outside a cluster.
	Name    string
	DataDir string
	Clock   *manualclock.Clock
	// Disk is replaced by Kill, LosePower and Wipe.
	Disk *crashdisk.Disk
	// Broker is nil while the node is down.
	Broker *node.Node
	// Options apply at the next start.
	Options []Option

	t       testing.TB
	cluster *Cluster
	log     *logBuffer
	seed    uint64
	shared  *amqp.Connection
	// publisher is a channel of shared in confirm mode.
	publisher *amqp.Channel
}

// Start starts a node on its own, with only an AMQP listener.
func Start(t testing.TB, options ...Option) *Node {
	t.Helper()
	n := New(t, options...)
	n.Restart()
	return n
}

// New returns a node that has not been started. Restart or TryStart starts it.
func New(t testing.TB, options ...Option) *Node {
	return newNode(t, newClock(), newLogBuffer(t), options)
}

func newClock() *manualclock.Clock {
	return manualclock.New(time.Date(2030, time.January, 1, 0, 0, 0, 0, time.UTC))
}

func newNode(t testing.TB, clock *manualclock.Clock, log *logBuffer, options []Option) *Node {
	n := &Node{t: t, DataDir: filepath.Join(t.TempDir(), "data"), Clock: clock, Disk: crashdisk.New(), Options: options, log: log}
	t.Cleanup(n.Kill)
	return n
}

func (n *Node) settings() settings.Settings {
	s := settings.Default()
	s.DataDir, s.FS, s.Clock = n.DataDir, n.Disk, n.Clock
	s.AMQP = settings.Listeners{Plain: []string{"127.0.0.1:0"}}
	s.Stream, s.HTTP, s.Metrics = settings.Listeners{}, settings.Listeners{}, settings.Listeners{}
	s.Logger = slog.New(slog.NewTextHandler(n.log, nil))
	bubble.Connect(n.t, &s)
	if n.cluster != nil {
		s.Logger = s.Logger.With("on", n.Name)
		s.Cluster = n.cluster.settingsOf(n)
	}
	for _, option := range n.Options {
		option(&s)
	}
	return s
}

// Starting is a start that runs beside the test.
type Starting struct {
	node   *Node
	cancel context.CancelFunc
	done   chan struct{}
	broker *node.Node
	err    error
}

// Begin starts the node without waiting until it can serve.
func (n *Node) Begin() *Starting {
	n.t.Helper()
	n.Stop()
	s := n.settings()
	ctx, cancel := context.WithTimeout(context.Background(), 2*Patience)
	start := &Starting{node: n, cancel: cancel, done: make(chan struct{})}
	go func() {
		defer close(start.done)
		start.broker, start.err = node.Start(ctx, s)
	}()
	n.t.Cleanup(func() { _ = start.Abort() })
	return start
}

// Wait returns the outcome of the start.
func (s *Starting) Wait() error {
	<-s.done
	s.cancel()
	if s.broker != nil {
		s.node.Broker, s.broker = s.broker, nil
	}
	return s.err
}

// Abort ends a start that is still waiting for other nodes, and returns its outcome.
func (s *Starting) Abort() error {
	s.cancel()
	return s.Wait()
}

// TryStart is Restart for a start that may be refused.
func (n *Node) TryStart() error { return n.Begin().Wait() }

// Restart starts the node, after stopping it cleanly if it runs. It listens on a new port.
func (n *Node) Restart() {
	n.t.Helper()
	Must(n.t, n.TryStart())
}

// Stop stops the node as SIGTERM does.
func (n *Node) Stop() {
	n.t.Helper()
	Must(n.t, n.close())
}

// Kill stops the node as kill -9 does: nothing more reaches its disk or its
// peers, and nothing that it has written is lost. Its clients may see a 320.
func (n *Node) Kill() {
	n.crash(func() { n.Disk = n.Disk.Kill() })
}

// LosePower is Kill that also loses or mangles whatever was not synced.
func (n *Node) LosePower() {
	n.t.Helper()
	n.crash(n.cutPower)
}

func (n *Node) cutPower() {
	n.seed++
	Must(n.t, n.Disk.LosePower(n.seed))
	n.Disk = crashdisk.New()
}

// Wipe kills the node and deletes its data directory.
func (n *Node) Wipe() {
	n.t.Helper()
	n.Kill()
	Must(n.t, os.RemoveAll(n.DataDir))
	n.Disk = crashdisk.New()
}

func (n *Node) crash(fenceDisk func()) {
	if n.cluster != nil {
		n.cluster.wires.unplug(n.Name)
	}
	fenceDisk()
	_ = n.close() // It fails on the fenced disk.
}

func (n *Node) close() error {
	b := n.Broker
	if b == nil {
		return nil
	}
	n.Broker, n.shared, n.publisher = nil, nil, nil
	return b.Close()
}

// Log returns what the node, and the rest of its cluster, has logged so far.
func (n *Node) Log() string { return n.log.String() }
