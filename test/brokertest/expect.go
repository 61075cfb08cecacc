package brokertest

import (
	"bytes"
	"errors"
	"flag"
	"sync"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

// Patience is how long a helper waits for something that should happen. It is
// generous because only a failing test ever uses it up.
const Patience = 30 * time.Second

// Must ends the test if err is not nil.
func Must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// Receive returns the next value of a channel.
func Receive[T any](t testing.TB, from <-chan T) T {
	t.Helper()
	select {
	case v, open := <-from:
		if !open {
			t.Fatalf("the channel closed while waiting for a %T", v)
		}
		return v
	case <-time.After(Patience):
		var none T
		t.Fatalf("no %T arrived in %v", none, Patience)
		return none
	}
}

// Refusal is what the broker said, for a test that wants to look closer.
type Refusal struct{ Reason string }

// WantCode ends the test unless err is the broker's refusal with that reply code.
func WantCode(t testing.TB, err error, code int) Refusal {
	t.Helper()
	refusal, _ := errors.AsType[*amqp.Error](err)
	if refusal == nil || refusal.Code != code {
		t.Fatalf("got %v, want a refusal with code %d", err, code)
	}
	return Refusal{Reason: refusal.Reason}
}

// Eventually waits until holds reports true.
func Eventually(t testing.TB, what string, holds func() bool) {
	t.Helper()
	deadline := time.Now().Add(Patience)
	for delay := time.Millisecond; !holds(); delay = min(2*delay, 50*time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up after %v waiting until %s", Patience, what)
		}
		time.Sleep(delay)
	}
}

// logBuffer collects the nodes' log, which is shown only if the test fails.
type logBuffer struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func newLogBuffer(t testing.TB) *logBuffer {
	const shown = 32 << 10
	b := new(logBuffer)
	t.Cleanup(func() {
		if text := b.String(); t.Failed() {
			t.Logf("the end of the broker's log:\n%s", text[max(0, len(text)-shown):])
		}
	})
	return b
}

func (b *logBuffer) Write(p []byte) (int, error) {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.Write(p)
}

func (b *logBuffer) String() string {
	b.mu.Lock()
	defer b.mu.Unlock()
	return b.text.String()
}

// RunWaitingTests is the TestMain of a package whose parallel tests mostly wait
// for real timeouts or fsyncs, and so need no processor each.
func RunWaitingTests(m *testing.M) {
	if err := flag.Set("test.parallel", "6"); err != nil {
		panic(err)
	}
	m.Run()
}
