package network_test

import (
	"context"
	"errors"
	"io"
	"net"
	"os"
	"testing"
	"time"

	"github.com/warrenmq/warren/test/chaos/network"
	"github.com/warrenmq/warren/test/memnet"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// connect returns both ends of a connection from node a to node b.
func connect(t *testing.T) (n *network.Network, a, b net.Conn) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	n = network.New()
	proxy, err := n.Add("b", listener.Addr().String)
	must(t, err)
	a, err = network.Dialer("a")(context.Background(), "b", proxy)
	must(t, err)
	b, err = listener.Accept()
	must(t, err)
	t.Cleanup(func() {
		n.Close()
		must(t, errors.Join(a.Close(), b.Close(), listener.Close()))
	})
	return n, a, b
}

func send(t *testing.T, conn net.Conn) {
	t.Helper()
	_, err := conn.Write([]byte{1})
	must(t, err)
}

func receive(conn net.Conn, within time.Duration) error {
	if err := conn.SetReadDeadline(time.Now().Add(within)); err != nil {
		return err
	}
	_, err := io.ReadFull(conn, make([]byte, 1))
	return err
}

func TestSilentLinkHoldsOneDirectionUntilItHeals(t *testing.T) {
	n, a, b := connect(t)
	n.Set("b", "a", memnet.Silent)
	send(t, b)
	send(t, a)
	must(t, receive(b, 10*time.Second))
	if err := receive(a, 50*time.Millisecond); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Fatalf("reading across the cut gave %v", err)
	}
	n.Heal()
	must(t, receive(a, 10*time.Second))
}

func TestRefusedLinkEndsOnlyConnectionsDialledThatWay(t *testing.T) {
	n, a, b := connect(t)
	n.Set("b", "a", memnet.Refused)
	send(t, b)
	must(t, receive(a, 10*time.Second))
	n.Set("a", "b", memnet.Refused)
	for _, end := range []net.Conn{a, b} {
		if err := receive(end, 10*time.Second); err == nil || errors.Is(err, os.ErrDeadlineExceeded) {
			t.Fatalf("reading a refused connection gave %v", err)
		}
	}
}
