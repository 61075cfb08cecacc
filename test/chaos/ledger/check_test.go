package ledger_test

import (
	"slices"
	"testing"
	"time"

	. "github.com/warrenmq/warren/test/chaos/ledger" //nolint:staticcheck // Histories read better bare.
)

const ms = time.Millisecond

func confirmed(channel, lane int, sent, at Time) Message {
	return Message{Channel: channel, Lane: lane, Sent: sent * ms, Confirmed: at * ms}
}

func unconfirmed(channel int, sent Time) Message { return confirmed(channel, 0, sent, 0) }

func first(message, subscription int, at Time, answer Answer) Delivery {
	return Delivery{Message: message, Subscription: subscription, Received: at * ms, Answer: answer, Answered: at*ms + ms}
}

func again(message, subscription int, at Time, answer Answer) Delivery {
	d := first(message, subscription, at, answer)
	d.Redelivered = true
	return d
}

func read(message, reader int, offset int64) Delivery {
	d := first(message, reader, 100, Acked)
	d.Offset = offset
	return d
}

func TestCheckTellsBrokenPromisesFromLawfulHistories(t *testing.T) {
	type (
		sent = []Message
		seen = []Delivery
	)
	one := sent{confirmed(1, 0, 1, 2)}
	two := sent{confirmed(1, 0, 1, 5), confirmed(1, 0, 2, 5)}
	swapped := seen{first(1, 0, 900, Acked), first(0, 0, 910, Acked)}
	held := sent{{Sent: ms, Confirmed: 2 * ms, Hold: 100 * ms}}
	ordered, grouped, stream := Rules{Ordered: true}, Rules{Grouped: true}, Rules{Stream: true}
	aging := Rules{Ordered: true, Aging: 100 * ms}
	backoff := Rules{MinBackoff: 100 * ms, MaxBackoff: 400 * ms}

	for _, c := range []struct {
		name  string
		rules Rules
		sent  sent
		seen  seen
		want  Kind
	}{
		{"acked once", Rules{}, one, seen{first(0, 0, 10, Acked)}, ""},
		{"confirmed and never delivered", Rules{}, one, nil, Lost},
		{"unconfirmed and never delivered", Rules{}, sent{unconfirmed(1, 1)}, nil, ""},
		{"unconfirmed and delivered", Rules{}, sent{unconfirmed(1, 1)}, seen{first(0, 0, 10, Acked)}, ""},
		{"gone with the consumer that held it", Rules{}, sent{unconfirmed(1, 1)}, seen{first(0, 0, 10, Held)}, Lost},
		{"gone on the way to a dead-letter queue", Rules{Repeats: true}, one, seen{first(0, 0, 10, PassedOn)}, Lost},
		{"never published", Rules{}, nil, seen{first(7, 0, 10, Acked)}, Unexpected},
		{"rolled back and gone", Rules{}, sent{{Sent: ms, Staged: true}}, nil, ""},
		{"rolled back and delivered", Rules{}, sent{{Sent: ms, Staged: true}}, seen{first(0, 0, 10, Acked)}, Unexpected},
		{"damaged", Rules{}, sent{unconfirmed(1, 1)}, seen{first(Unreadable, 0, 10, Acked)}, Unexpected},

		{"back with the flag after a lost ack", Rules{}, one, seen{first(0, 0, 10, Acked), again(0, 1, 20, Acked)}, ""},
		{"back without the flag", Rules{}, one, seen{first(0, 0, 10, Held), first(0, 1, 20, Acked)}, Unflagged},
		{"requeued and back without the flag", Rules{}, one, seen{again(0, 0, 10, Requeued), first(0, 0, 20, Acked)}, Unflagged},
		{"first delivery read late", Rules{}, one, seen{again(0, 1, 10, Acked), first(0, 0, 20, Acked)}, ""},
		{"unflagged to a later subscription", Rules{}, one, seen{again(0, 0, 10, Held), first(0, 2, 60, Acked)}, Unflagged},
		{"a second copy after the ack", Rules{}, one, seen{first(0, 0, 10, Acked), again(0, 0, 20, Acked)}, Twice},
		{"a second copy while it is held", Rules{}, one, seen{first(0, 0, 10, Held), first(0, 0, 20, Acked)}, Twice},
		{"a second dead letter", Rules{Repeats: true}, one, seen{first(0, 0, 10, Acked), first(0, 0, 20, Acked)}, ""},

		{"one channel out of order", ordered, two, swapped, Reordered},
		{"out of order where none is promised", Rules{}, two, swapped, ""},
		{"two channels at once", ordered, sent{confirmed(1, 0, 1, 5), confirmed(2, 0, 2, 5)}, swapped, ""},
		{"overtaken after its confirm", ordered, sent{confirmed(1, 0, 1, 2), confirmed(2, 0, 3, 4)}, swapped, Reordered},
		{"a straggler of a lost channel", ordered, sent{unconfirmed(1, 1), confirmed(2, 0, 3, 4)}, swapped, ""},
		{"a redelivery behind newer messages", ordered, two, seen{first(1, 0, 10, Acked), again(0, 0, 20, Acked)}, ""},
		{"overtaken by a higher priority", aging, sent{confirmed(1, 0, 1, 2), confirmed(1, 2, 150, 151)}, swapped, ""},
		{"gone before a higher priority came", aging, sent{confirmed(1, 3, 2, 3), confirmed(1, 0, 1, 3)}, swapped, ""},
		{"starved", aging, sent{confirmed(1, 0, 1, 2), confirmed(1, 2, 400, 401)}, swapped, Reordered},

		{"a group in turn", grouped, two, seen{first(0, 0, 10, Requeued), again(0, 1, 20, Acked), first(1, 0, 30, Acked)}, ""},
		{"a group's turn lost in a requeue", grouped, two, seen{first(0, 0, 10, Requeued), first(1, 1, 20, Acked), again(0, 0, 30, Acked)}, Reordered},
		{"a group out of turn across channels", grouped, sent{confirmed(1, 0, 1, 2), confirmed(2, 0, 3, 4)}, swapped, Reordered},
		{"two groups", grouped, sent{confirmed(1, 0, 1, 2), confirmed(1, 1, 3, 4)}, swapped, ""},

		{"on time", Rules{}, held, seen{first(0, 0, 101, Acked)}, ""},
		{"before its time", Rules{}, held, seen{first(0, 0, 80, Acked)}, Early},
		{"backing off", backoff, one, seen{first(0, 0, 10, Requeued), again(0, 0, 111, Requeued), again(0, 0, 270, Acked)}, ""},
		{"a dead letter's copy beside a requeued one", Rules{Repeats: true}, one, seen{{Received: 10 * ms, Answer: Requeued, Answered: 90 * ms}, first(0, 0, 20, Acked)}, ""},
		{"no backoff", backoff, one, seen{first(0, 0, 10, Requeued), again(0, 0, 50, Acked)}, Early},
		{"a backoff that does not grow", backoff, one, seen{first(0, 0, 10, Requeued), again(0, 0, 111, Requeued), again(0, 0, 213, Acked)}, Early},

		{"one history", stream, two, seen{read(0, 0, 0), read(1, 0, 1), read(0, 1, 0), read(1, 1, 1)}, ""},
		{"two histories", stream, two, seen{read(0, 0, 0), read(1, 1, 0)}, Diverged},
		{"a gap", stream, one, seen{read(0, 0, 1)}, Diverged},
		{"appended twice", stream, one, seen{read(0, 0, 0), read(0, 0, 1)}, Twice},
		{"a short replica", stream, two, seen{read(0, 0, 0), read(1, 0, 1), read(0, 1, 0)}, Lost},
	} {
		t.Run(c.name, func(t *testing.T) {
			h := History{Messages: c.sent, Deliveries: c.seen}
			for _, d := range c.seen {
				if d.Subscription >= len(h.Opened) {
					h.Opened = []Time{ms, ms, 50 * ms}[:d.Subscription+1]
				}
			}
			var want []Kind
			if c.want != "" {
				want = []Kind{c.want}
			}
			wantKinds(t, Check(c.rules, h), want...)
		})
	}
}

func wantKinds(t *testing.T, findings []Finding, want ...Kind) {
	t.Helper()
	if !slices.EqualFunc(findings, want, func(f Finding, k Kind) bool { return f.Kind == k }) {
		t.Fatalf("found %v, want %v", findings, want)
	}
}

func TestOnlyMessagesSentBeforeAnExcuseMayBeLost(t *testing.T) {
	h := History{Messages: []Message{confirmed(1, 0, 1, 2), confirmed(1, 0, 20, 21)}, Excused: 10 * ms}
	findings := Check(Rules{}, h)
	wantKinds(t, findings, Lost)
	if findings[0].Message != 1 {
		t.Fatalf("blamed message %d, want 1", findings[0].Message)
	}
}

func TestWhatIsSentDuringAPauseWaitsForItsEnd(t *testing.T) {
	h := History{
		Messages:   []Message{confirmed(1, 0, 1, 2), confirmed(1, 0, 20, 21), confirmed(1, 0, 22, 23)},
		Opened:     []Time{ms},
		Deliveries: []Delivery{first(0, 0, 30, Acked), first(1, 0, 30, Acked), first(2, 0, 101, Acked)},
		Pauses:     []Span{{From: 10 * ms, To: 100 * ms}},
	}
	findings := Check(Rules{}, h)
	wantKinds(t, findings, Early)
	if findings[0].Message != 1 {
		t.Fatalf("blamed message %d, want 1", findings[0].Message)
	}
}

func TestLedgerOwesAMessageFromItsConfirmToItsAck(t *testing.T) {
	l := New(Rules{})
	id := l.Send(l.OpenChannel(), 0, 0)
	wantKinds(t, Check(l.Rules, l.History()))
	l.Confirm(id)
	delivery := l.Receive(Delivery{Message: id, Subscription: l.Subscribe()})
	wantKinds(t, Check(l.Rules, l.History()), Lost)
	l.Answer(delivery, Acked)
	wantKinds(t, Check(l.Rules, l.History()))
}
