package wake_test

import (
	"testing"

	"github.com/warrenmq/warren/internal/wake"
)

func raised(c <-chan struct{}) bool {
	select {
	case <-c:
		return true
	default:
		return false
	}
}

func TestSignalRaisedTwiceWakesOnce(t *testing.T) {
	s := wake.NewSignal()
	s.Raise()
	s.Raise()
	if first, second := raised(s), raised(s); !first || second {
		t.Errorf("woken %v, and then %v", first, second)
	}
}

func TestBroadcastWakesOnlyThoseWhoWaitedBeforeIt(t *testing.T) {
	var b wake.Broadcast
	one, other := b.Next(), b.Next()
	b.Raise()
	if !raised(one) || !raised(other) {
		t.Error("a waiter was not woken")
	}
	if raised(b.Next()) {
		t.Error("a later waiter was woken")
	}
}
