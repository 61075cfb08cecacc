// Package ledger records what clients sent and received, and finds where that
// breaks a queue's promises.
//
// Invariant: Check reports only what no correct broker could have produced. A
// client may read a delivery long after the broker made it, so nothing is
// concluded from the order in which two clients saw things, unless one of them
// had acted first.
//
// A Ledger owns one History and may be shared by any number of clients.
package ledger

import "time"

// Time counts from the start of a run. Zero means never.
type Time = time.Duration

// Rules say what a workload is promised, beyond that nothing is lost or made up.
type Rules struct {
	// Repeats allows several copies of a message, as dead-lettering does.
	Repeats bool
	// Ordered wants each lane's first deliveries in the order of publication.
	Ordered bool
	// Aging, with Ordered, reads lanes as priorities that rise once per interval.
	Aging time.Duration
	// Grouped wants each lane's messages one at a time. One publisher owns a lane.
	Grouped bool
	// MinBackoff is the wait after a first requeue. It doubles up to MaxBackoff,
	// less a quarter for jitter.
	MinBackoff, MaxBackoff time.Duration
	// Stream wants every subscription to read one and the same whole history.
	Stream bool
}

// History is all that the clients of one workload did and saw. Messages and
// subscriptions are numbered by their place in it.
type History struct {
	Messages []Message
	// Opened holds when each subscription was asked for.
	Opened []Time
	// Deliveries are in the order in which each subscription received them.
	Deliveries []Delivery
	// Pauses are the spans in which the queue was certainly paused, in order.
	Pauses []Span
	// Excused is the time before which messages may be gone, because the only
	// disk that held them was destroyed.
	Excused Time
	// Rewound is the time before which messages may also come again as new, because
	// that disk was replaced by an old copy.
	Rewound Time
}

// Span is a stretch of time.
type Span struct{ From, To Time }

// Message is a publish. It may have been enqueued even if it was never confirmed.
type Message struct {
	Channel, Lane   int
	Sent, Confirmed Time
	// Hold is how long after Sent it may first be delivered.
	Hold time.Duration
	// Staged says that no commit of its transaction was ever asked for.
	Staged bool
}

// Answer is what a consumer did with a delivery.
type Answer int

// Only Acked ends the broker's duty to deliver a message.
const (
	Held Answer = iota
	Acked
	Requeued
	// PassedOn is rejected, to turn up in another queue.
	PassedOn
)

// Unreadable stands for the number of a message that is not as it was published.
const Unreadable = -1

// Delivery is one arrival of a message at a consumer.
type Delivery struct {
	Message, Subscription int
	Redelivered           bool
	Offset                int64
	Received              Time
	// Answered is a moment before Answer was sent.
	Answer   Answer
	Answered Time
}
