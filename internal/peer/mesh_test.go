package peer_test

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/binary"
	"errors"
	"log/slog"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/peer"
	"github.com/warrenmq/warren/test/peertest"
)

const (
	patience = 20 * time.Second
	service  = peer.ServiceUser
)

type node struct {
	*peer.Mesh
	mu  sync.Mutex
	log bytes.Buffer
}

func (n *node) Write(p []byte) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	return n.log.Write(p)
}

func (n *node) logged(text string) bool {
	n.mu.Lock()
	defer n.mu.Unlock()
	return strings.Contains(n.log.String(), text)
}

// start runs a node that echoes calls.
func start(t *testing.T, options peer.Options) *node {
	t.Helper()
	n := &node{}
	var err error
	if options.Listener == nil {
		options.Listener = listen(t)
	}
	if options.Secret == "" {
		options.Secret = "secret"
	}
	options.Log = slog.New(slog.NewTextHandler(n, nil))
	n.Mesh, err = peer.New(options)
	must(t, err)
	t.Cleanup(func() { must(t, n.Close()) })
	n.HandleCall(service, func(_ context.Context, from string, request []byte) ([]byte, error) {
		return append([]byte(from+":"), request...), nil
	})
	return n
}

func listen(t *testing.T) net.Listener {
	t.Helper()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	return listener
}

func connect(t *testing.T, from, to *node) {
	t.Helper()
	from.SetPeer(to.Name(), to.Addr().String())
	eventually(t, "they are connected", func() bool { return from.Peer(to.Name()).Connected })
}

func pair(t *testing.T) (a, b *node, network *peertest.Network) {
	t.Parallel()
	network = &peertest.Network{}
	a, b = start(t, peer.Options{Name: "a", Dial: network.Dialer("a")}), start(t, peer.Options{Name: "b"})
	connect(t, a, b)
	return a, b, network
}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) {
		t.Fatalf("got error %v, want %v", err, want)
	}
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(patience); !done(); time.Sleep(2 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func receive[T any](t *testing.T, from <-chan T) (value T) {
	t.Helper()
	select {
	case value = <-from:
	case <-time.After(patience):
		t.Fatal("gave up waiting on a channel")
	}
	return value
}

func TestMessagesArriveInOrder(t *testing.T) {
	a, b, _ := pair(t)
	const count = 2000
	got := make(chan []byte, count)
	b.Handle(service, func(_ string, msg []byte) { got <- msg })
	number, padding := make([]byte, 4), bytes.Repeat([]byte("x"), 20_000)
	for i := range count {
		binary.BigEndian.PutUint32(number, uint32(i)) // Reused, as Send copies.
		must(t, a.Send("b", peer.Data, service, number, padding[:i*10]))
	}
	for i := range count {
		if msg := receive(t, got); binary.BigEndian.Uint32(msg) != uint32(i) || !bytes.Equal(msg[4:], padding[:i*10]) {
			t.Fatalf("message %d is wrong", i)
		}
	}
}

func TestCallsGetTheirAnswerOrTheCause(t *testing.T) {
	a, b, _ := pair(t)
	large := bytes.Repeat([]byte("0123456789"), 1<<20)
	for _, to := range []string{"b", "a"} {
		answer, err := a.Call(t.Context(), to, peer.Bulk, service, []byte("<"), large)
		if must(t, err); string(answer) != "a:<"+string(large) {
			t.Fatalf("wrong answer from %s", to)
		}
		_, err = a.Call(t.Context(), to, peer.Calls, service+1)
		wantError(t, err, peer.ErrNoService)
	}
	answers := make(chan []byte, 1)
	must(t, a.Start("b", peer.Data, service, func(answer []byte, _ error) { answers <- answer }, []byte("<"), large[:50_000], []byte(">")))
	if string(receive(t, answers)) != "a:<"+string(large[:50_000])+">" {
		t.Fatal("shared and copied parts were mixed up")
	}

	b.HandleCall(service, func(context.Context, string, []byte) ([]byte, error) { return nil, errors.New("no") })
	var remote *peer.RemoteError
	if _, err := a.Call(t.Context(), "b", peer.Calls, service); !errors.As(err, &remote) || remote.Text != "no" {
		t.Fatalf("got %v, want the handler's error", err)
	}
	_, err := a.Call(t.Context(), "c", peer.Calls, service)
	wantError(t, err, peer.ErrUnreachable)
}

func TestStuckReaderFillsOnlyItsOwnClass(t *testing.T) {
	a, b, _ := pair(t)
	release := make(chan struct{})
	defer close(release)
	b.Handle(service, func(string, []byte) { <-release })
	var err error
	megabyte := make([]byte, 1<<20)
	for sent := 0; err == nil && sent < 200; sent++ {
		err = a.Send("b", peer.Data, service, megabyte)
	}
	wantError(t, err, peer.ErrBusy)
	_, err = a.Call(t.Context(), "b", peer.Control, service)
	must(t, err)

	parts := make([][]byte, peer.MaxMessage>>20+1)
	for i := range parts {
		parts[i] = megabyte
	}
	wantError(t, a.Send("b", peer.Bulk, service, parts...), peer.ErrTooLarge)
}

func TestOneWayCutIsNoticedAndHeals(t *testing.T) {
	a, _, network := pair(t)
	changes := make(chan bool, 16)
	defer a.Watch(func(_ string, connected bool) { changes <- connected })()
	network.Cut("b", "a")
	_, err := a.Call(t.Context(), "b", peer.Calls, service)
	wantError(t, err, peer.ErrLost)
	for receive(t, changes) { // The first connection's report may come after Watch.
	}
	network.Heal()
	if !receive(t, changes) {
		t.Fatal("two losses in a row")
	}
	_, err = a.Call(t.Context(), "b", peer.Calls, service)
	must(t, err)
}

func TestIdlePeersKeepHearingFromEachOther(t *testing.T) {
	a, _, _ := pair(t)
	since := time.Now()
	eventually(t, "the silence limit has passed", func() bool { return a.Peer("b").LastHeard.Sub(since) > 4*time.Second })
	if a.logged("lost the connection") {
		t.Fatal("an idle connection was dropped")
	}
}

func TestPeerIsFoundAtTheAddressItAdvertises(t *testing.T) {
	a, b, _ := pair(t)
	listener := listen(t)
	must(t, b.Close())
	eventually(t, "the loss is noticed", func() bool { return !a.Peer("b").Connected })
	moved := start(t, peer.Options{Name: "b", Listener: listener, Advertise: listener.Addr().String()})
	connect(t, moved, a)
	ctx, cancel := context.WithTimeout(t.Context(), patience)
	defer cancel()
	must(t, a.WaitConnected(ctx, "b"))
	a.RemovePeer("b")
	wantError(t, a.Send("b", peer.Data, service), peer.ErrUnreachable)
}

func TestStrangersGetNowhereAndBothSidesSayWhy(t *testing.T) {
	for name, test := range map[string]struct {
		stranger       peer.Options
		dials          string
		theirs, ourLog string
	}{
		"wrong secret":  {peer.Options{Name: "x", Secret: "guess"}, "b", "cluster secret", "cluster secret"},
		"other cluster": {peer.Options{Name: "x", Cluster: "two"}, "b", "another cluster", "another cluster"},
		"wrong name":    {peer.Options{Name: "x"}, "c", "the node at that address is", "is looking for"},
	} {
		t.Run(name, func(t *testing.T) {
			b, stranger := start(t, peer.Options{Name: "b", Cluster: "one"}), start(t, test.stranger)
			stranger.SetPeer(test.dials, b.Addr().String())
			eventually(t, "both have logged the cause", func() bool { return stranger.logged(test.theirs) && b.logged(test.ourLog) })
			if stranger.logged("connected to a peer") {
				t.Fatal("the stranger connected")
			}
		})
	}
}

func TestPeersPartOnLearningDifferentClusters(t *testing.T) {
	a, b, _ := pair(t)
	a.SetCluster("one")
	b.SetCluster("two")
	eventually(t, "they have parted", func() bool { return !a.Peer("b").Connected && a.logged("another cluster") })
}

func TestClientWithoutTheKeyIsRefusedEvenIfItAcceptsOurs(t *testing.T) {
	b := start(t, peer.Options{Name: "b"})
	otherKey, err := peer.TLSFromSecret("guess")
	must(t, err)
	for _, certificates := range [][]tls.Certificate{nil, otherKey.Certificates} {
		conn, err := tls.Dial("tcp", b.Addr().String(), &tls.Config{InsecureSkipVerify: true, Certificates: certificates})
		must(t, err)
		_, _ = conn.Write(peer.HelloFrame(1)) // The refusal may come first.
		if n, err := conn.Read(make([]byte, 1)); n != 0 || err == nil {
			t.Fatal("the node answered")
		}
		_ = conn.Close()
	}
}

func TestNewerProtocolIsRefused(t *testing.T) {
	b := start(t, peer.Options{Name: "b"})
	config, err := peer.TLSFromSecret("secret")
	must(t, err)
	conn, err := tls.Dial("tcp", b.Addr().String(), config)
	must(t, err)
	defer func() { _ = conn.Close() }()
	_, err = conn.Write(peer.HelloFrame(2))
	must(t, err)
	eventually(t, "the refusal is logged", func() bool { return b.logged("format version 2, newer than") })
}

func TestMeshNeedsASecret(t *testing.T) {
	if _, err := peer.New(peer.Options{Name: "a"}); err == nil || !strings.Contains(err.Error(), "secret") {
		t.Fatalf("got %v", err)
	}
}
