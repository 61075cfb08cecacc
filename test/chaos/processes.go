//go:build unix

package main

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"

	"github.com/warrenmq/warren/test/chaos/network"
	"github.com/warrenmq/warren/test/chaos/rig"
)

// processes runs each node as the warren command, on real time and behind a loopback proxy.
type processes struct {
	*network.Network
	builds builds
	secret string
}

func newProcesses(b builds) *processes { return &processes{network.New(), b, rand.Text()} }

func (p *processes) admit(n *node) (string, error) {
	return p.Add(n.name, func() string { return n.address("peers") })
}

func (p *processes) command(ctx context.Context, n *node) *exec.Cmd {
	binary := p.builds.current
	if n.released {
		binary = p.builds.released
	}
	cmd := exec.CommandContext(ctx, binary, "serve", "--data", n.dir(), "--node", n.name, "--peers", peerList(n.peers), "--log-level", n.round.logLevel,
		"--cluster", anyPort, "--amqp", anyPort, "--http", anyPort, "--stream", anyPort, "--metrics", "off")
	cmd.Env = []string{"WARREN_CLUSTER_SECRET=" + p.secret, fmt.Sprintf("%s=%d", rig.SeedVariable, n.round.random.Uint64())}
	return cmd
}

func (p *processes) launch(n *node, log io.Writer) (process, error) {
	cmd := p.command(context.Background(), n) // The round ends it, after asking for its stacks.
	cmd.Stdout, cmd.Stderr = log, log
	return child{cmd}, cmd.Start()
}

func (*processes) dial(ctx context.Context, _, address string) (net.Conn, error) {
	return (&net.Dialer{Timeout: dialTimeout}).DialContext(ctx, "tcp", address)
}

type child struct{ *exec.Cmd }

func (c child) Signal(s os.Signal) error { return c.Process.Signal(s) }

func (c child) wait() error { return c.Wait() }
