// Package bubble runs a test under testing/synctest, on a network in memory. Time passes only
// while every goroutine waits, so timeouts cost nothing and a pause of the host changes nothing.
//
// Nothing in a bubble may wait for a real socket, or for a sync.Mutex whose holder needs time to
// pass (see internal/lock). Either stops time, and the process then ends with every stack.
package bubble

import (
	"context"
	"fmt"
	"net"
	"runtime/debug"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/memnet"
)

const (
	// latency makes time pass while a client and a node keep each other busy.
	latency = 250 * time.Microsecond
	// testLimit is the simulated time after which a test is taken to wait for ever.
	testLimit = 20 * time.Minute
	// stillSeconds is how many of the host's seconds a simulated one may take. A pause counts as one.
	stillSeconds = 60
	// lastTimeouts lets goroutines end that only wait for a timer. Any that are left fail the test.
	lastTimeouts = 5 * time.Minute
)

// Sockets opens connections. An address with port 0 listens on a free one.
type Sockets interface {
	Listen(address string) (net.Listener, error)
	Dial(ctx context.Context, address string) (net.Conn, error)
}

var socketsByTest sync.Map

// Run runs a test in a bubble, in parallel with others. The test can have no subtests.
func Run(t *testing.T, test func(*testing.T)) {
	t.Helper()
	t.Parallel()
	Within(t, testLimit, func(t *testing.T) {
		network := memnet.New(func() time.Duration { return latency })
		socketsByTest.Store(t, network.Host("localhost"))
		t.Cleanup(func() {
			network.Close()
			socketsByTest.Delete(t)
		})
		test(t)
	})
}

// SocketsOf returns the network in memory of a test that Run runs, and TCP for any other.
func SocketsOf(t testing.TB) Sockets {
	if host, found := socketsByTest.Load(t); found {
		return host.(Sockets)
	}
	return TCP{}
}

// Connect has a node's listeners use the test's network, if that is in memory.
func Connect(t testing.TB, s *settings.Settings) {
	if host, inMemory := SocketsOf(t).(*memnet.Host); inMemory {
		s.OpenListener = host.Listen
	}
}

// TCP is the machine's sockets.
type TCP struct{}

// Listen implements Sockets.
func (TCP) Listen(address string) (net.Listener, error) { return net.Listen("tcp", address) }

// Dial implements Sockets.
func (TCP) Dial(ctx context.Context, address string) (net.Conn, error) {
	return new(net.Dialer).DialContext(ctx, "tcp", address)
}

// Within is synctest.Test for a test that must not hang, nor take more simulated time than limit.
func Within(t *testing.T, limit time.Duration, test func(*testing.T)) {
	t.Helper()
	var seconds atomic.Int64
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	go watch(ctx, t.Name(), &seconds, limit)
	synctest.Test(t, func(t *testing.T) {
		var ended atomic.Bool
		go func() {
			for ; !ended.Load(); time.Sleep(time.Second) {
				seconds.Add(1)
			}
		}()
		t.Cleanup(func() {
			ended.Store(true)
			time.Sleep(lastTimeouts)
		})
		test(t)
	})
}

// watch runs outside the bubble, on the host's time.
func watch(ctx context.Context, name string, seconds *atomic.Int64, limit time.Duration) {
	var last, still int64
	for {
		select {
		case <-ctx.Done():
			return
		case <-time.After(time.Second):
		}
		now := seconds.Load()
		if still++; now != last {
			last, still = now, 0
		}
		if passed := time.Duration(now) * time.Second; still >= stillSeconds || passed > limit {
			debug.SetTraceback("all")
			panic(fmt.Sprintf("%s hangs after %v of simulated time, which has stood still for %d s", name, passed, still))
		}
	}
}
