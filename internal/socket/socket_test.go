package socket_test

import (
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"net"
	"os"
	"runtime"
	"testing"
	"time"

	"github.com/warrenmq/warren/internal/socket"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func pair(t *testing.T) (near, far net.Conn) {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(t, err)
	near, err = net.Dial("tcp", l.Addr().String())
	must(t, err)
	far, err = l.Accept()
	must(t, errors.Join(err, l.Close()))
	t.Cleanup(func() { _, _ = near.Close(), far.Close() })
	return near, far
}

func TestAllArrivesInOrderThroughASocketThatFills(t *testing.T) {
	near, far := pair(t)
	sent := make([]byte, 32<<20)
	_, _ = rand.NewChaCha8([32]byte{}).Read(sent)
	out, done := socket.New(near), 0
	for n := 1; n > 0 && done < len(sent); done += n {
		n = out.TryWrite(sent[done:min(done+100_000, len(sent))])
	}
	if done == len(sent) || done == 0 && runtime.GOOS != "windows" {
		t.Fatalf("%d bytes were written with nobody reading", done)
	}
	written := make(chan error, 1)
	go func() {
		_, err := out.Write(sent[done:])
		written <- errors.Join(err, near.Close())
	}()
	got, err := io.ReadAll(socket.New(far))
	if must(t, errors.Join(err, <-written)); !bytes.Equal(got, sent) {
		t.Fatalf("%d bytes arrived, which are not the %d that were sent", len(got), len(sent))
	}
}

func TestReadReportsADeadlineAResetAndAClose(t *testing.T) {
	near, far := pair(t)
	in, into := socket.New(near), make([]byte, 1)
	must(t, near.SetReadDeadline(time.Unix(1, 0)))
	if _, err := in.Read(into); !errors.Is(err, os.ErrDeadlineExceeded) {
		t.Errorf("past the deadline: %v", err)
	}
	must(t, errors.Join(near.SetReadDeadline(time.Time{}), far.(*net.TCPConn).SetLinger(0), far.Close()))
	if _, err := in.Read(into); err == nil || errors.Is(err, io.EOF) {
		t.Errorf("after a reset: %v", err)
	}
	must(t, near.Close())
	if _, err := in.Read(into); !errors.Is(err, net.ErrClosed) {
		t.Errorf("after the close: %v", err)
	}
}
