package powerloss_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"sync"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"
)

// message is the nth of one publishing channel.
type message struct{ publisher, n int }

// body is a function of the message alone, so any changed byte is noticed.
func body(m message) []byte {
	random := rand.New(rand.NewPCG(uint64(m.publisher), uint64(m.n)))
	words := random.IntN(200)
	if random.IntN(50) == 0 {
		words = random.IntN(10_000)
	}
	b := binary.BigEndian.AppendUint32(binary.BigEndian.AppendUint32(nil, uint32(m.publisher)), uint32(m.n))
	for range words {
		b = binary.BigEndian.AppendUint64(b, random.Uint64())
	}
	return b
}

// ledger is what the clients know, against which each delivery is checked.
type ledger struct {
	t *testing.T

	mu        sync.Mutex
	newest    []int // By publisher: the highest n that was delivered.
	confirmed int
	delivered map[message]bool
	acked     map[message]bool
	unacked   map[message]bool // Confirmed, so the broker owes them.
	taken     map[message]bool // Delivered since the last start, and not requeued.
}

func newLedger(t *testing.T) *ledger {
	return &ledger{t: t, delivered: map[message]bool{}, acked: map[message]bool{}, unacked: map[message]bool{}}
}

func (l *ledger) locked(f func()) {
	l.mu.Lock()
	defer l.mu.Unlock()
	f()
}

func (l *ledger) beginLife() { l.locked(func() { l.taken = map[message]bool{} }) }

func (l *ledger) newPublisher() (publisher int) {
	l.locked(func() { publisher, l.newest = len(l.newest), append(l.newest, -1) })
	return publisher
}

func (l *ledger) confirm(m message) {
	l.locked(func() {
		if l.confirmed++; !l.acked[m] {
			l.unacked[m] = true
		}
	})
}

func (l *ledger) ack(m message) {
	l.locked(func() {
		l.acked[m] = true
		delete(l.unacked, m)
	})
}

func (l *ledger) requeue(m message) { l.locked(func() { delete(l.taken, m) }) }

func (l *ledger) receive(d amqp.Delivery) (m message) {
	if len(d.Body) >= 8 {
		m = message{int(binary.BigEndian.Uint32(d.Body)), int(binary.BigEndian.Uint32(d.Body[4:]))}
	}
	l.mu.Lock()
	defer l.mu.Unlock()
	switch {
	case m.publisher >= len(l.newest) || !bytes.Equal(d.Body, body(m)):
		l.t.Errorf("a damaged body was delivered: %d bytes, starting %.16x", len(d.Body), d.Body)
		return m
	case l.taken[m]:
		l.t.Errorf("message %v is in the queue twice", m)
	case l.delivered[m] && !d.Redelivered:
		l.t.Errorf("message %v was delivered again without the redelivered flag", m)
	case !d.Redelivered && m.n < l.newest[m.publisher]:
		l.t.Errorf("message %v came after number %d of its channel", m, l.newest[m.publisher])
	}
	l.delivered[m], l.taken[m] = true, true
	l.newest[m.publisher] = max(l.newest[m.publisher], m.n)
	return m
}

func (l *ledger) owed() (count int) {
	l.locked(func() { count = len(l.unacked) })
	return count
}

func (l *ledger) confirmedCount() (count int) {
	l.locked(func() { count = l.confirmed })
	return count
}

func (l *ledger) losses() string {
	l.mu.Lock()
	defer l.mu.Unlock()
	for m := range l.unacked {
		return fmt.Sprintf("%d of %d confirmed messages were lost, among them %v", len(l.unacked), l.confirmed, m)
	}
	return "a message published after the last restart was lost"
}
