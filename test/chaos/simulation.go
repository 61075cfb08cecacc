//go:build unix

package main

import (
	"context"
	"errors"
	"io"
	"log/slog"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"runtime/pprof"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	broker "github.com/warrenmq/warren/broker/node"
	"github.com/warrenmq/warren/internal/clock"
	"github.com/warrenmq/warren/internal/feature"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/mgmt"
	"github.com/warrenmq/warren/test/chaos/rig"
	"github.com/warrenmq/warren/test/crashdisk"
	"github.com/warrenmq/warren/test/manualclock"
	"github.com/warrenmq/warren/test/memnet"
)

const (
	// Bytes take one to four steps to arrive. Those that arrive together are handled in any order.
	latencyStep = 250 * time.Microsecond
	roomyDisk   = 1 << 40
)

// simulation runs every node in this process, which must be in a bubble.
type simulation struct {
	*memnet.Network
	storage settings.Storage
	dumped  sync.Once
}

func newSimulation(seed uint64) *simulation {
	// The smaller these are, the more often light traffic brings spills, checkpoints and snapshot installs.
	bytes := int64(32<<10) << rand.New(rand.NewPCG(seed, storageDraw)).IntN(5)
	return &simulation{
		Network: memnet.New(func() time.Duration { return latencyStep * time.Duration(1+rand.N(4)) }),
		storage: settings.Storage{CheckpointBytes: bytes, RetainBytes: bytes, MemoryBytes: 256 << 10},
	}
}

// hardware is what a simulated node keeps from one start to the next.
type hardware struct {
	// disk is nil if all that the node's directory holds is durable.
	disk *crashdisk.Disk
	// room is the disk's free space, if it is short of it.
	room *int64
	skew time.Duration
	wall *manualclock.Skewed
}

func (*simulation) admit(n *node) (string, error) { return n.name + ".invalid:25672", nil }

func (s *simulation) dial(ctx context.Context, from, address string) (net.Conn, error) {
	return s.Host(from).Dial(ctx, address)
}

// uptime is a clock whose elapsed time begins anew with each process.
type uptime struct {
	clock.System
	began time.Time
}

func (u uptime) Elapsed() time.Duration { return time.Since(u.began) }

func (s *simulation) launch(n *node, log io.Writer) (process, error) {
	if n.disk == nil {
		n.disk = crashdisk.New()
	}
	rig.SlowSyncs(n.disk)
	n.setRoom(n.room)
	n.wall = &manualclock.Skewed{Clock: uptime{began: time.Now()}}
	n.wall.SetSkew(n.skew)
	p := &simulated{simulation: s, node: n, host: s.Host(n.name), log: log, done: make(chan struct{})}
	config, err := p.settings()
	if err != nil {
		return nil, err
	}
	ctx, stop := context.WithCancel(context.Background())
	p.stop = stop
	go func() {
		defer close(p.done)
		defer p.host.Close()
		if p.failure = serve(ctx, config); p.failure != nil {
			config.Logger.Error(p.failure.Error())
		}
	}()
	return p, nil
}

// serve does what the command of that name does.
func serve(ctx context.Context, s settings.Settings) error {
	s.Logger.Info("Starting Warren")
	running, err := broker.Start(ctx, s)
	if err != nil {
		return err
	}
	api, err := mgmt.Start(&s, running.Admin())
	if err != nil {
		return errors.Join(err, running.Close())
	}
	s.Logger.Info(startedLine)
	select {
	case <-ctx.Done():
	case err = <-running.Failed():
	}
	return errors.Join(err, api.Close(), running.Close())
}

// simulated is a process that consists of goroutines. Those of a killed one still have
// to end, but nothing of theirs reaches the disk, the network or the log.
type simulated struct {
	simulation *simulation
	node       *node
	host       *memnet.Host
	log        io.Writer
	killed     atomic.Bool
	stop       context.CancelFunc
	done       chan struct{}
	failure    error // Set before done closes.

	thaw, resume func()
}

func (p *simulated) settings() (s settings.Settings, err error) {
	n, r := p.node, p.node.round
	var level slog.Level
	if err := level.UnmarshalText([]byte(r.logLevel)); err != nil {
		return s, err
	}
	s = settings.Default()
	s.DataDir, s.FS, s.Clock, s.Storage = n.dir(), n.disk, n.wall, p.simulation.storage
	s.OpenListener, s.Metrics = p.host.Listen, settings.Listeners{}
	s.Logger = slog.New(slog.NewTextHandler(p, &slog.HandlerOptions{Level: level}))
	if s.Cluster.Node = n.name; n.released {
		s.Cluster.NewestLevel = feature.First
	}
	if len(n.peers) == 1 {
		return s, nil
	}
	for _, peer := range n.peers {
		s.Cluster.Peers = append(s.Cluster.Peers, settings.Peer{Name: peer.name, Address: peer.proxy})
	}
	s.Cluster.Secret = "the simulated cluster's secret"
	s.Cluster.Dial = func(ctx context.Context, name, _ string) (net.Conn, error) {
		return p.host.Dial(ctx, r.peerAddress(name))
	}
	s.Cluster.Listener, err = p.host.Listen("")
	return s, err
}

func (p *simulated) Write(line []byte) (int, error) {
	if p.killed.Load() {
		return len(line), nil
	}
	return p.log.Write(line)
}

func (p *simulated) wait() error {
	<-p.done
	return p.failure
}

// Signal cannot stop goroutines. A frozen node's timers run on, without disk or network.
func (p *simulated) Signal(signal os.Signal) (err error) {
	switch n := p.node; {
	case signal == syscall.SIGQUIT:
		p.simulation.dumped.Do(func() { err = writeStacks(filepath.Join(n.round.dir, "stacks.log")) })
		return errors.Join(err, p.Signal(syscall.SIGKILL))
	case p.killed.Load():
	case signal == syscall.SIGKILL:
		p.die()
		n.disk = n.disk.Kill()
		p.stop()
	case signal == losePower:
		p.die()
		err, n.disk = n.disk.LosePower(n.round.random.Uint64()), nil
		p.stop()
	case signal == syscall.SIGTERM:
		p.stop()
	case signal == syscall.SIGSTOP:
		p.host.SetPaused(true)
		p.thaw = n.disk.Stall()
	case signal == syscall.SIGCONT && p.thaw != nil:
		p.host.SetPaused(false)
		p.thaw()
	case signal == stallOrResumeDisk && p.resume == nil:
		p.resume = n.disk.Stall()
	case signal == stallOrResumeDisk:
		p.resume()
		p.resume = nil
	}
	return err
}

func writeStacks(path string) error {
	file, err := os.Create(path)
	if err != nil {
		return err
	}
	return errors.Join(pprof.Lookup("goroutine").WriteTo(file, 2), file.Close())
}

func (p *simulated) die() {
	p.killed.Store(true)
	p.host.Close()
}

// setRoom leaves a simulated node's disk that much free space, or with nil, plenty.
func (n *node) setRoom(bytes *int64) {
	if n.room = bytes; bytes == nil {
		bytes = new(int64(roomyDisk))
	}
	if n.disk != nil {
		n.disk.SetFreeSpace(*bytes)
	}
}

func (n *node) setSkew(skew time.Duration) {
	n.round.note("the clock of %s is %v ahead", n, skew)
	n.skew = skew
	n.wall.SetSkew(skew)
}
