package ledger

import (
	"fmt"
	"math"
	"time"
)

// Kind is a way to break a promise.
type Kind string

// The kinds of Finding.
const (
	Lost       Kind = "lost"
	Unexpected Kind = "unexpected"
	Twice      Kind = "enqueued twice"
	Unflagged  Kind = "repeated without the flag"
	Reordered  Kind = "reordered"
	Early      Kind = "early"
	Diverged   Kind = "diverged"
)

// clockSlack covers the broker's whole milliseconds, and the drift of its wall
// clock against the ledger's monotonic one.
const clockSlack = 5 * time.Millisecond

const never = Time(math.MaxInt64)

// Finding is one broken promise.
type Finding struct {
	Kind    Kind
	Message int
	Detail  string
}

func (f Finding) String() string {
	return fmt.Sprintf("%s: message %d %s", f.Kind, f.Message, f.Detail)
}

type checker struct {
	Rules
	History
	byMessage, bySubscription [][]Delivery
	findings                  []Finding
}

// Check lists what is wrong with a history. A message that is still in its
// queue counts as Lost, so the queue must have been drained.
func Check(rules Rules, h History) []Finding {
	c := &checker{Rules: rules, History: h, byMessage: make([][]Delivery, len(h.Messages)), bySubscription: make([][]Delivery, len(h.Opened))}
	for _, d := range h.Deliveries {
		if d.Message < 0 || d.Message >= len(h.Messages) {
			c.report(Unexpected, d.Message, "reached subscription %d at %v, and was never published so", d.Subscription, d.Received)
			continue
		}
		c.byMessage[d.Message] = append(c.byMessage[d.Message], d)
		c.bySubscription[d.Subscription] = append(c.bySubscription[d.Subscription], d)
	}
	for id := range h.Messages {
		c.checkFate(id)
		c.checkWaits(id)
		if !rules.Repeats && !rules.Stream && h.Messages[id].Sent >= h.Rewound {
			c.checkRepeats(id)
		}
	}
	if rules.Ordered {
		for _, deliveries := range c.bySubscription {
			c.checkOrder(deliveries)
		}
	}
	if rules.Grouped {
		c.checkGroups()
	}
	if rules.Stream {
		c.checkStream()
	}
	return c.findings
}

func (c *checker) report(kind Kind, message int, format string, args ...any) {
	c.findings = append(c.findings, Finding{kind, message, fmt.Sprintf(format, args...)})
}

func (c *checker) firstAck(id int) Time {
	first := never
	for _, d := range c.byMessage[id] {
		if d.Answer == Acked {
			first = min(first, d.Answered)
		}
	}
	return first
}

// checkFate holds the broker to every message that it confirmed or delivered.
func (c *checker) checkFate(id int) {
	m, deliveries := c.Messages[id], c.byMessage[id]
	switch {
	case m.Staged && len(deliveries) > 0:
		c.report(Unexpected, id, "came at %v, and was never committed", deliveries[0].Received)
	case m.Sent < c.Excused || c.firstAck(id) != never:
	case len(deliveries) > 0:
		c.report(Lost, id, "was last delivered at %v, was not acked, and never came back", deliveries[len(deliveries)-1].Received)
	case m.Confirmed != 0:
		c.report(Lost, id, "was confirmed at %v and never delivered", m.Confirmed)
	}
}

func (c *checker) checkRepeats(id int) {
	deliveries := c.byMessage[id]
	for i, d := range deliveries {
		for _, earlier := range deliveries[:i] {
			same := earlier.Subscription == d.Subscription
			if same && earlier.Answer != Requeued {
				c.report(Twice, id, "reached subscription %d at %v and at %v", d.Subscription, earlier.Received, d.Received)
				return
			}
			// Otherwise d may be the first delivery, read late.
			provablyLater := same || earlier.Received < c.Opened[d.Subscription]
			if !d.Redelivered && (!earlier.Redelivered || provablyLater) {
				c.report(Unflagged, id, "reached subscription %d at %v, then %d at %v", earlier.Subscription, earlier.Received, d.Subscription, d.Received)
				return
			}
		}
	}
}

func (c *checker) checkWaits(id int) {
	m, deliveries := c.Messages[id], c.byMessage[id]
	due := m.Sent + m.Hold
	for _, pause := range c.Pauses {
		if pause.From < m.Sent {
			due = max(due, pause.To)
		}
	}
	for i, d := range deliveries {
		if d.Received+clockSlack < due {
			c.report(Early, id, "was due at %v and came at %v", due, d.Received)
		}
		// A requeue is known to have arrived only if its subscription lived on.
		backoff := c.MinBackoff
		for _, earlier := range deliveries[:i] {
			if backoff == 0 || earlier.Subscription != d.Subscription || earlier.Answer != Requeued {
				continue
			}
			if retry := earlier.Answered + max(c.MinBackoff, backoff*3/4); d.Received+clockSlack < retry {
				c.report(Early, id, "was to be retried at %v and came at %v", retry, d.Received)
			}
			backoff = min(2*backoff, c.MaxBackoff)
		}
	}
}

// latest remembers the message with the highest time so far.
type latest struct {
	message int
	at      Time
}

func (l latest) or(message int, at Time) latest {
	if at > l.at {
		return latest{message, at}
	}
	return l
}

type channelLane struct{ channel, lane int }

// checkOrder finds a message behind one that was published later on its channel,
// or was published only after it had been confirmed.
func (c *checker) checkOrder(deliveries []Delivery) {
	ofChannel, ofLane := map[channelLane]latest{}, map[int]latest{}
	for _, d := range deliveries {
		if d.Redelivered {
			continue
		}
		id, m := d.Message, c.Messages[d.Message]
		key := channelLane{m.Channel, m.Lane}
		if id < ofChannel[key].message {
			c.report(Reordered, id, "came at %v, behind %d of its channel", d.Received, ofChannel[key].message)
		} else if other, found := c.overtaker(m, ofLane); found {
			c.report(Reordered, id, "came at %v, behind %d that was sent after its confirm", d.Received, other)
		}
		ofChannel[key] = ofChannel[key].or(id, m.Sent)
		ofLane[m.Lane] = ofLane[m.Lane].or(id, m.Sent)
	}
}

// overtaker looks, among the latest delivered of each lane, for a message that
// found m waiting and did not outrank it.
func (c *checker) overtaker(m Message, delivered map[int]latest) (int, bool) {
	for lane, other := range delivered {
		var lead Time
		if lane > m.Lane {
			lead = Time(lane-m.Lane+1)*c.Aging + clockSlack
		}
		if m.Confirmed != 0 && (lane == m.Lane || c.Aging > 0) && m.Confirmed+lead < other.at {
			return other.message, true
		}
	}
	return 0, false
}

// checkGroups finds a message that was delivered before anyone had acked one
// ahead of it in its group.
func (c *checker) checkGroups() {
	ofChannel, confirmed := map[channelLane]latest{}, map[int]latest{}
	for id, m := range c.Messages {
		if len(c.byMessage[id]) == 0 {
			continue
		}
		key := channelLane{m.Channel, m.Lane}
		ahead := ofChannel[key].or(confirmed[m.Lane].message, confirmed[m.Lane].at)
		if first := c.byMessage[id][0].Received; first < ahead.at {
			c.report(Reordered, id, "came at %v, before %d of its group was acked", first, ahead.message)
		}
		acked := c.firstAck(id)
		if acked == never {
			continue // It is Lost, and all behind it would be reported too.
		}
		ofChannel[key] = ofChannel[key].or(id, acked)
		if m.Confirmed != 0 {
			confirmed[m.Lane] = confirmed[m.Lane].or(id, acked)
		}
	}
}

func (c *checker) checkStream() {
	holders, offsets, end := map[int64]int{}, map[int]int64{}, int64(0)
	reached := make([]int64, len(c.bySubscription))
	for reader, deliveries := range c.bySubscription {
		for _, d := range deliveries {
			if d.Offset != reached[reader] {
				c.report(Diverged, d.Message, "came to reader %d at offset %d instead of %d", reader, d.Offset, reached[reader])
			}
			if holder, seen := holders[d.Offset]; seen && holder != d.Message {
				c.report(Diverged, d.Message, "is at offset %d for reader %d, where another read %d", d.Offset, reader, holder)
			} else if offset, seen := offsets[d.Message]; seen && offset != d.Offset {
				c.report(Twice, d.Message, "is at offsets %d and %d", offset, d.Offset)
			}
			holders[d.Offset], offsets[d.Message] = d.Message, d.Offset
			reached[reader], end = d.Offset+1, max(end, d.Offset+1)
		}
	}
	for reader, next := range reached {
		if next < end {
			c.report(Lost, holders[end-1], "never came to reader %d, which stopped at offset %d of %d", reader, next, end)
		}
	}
}
