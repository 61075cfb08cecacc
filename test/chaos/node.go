//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"syscall"
	"time"
)

const (
	anyPort     = "127.0.0.1:0"
	exitTimeout = 30 * time.Second
)

// node is one member, across its restarts. Only the schedule's goroutine acts
// on it; clients read its life.
type node struct {
	round *round
	name  string
	// proxy is its address in everyone's list of peers.
	proxy string
	peers []*node
	// released makes its next start run the released build.
	released bool
	life     atomic.Pointer[life]
	// cutOff is since when it has had no way to a majority, if that is certain.
	cutOff  atomic.Pointer[time.Time]
	damaged atomic.Bool
	removed atomic.Bool
	probe   probe
	hardware
}

// life is one process.
type life struct {
	process   process
	addresses sync.Map // By protocol.
	serving   atomic.Bool
	stopping  atomic.Bool
	exited    chan struct{}
	failure   error // Set before exited closes.

	frozen, stalled bool
}

func (n *node) String() string { return n.name }

func (n *node) dir() string { return filepath.Join(n.round.dir, n.name) }

func (n *node) logPath() string { return n.dir() + ".log" }

func (n *node) address(protocol string) string {
	if l := n.life.Load(); l != nil {
		if address, ok := l.addresses.Load(protocol); ok {
			return address.(string)
		}
	}
	return ""
}

func (n *node) serving() bool {
	l := n.life.Load()
	return l != nil && l.serving.Load()
}

// start returns once the process heeds signals. It may not serve yet.
func (n *node) start() {
	r := n.round
	r.note("start %s", n)
	file, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	r.must(err)
	l := &life{exited: make(chan struct{})}
	log := &logReader{node: n, life: l, file: file}
	if l.process, err = r.platform.launch(n, log); err != nil {
		r.must(err)
	}
	n.life.Store(l)
	go func() {
		l.failure = l.process.wait()
		_ = file.Close() // Nothing is buffered.
		n.life.CompareAndSwap(l, nil)
		if !l.stopping.Load() && !n.removed.Load() {
			r.abort(fmt.Errorf("%s stopped by itself: %s", n, log.lastLine()))
		}
		close(l.exited)
	}()
	if !r.simulate {
		r.await(n.name+" to listen for peers", func() bool { return n.address("peers") != "" })
	}
}

// destroyDirectory deletes the data of a node that is down.
func (n *node) destroyDirectory() {
	n.disk = nil
	n.round.must(os.RemoveAll(n.dir()))
}

// signal does nothing to a node that is not running.
func (n *node) signal(what string, signals ...syscall.Signal) *life {
	l := n.life.Load()
	if l == nil {
		return nil
	}
	n.round.note("%s %s", what, n)
	for _, s := range signals {
		if err := l.process.Signal(s); err != nil && !errors.Is(err, os.ErrProcessDone) { // An exit is reported.
			n.round.complain("could not %s %s: %v", what, n, err)
		}
	}
	return l
}

// end signals all the nodes, and then waits for them to exit.
func (r *round) end(what string, signal syscall.Signal, nodes ...*node) (failure error) {
	var lives []*life
	r.stir()
	for _, n := range nodes {
		if l := n.life.Load(); l != nil {
			l.stopping.Store(true)
			lives = append(lives, l)
			n.signal(what, signal, syscall.SIGCONT)
		}
	}
	for _, l := range lives {
		select {
		case <-l.exited:
		case <-time.After(exitTimeout):
			r.complain("a node of %v had not exited %v after %s", nodes, exitTimeout, what)
			_ = l.process.Signal(syscall.SIGQUIT) // Its stacks go to its log.
			<-l.exited
		}
		if l.failure != nil {
			failure = l.failure
		}
	}
	return failure
}

func (r *round) kill(nodes ...*node) { _ = r.end("kill", syscall.SIGKILL, nodes...) }

func (r *round) cutPower(nodes ...*node) { _ = r.end("cut the power of", losePower, nodes...) }

func (n *node) stop() {
	if err := n.round.end("stop", syscall.SIGTERM, n); err != nil {
		n.round.complain("%s did not stop cleanly: %v", n, err)
	}
}

func (n *node) freeze() {
	n.round.stir()
	if l := n.signal("freeze", syscall.SIGSTOP); l != nil {
		l.frozen = true
	}
}

func (n *node) stallDisk() {
	n.round.stir()
	if l := n.signal("stall the disk of", stallOrResumeDisk); l != nil {
		l.stalled = true
	}
}

func (n *node) healthy() bool {
	l := n.life.Load()
	return l != nil && !l.frozen && !l.stalled
}

// revive undoes whatever was done to the process.
func (n *node) revive() {
	switch l := n.life.Load(); {
	case l == nil:
		n.start()
	case l.frozen:
		n.signal("thaw", syscall.SIGCONT)
		l.frozen = false
	case l.stalled:
		n.signal("resume the disk of", stallOrResumeDisk)
		l.stalled = false
	}
}
