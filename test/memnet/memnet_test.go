package memnet_test

import (
	"errors"
	"io"
	"net"
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/warrenmq/warren/test/memnet"
)

func TestLinksDelayHoldBackAndReset(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		network := memnet.New(func() time.Duration { return time.Millisecond })
		a, b := network.Host("a"), network.Host("b")
		listener, _ := b.Listen("")
		connect := func() (caller, callee net.Conn) {
			caller, err := a.Dial(t.Context(), listener.Addr().String())
			if err != nil {
				t.Fatal(err)
			}
			callee, _ = listener.Accept()
			return caller, callee
		}
		want := func(from net.Conn, text string, after time.Duration, failure error) {
			t.Helper()
			began, got := time.Now(), make([]byte, 16)
			_ = from.SetReadDeadline(began.Add(time.Second))
			if n, err := from.Read(got); string(got[:n]) != text || !errors.Is(err, failure) || time.Since(began) != after {
				t.Fatalf("read %q, %v after %v, want %q, %v after %v", got[:n], err, time.Since(began), text, failure, after)
			}
		}

		caller, callee := connect()
		network.Set("a", "b", memnet.Silent)
		network.Set("b", "a", memnet.Slow)
		_, _ = io.WriteString(caller, "there")
		_, _ = io.WriteString(callee, "back")
		want(caller, "back", time.Millisecond+memnet.SlowDelay, nil)
		_ = caller.Close()
		want(callee, "", time.Second, os.ErrDeadlineExceeded)
		network.Heal()
		want(callee, "there", 0, nil)
		want(callee, "", 0, io.EOF)

		_, callee = connect()
		network.Set("a", "b", memnet.Refused)
		want(callee, "", 0, syscall.ECONNRESET)
		network.Heal()

		caller, callee = connect()
		_, _ = io.WriteString(callee, "last")
		b.Close()
		want(caller, "last", time.Millisecond, nil)
		want(caller, "", 0, io.EOF)
		if _, err := a.Dial(t.Context(), listener.Addr().String()); !errors.Is(err, syscall.ECONNREFUSED) {
			t.Fatalf("dialling a dead host gave %v", err)
		}
	})
}
