package ledger

import (
	"slices"
	"sync"
	"time"
)

// Ledger builds a History while clients run.
type Ledger struct {
	Rules Rules
	start time.Time

	mu        sync.Mutex
	history   History
	channels  int
	confirmed int
	acked     int
}

// New returns an empty ledger whose times count from now.
func New(rules Rules) *Ledger { return &Ledger{Rules: rules, start: time.Now()} }

func (l *Ledger) now() Time { return time.Since(l.start) + 1 }

// OpenChannel numbers a publisher's channel.
func (l *Ledger) OpenChannel() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.channels++
	return l.channels
}

// Send numbers a message that is about to be published.
func (l *Ledger) Send(channel, lane int, hold time.Duration) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Messages = append(l.history.Messages, Message{Channel: channel, Lane: lane, Hold: hold, Sent: l.now()})
	return len(l.history.Messages) - 1
}

// Confirm notes the broker's ack of a message.
func (l *Ledger) Confirm(message int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Messages[message].Confirmed = l.now()
	l.confirmed++
}

// Subscribe numbers a subscription that is about to be asked for.
func (l *Ledger) Subscribe() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Opened = append(l.history.Opened, l.now())
	return len(l.history.Opened) - 1
}

// Receive notes a delivery, and numbers it for Answer.
func (l *Ledger) Receive(d Delivery) int {
	l.mu.Lock()
	defer l.mu.Unlock()
	d.Received = l.now()
	l.history.Deliveries = append(l.history.Deliveries, d)
	return len(l.history.Deliveries) - 1
}

// Answer notes what a consumer is about to tell the broker.
func (l *Ledger) Answer(delivery int, answer Answer) {
	l.mu.Lock()
	defer l.mu.Unlock()
	d := &l.history.Deliveries[delivery]
	d.Answer, d.Answered = answer, l.now()
	if answer == Acked {
		l.acked++
	}
}

// Pause notes that the queue is paused. Call end before asking to resume it.
func (l *Ledger) Pause() (end func()) {
	from := l.now()
	return func() {
		l.mu.Lock()
		defer l.mu.Unlock()
		l.history.Pauses = append(l.history.Pauses, Span{from, l.now()})
	}
}

// Excuse lets all that has been sent so far be lost.
func (l *Ledger) Excuse() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Excused = l.now()
}

// Rewind lets all that has been sent so far be lost, or come again.
func (l *Ledger) Rewind() {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Excused, l.history.Rewound = l.now(), l.now()
}

// SetStaged notes that a message is in a transaction, or that this is about to be committed.
func (l *Ledger) SetStaged(message int, staged bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	l.history.Messages[message].Staged = staged
}

// Progress counts confirms and acks so far.
func (l *Ledger) Progress() (confirmed, acked int) {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.confirmed, l.acked
}

// History returns a copy of the history so far.
func (l *Ledger) History() History {
	l.mu.Lock()
	defer l.mu.Unlock()
	h := l.history
	h.Messages, h.Deliveries = slices.Clone(h.Messages), slices.Clone(h.Deliveries) // The rest only grows.
	return h
}
