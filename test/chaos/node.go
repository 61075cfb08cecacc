//go:build unix

package main

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"time"

	"github.com/warrenmq/warren/test/chaos/rig"
)

const (
	anyPort     = "127.0.0.1:0"
	exitTimeout = 30 * time.Second
)

var (
	listenerLine = regexp.MustCompile(`(?:started TCP listener|Listening for (peers)) on ([\d.:]+)(?:.*protocol=(\w+))?`)
	crashLine    = regexp.MustCompile(`^panic: |^fatal error: |DATA RACE|goroutine \d+ \[running`)
)

// node is one member, across its restarts. Only the schedule's goroutine acts
// on it; clients read its life.
type node struct {
	round *round
	name  string
	// proxy is its address in everyone's list of peers.
	proxy string
	peers string
	// released makes its next start run the released build.
	released bool
	life     atomic.Pointer[life]
	// cutOff is since when it has had no way to a majority, if that is certain.
	cutOff  atomic.Pointer[time.Time]
	damaged atomic.Bool
	removed atomic.Bool
	probe   probe
}

// life is one process.
type life struct {
	process   *os.Process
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

func (n *node) command(ctx context.Context) *exec.Cmd {
	r, binary := n.round, n.round.builds.current
	if n.released {
		binary = r.builds.released
	}
	cmd := exec.CommandContext(ctx, binary, "serve", "--data", n.dir(), "--node", n.name, "--peers", n.peers, "--log-level", r.logLevel,
		"--cluster", anyPort, "--amqp", anyPort, "--http", anyPort, "--stream", "off", "--metrics", "off")
	cmd.Env = []string{"WARREN_CLUSTER_SECRET=" + r.secret, fmt.Sprintf("%s=%d", rig.SeedVariable, r.random.Uint64())}
	return cmd
}

// start returns once the process heeds signals. It may not serve yet.
func (n *node) start() {
	r := n.round
	r.note("start %s", n)
	log, err := os.OpenFile(n.logPath(), os.O_CREATE|os.O_APPEND|os.O_WRONLY, 0o600)
	r.must(err)
	cmd := n.command(context.Background()) // The round ends it, after asking for its stacks.
	output, err := cmd.StdoutPipe()
	r.must(err)
	cmd.Stderr = cmd.Stdout
	r.must(cmd.Start())
	l := &life{process: cmd.Process, exited: make(chan struct{})}
	n.life.Store(l)
	go func() {
		last := n.follow(l, io.TeeReader(output, log))
		l.failure = cmd.Wait()
		_ = log.Close() // Nothing is buffered.
		n.life.CompareAndSwap(l, nil)
		if !l.stopping.Load() && !n.removed.Load() {
			r.abort(fmt.Errorf("%s stopped by itself (%v): %s", n, cmd.ProcessState, last))
		}
		close(l.exited)
	}()
	r.await(n.name+" to listen for peers", func() bool { return n.address("peers") != "" })
}

// follow reads a process's log to its end, and returns the last line.
func (n *node) follow(l *life, output io.Reader) (last string) {
	for lines := bufio.NewReader(output); ; {
		line, err := lines.ReadString('\n')
		if err != nil {
			return last
		}
		last = strings.TrimSpace(line)
		switch match := listenerLine.FindStringSubmatch(line); {
		case match != nil:
			protocol := match[1]
			if protocol == "" {
				protocol = match[3]
			}
			l.addresses.Store(protocol, match[2])
		case strings.Contains(line, "Server startup complete"):
			l.serving.Store(true)
		case l.stopping.Load() && strings.HasPrefix(line, "SIGQUIT"):
			_, _ = io.Copy(io.Discard, lines) // The stacks that were asked for.
		// A replica that is rebuilt from the others would hide a fault of recovery.
		case crashLine.MatchString(line), strings.Contains(line, "is damaged") && !n.damaged.Load():
			n.round.complain("%s logged: %.400s", n, last)
		}
	}
}

// signal does nothing to a node that is not running.
func (n *node) signal(what string, signals ...syscall.Signal) *life {
	l := n.life.Load()
	if l == nil {
		return nil
	}
	n.round.note("%s %s", what, n)
	for _, s := range signals {
		_ = l.process.Signal(s) // If it has just exited, that is reported.
	}
	return l
}

// end signals all the nodes, and then waits for them to exit.
func (r *round) end(what string, signal syscall.Signal, nodes ...*node) (failure error) {
	var lives []*life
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

func (r *round) cutPower(nodes ...*node) { _ = r.end("cut the power of", syscall.SIGUSR1, nodes...) }

func (n *node) stop() {
	if err := n.round.end("stop", syscall.SIGTERM, n); err != nil {
		n.round.complain("%s did not stop cleanly: %v", n, err)
	}
}

func (n *node) freeze() {
	if l := n.signal("freeze", syscall.SIGSTOP); l != nil {
		l.frozen = true
	}
}

func (n *node) stallDisk() {
	if l := n.signal("stall the disk of", syscall.SIGUSR2); l != nil {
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
		n.signal("resume the disk of", syscall.SIGUSR2)
		l.stalled = false
	}
}
