// Package network puts a loopback proxy in front of each node's cluster port,
// so that the links between real processes can be cut without privileges.
//
// Invariant: bytes that enter a link after it is cut do not leave it until it
// is healed, and a connection never skips or reorders bytes.
//
// A node that reaches the proxies through Dialer names itself first. Any other
// caller is passed through, and is never cut off.
package network

import (
	"bufio"
	"context"
	"io"
	"net"
	"strings"
	"sync"
	"time"

	"github.com/warrenmq/warren/test/memnet"
)

const nameMark = '@'

// Dialer returns a dial function for the node called self.
func Dialer(self string) func(ctx context.Context, name, address string) (net.Conn, error) {
	return func(ctx context.Context, _, address string) (net.Conn, error) {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return nil, err
		}
		if _, err := io.WriteString(conn, string(nameMark)+self+"\n"); err != nil {
			_ = conn.Close()
			return nil, err
		}
		return conn, nil
	}
}

type link struct{ from, to string }

// Network is all the proxies of a cluster. It is safe for concurrent use.
type Network struct {
	mu         sync.Mutex
	changed    *sync.Cond
	conditions map[link]memnet.Condition
	dialled    map[net.Conn]link
	listeners  []net.Listener
}

// New returns a network with no nodes.
func New() *Network {
	n := &Network{conditions: map[link]memnet.Condition{}, dialled: map[net.Conn]link{}}
	n.changed = sync.NewCond(&n.mu)
	return n
}

// Add opens a node's proxy and returns its address, which outlives the node's
// restarts. target gives the node's own address, or "" while it has none.
func (n *Network) Add(name string, target func() string) (string, error) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return "", err
	}
	n.mu.Lock()
	n.listeners = append(n.listeners, listener)
	n.mu.Unlock()
	go func() {
		for {
			caller, err := listener.Accept()
			if err != nil {
				return
			}
			go n.proxy(caller, name, target)
		}
	}()
	return listener.Addr().String(), nil
}

// Set changes the link from one node to another.
func (n *Network) Set(from, to string, c memnet.Condition) {
	n.mu.Lock()
	defer n.mu.Unlock()
	n.conditions[link{from, to}] = c
	for conn, l := range n.dialled {
		if n.conditions[l] == memnet.Refused {
			_ = conn.Close() // Its proxy closes the other end.
		}
	}
	n.changed.Broadcast()
}

// Heal makes every link healthy. What was held back arrives now.
func (n *Network) Heal() {
	n.mu.Lock()
	defer n.mu.Unlock()
	clear(n.conditions)
	n.changed.Broadcast()
}

// Close stops accepting. Connections end with the nodes.
func (n *Network) Close() {
	n.Heal()
	n.mu.Lock()
	defer n.mu.Unlock()
	for _, listener := range n.listeners {
		_ = listener.Close()
	}
}

func (n *Network) proxy(caller net.Conn, to string, target func() string) {
	defer func() { _ = caller.Close() }()
	input, l := bufio.NewReader(caller), link{to: to}
	if first, err := input.Peek(1); err != nil {
		return
	} else if first[0] == nameMark {
		line, _ := input.ReadString('\n') // A failure ends the copy below as well.
		l.from = strings.TrimSpace(line[1:])
	}
	n.mu.Lock()
	refused := n.conditions[l] == memnet.Refused
	n.dialled[caller] = l
	n.mu.Unlock()
	defer func() {
		n.mu.Lock()
		defer n.mu.Unlock()
		delete(n.dialled, caller)
	}()
	address := target()
	if refused || address == "" {
		return
	}
	callee, err := net.Dial("tcp", address)
	if err != nil {
		return
	}
	go n.carry(caller, callee, link{l.to, l.from})
	n.carry(callee, input, l)
}

// carry copies one direction. A silent link hides the end of a connection too.
func (n *Network) carry(to net.Conn, from io.Reader, l link) {
	defer func() { _ = to.Close() }()
	buffer := make([]byte, 64<<10)
	for {
		count, readErr := from.Read(buffer)
		if n.awaitPassage(l) == memnet.Slow {
			time.Sleep(memnet.SlowDelay)
		}
		if _, err := to.Write(buffer[:count]); err != nil || readErr != nil {
			return
		}
	}
}

func (n *Network) awaitPassage(l link) memnet.Condition {
	n.mu.Lock()
	defer n.mu.Unlock()
	for n.conditions[l] == memnet.Silent {
		n.changed.Wait()
	}
	return n.conditions[l]
}
