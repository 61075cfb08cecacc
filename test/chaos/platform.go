//go:build unix

package main

import (
	"context"
	"io"
	"net"
	"os"
	"syscall"

	"github.com/warrenmq/warren/test/memnet"
)

// The hosts that are not nodes.
const clientsHost, operatorHost = "clients", "operator"

// platform is where a round's nodes run: in processes of their own, or in a simulation.
type platform interface {
	// admit returns a new node's address for lists of peers.
	admit(*node) (string, error)
	launch(n *node, log io.Writer) (process, error)
	dial(ctx context.Context, from, address string) (net.Conn, error)
	Set(from, to string, c memnet.Condition)
	Heal()
	Close()
}

// process is one run of a node. Of the signals, the rig adds these two to the usual ones.
type process interface {
	Signal(os.Signal) error
	wait() error
}

const losePower, stallOrResumeDisk = syscall.SIGUSR1, syscall.SIGUSR2
