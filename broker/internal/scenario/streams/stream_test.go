package streams_test

import (
	"fmt"
	"reflect"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

const name = "events"

// reader is a consumer of the stream on a channel of its own.
type reader struct {
	t          *testing.T
	channel    *amqp.Channel
	deliveries <-chan amqp.Delivery
}

func tryRead(t *testing.T, n *brokertest.Node, prefetch int, arguments amqp.Table) (*reader, error) {
	t.Helper()
	r := &reader{t: t, channel: n.Channel()}
	brokertest.Must(t, r.channel.Qos(prefetch, 0, false))
	var err error
	r.deliveries, err = r.channel.Consume(name, "reader", false, false, false, false, arguments)
	return r, err
}

func read(t *testing.T, n *brokertest.Node, prefetch int, arguments amqp.Table) *reader {
	t.Helper()
	r, err := tryRead(t, n, prefetch, arguments)
	brokertest.Must(t, err)
	return r
}

func from(offset any) amqp.Table { return amqp.Table{"x-stream-offset": offset} }

func (r *reader) next() amqp.Delivery {
	r.t.Helper()
	d := brokertest.Receive(r.t, r.deliveries)
	if d.Acknowledger == nil {
		r.t.Fatal("the consumer has ended")
	}
	return d
}

func offsetOf(d amqp.Delivery) int64 { return d.Headers["x-stream-offset"].(int64) }

// want receives and acks the messages at exactly these offsets.
func (r *reader) want(offsets ...int64) (got []amqp.Delivery) {
	r.t.Helper()
	for _, offset := range offsets {
		d := r.next()
		if offsetOf(d) != offset {
			r.t.Fatalf("got offset %d, want %d", offsetOf(d), offset)
		}
		brokertest.Must(r.t, d.Ack(false))
		got = append(got, d)
	}
	return got
}

// wantBodies receives and acks these messages, at consecutive offsets.
func (r *reader) wantBodies(first int64, bodies ...string) {
	r.t.Helper()
	for i, body := range bodies {
		if d := r.want(first + int64(i))[0]; string(d.Body) != body {
			r.t.Fatalf("offset %d holds %.40q, want %.40q", offsetOf(d), d.Body, body)
		}
	}
}

// wantNoMore cancels the consumer, which is answered after its last delivery.
func (r *reader) wantNoMore() {
	r.t.Helper()
	brokertest.Must(r.t, r.channel.Cancel("reader", false))
	for d := range r.deliveries {
		r.t.Errorf("also got offset %d", offsetOf(d))
	}
}

func TestReadersStartWhereTheyAsk(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream())
	b.PublishConfirmed(name, brokertest.Numbered("old", 5)...)
	b.Clock.Advance(time.Hour)
	anHourOn := b.Clock.Now()
	b.PublishConfirmed(name, brokertest.Numbered("new", 5)...)
	b.Clock.Advance(time.Minute)
	b.LosePower()
	b.Restart()

	cases := []struct {
		arguments amqp.Table
		first     int64
	}{
		{nil, 10}, {from("next"), 10}, {from("first"), 0}, {from("last"), 9},
		{from(int8(3)), 3}, {from(int32(-1)), 0}, {from(int64(11)), 11},
		{from(anHourOn), 5}, {from(anHourOn.Add(24 * time.Hour)), 10}, {from("2m"), 5}, {from("1D"), 0},
	}
	var readers []*reader
	for _, c := range cases {
		readers = append(readers, read(t, b, 1, c.arguments))
	}
	b.PublishConfirmed(name, "ten", "eleven")
	for i, c := range cases {
		if got := offsetOf(readers[i].next()); got != c.first {
			t.Errorf("%v starts at %d, want %d", c.arguments, got, c.first)
		}
	}
	q, err := b.Channel().QueueDeclarePassive(name, true, false, false, false, nil)
	if brokertest.Must(t, err); q.Messages != 12 || q.Consumers != len(cases) {
		t.Errorf("the stream has %d messages and %d consumers", q.Messages, q.Consumers)
	}
}

func TestStreamRefusals(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream())
	for _, arguments := range []amqp.Table{
		from("yesterday"), from(1.5), {"x-priority": 1}, {"x-stream-filter": 1}, {"x-stream-filter": []any{"a", 1}},
		{"x-stream-match-unfiltered": "yes"}, {"x-stream-group": ""}, {"x-stream-group": strings.Repeat("g", 256)},
		{"x-stream-group": "g", "x-stream-filter": "a"}, {"x-stream-group": "g", "x-single-active-consumer": 1},
	} {
		_, err := tryRead(t, b, 1, arguments)
		_ = brokertest.WantCode(t, err, amqp.PreconditionFailed)
	}
	_, err := tryRead(t, b, 0, nil)
	_ = brokertest.WantCode(t, err, amqp.PreconditionFailed)
	_, err = b.Channel().Consume(name, "", true, false, false, false, nil)
	_ = brokertest.WantCode(t, err, amqp.NotImplemented)
	_, _, err = b.Channel().Get(name, false)
	_ = brokertest.WantCode(t, err, amqp.NotImplemented)
	_, err = b.Channel().QueuePurge(name, false)
	_ = brokertest.WantCode(t, err, amqp.NotImplemented)
}

func TestSettlingOnlyMakesRoomAndDeletingCancels(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream())
	b.PublishConfirmed(name, brokertest.Numbered("m", 9)...)
	r := read(t, b, 2, from("first"))
	brokertest.Must(t, r.next().Nack(false, true))
	brokertest.Must(t, r.next().Reject(false))
	if got := [...]int64{offsetOf(r.next()), offsetOf(r.next())}; got != [...]int64{2, 3} {
		t.Errorf("got %v after a nack and a reject", got)
	}
	r.wantNoMore()

	r = read(t, b, 20, from("first"))
	r.wantBodies(0, brokertest.Numbered("m", 9)...)
	cancelled := r.channel.NotifyCancel(make(chan string, 1))
	_, err := b.Channel().QueueDelete(name, false, false, false)
	brokertest.Must(t, err)
	if tag := brokertest.Receive(t, cancelled); tag != "reader" {
		t.Errorf("consumer %q was cancelled", tag)
	}
}

func TestFiltersAreExactAndMessagesComeBackAsPublished(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream())
	headers := amqp.Table{"nested": amqp.Table{"list": []any{int32(1), "two"}}, "price": amqp.Decimal{Scale: 2, Value: 199}}
	for _, value := range []string{"", "red", "green", "blue", "", "red"} {
		if delete(headers, "x-stream-filter-value"); value != "" {
			headers["x-stream-filter-value"] = value
		}
		if !b.Publish("", name, amqp.Publishing{Headers: headers, Expiration: "0", Priority: 9}) {
			t.Fatal("a publish was nacked")
		}
	}
	read(t, b, 1, amqp.Table{"x-stream-offset": 0, "x-stream-filter": []any{"blue", "red"}}).want(1, 3, 5)
	read(t, b, 1, amqp.Table{"x-stream-offset": 0, "x-stream-filter": "green", "x-stream-match-unfiltered": true}).want(0, 2, 4)
	d := read(t, b, 1, amqp.Table{"x-stream-offset": 0, "x-stream-filter": "red"}).want(1, 5)[1]
	if headers["x-stream-offset"] = int64(5); !reflect.DeepEqual(d.Headers, headers) || d.Expiration != "0" || d.Priority != 9 || d.RoutingKey != name {
		t.Errorf("got %+v", d)
	}
}

func TestDeadLettersReachAStream(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream())
	b.Declare("orders", brokertest.MaxLength(1), brokertest.DeadLetterTo(name))
	b.PublishConfirmed("orders", "pushed out", "kept")
	if d := read(t, b, 1, from("first")).next(); string(d.Body) != "pushed out" || d.Headers["x-first-death-reason"] != "maxlen" {
		t.Errorf("got %+v", d)
	}
}

func TestRetentionUsesStoredTimesAndOvertakesASlowReader(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream(), brokertest.Argument("x-max-age", "1h"), brokertest.Argument("x-stream-max-segment-size-bytes", 1000))
	large := strings.Repeat("x", 2<<20) // A reader takes one of these from the stream at a time.
	b.PublishConfirmed(name, large, large, large, large)
	b.Clock.Advance(50 * time.Minute)
	b.PublishConfirmed(name, "young", "younger")
	b.Restart()
	slow := read(t, b, 1, from("first"))
	held := slow.next()

	b.Clock.Advance(11 * time.Minute)
	b.WantDepth(name, 2)
	brokertest.Must(t, held.Ack(false))
	d := slow.next()
	if offsetOf(d) == 1 { // It may have been read already.
		brokertest.Must(t, d.Ack(false))
		d = slow.next()
	}
	if offsetOf(held) != 0 || offsetOf(d) != 4 || !strings.Contains(b.Log(), "Retention overtook a stream reader") {
		t.Errorf("the reader went from %d to %d, and the log says:\n%s", offsetOf(held), offsetOf(d), b.Log())
	}
}

func TestCompactedStreamKeepsTheLatestOfEachKey(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream(), brokertest.Argument("x-stream-compaction-key", "account"))
	for i := range 30 {
		if !b.Publish("", name, amqp.Publishing{Headers: amqp.Table{"account": i % 3}, Body: fmt.Append(nil, i)}) {
			t.Fatal("a publish was nacked")
		}
	}
	b.Clock.Advance(10 * time.Second)
	b.WantDepth(name, 3)
	b.Restart()
	read(t, b, 5, from("first")).wantBodies(27, "27", "28", "29")
}

func group(groupName string, single bool) amqp.Table {
	return amqp.Table{"x-stream-group": groupName, "x-stream-offset": "first", "x-single-active-consumer": single}
}

func TestGroupKeepsItsPlaceAndRedeliversADeadMembersMessages(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream())
	b.PublishConfirmed(name, brokertest.Numbered("m", 6)...)
	dying, survivor := read(t, b, 2, group("billing", false)), read(t, b, 1, group("billing", false))
	dying.next()
	dying.next()
	brokertest.Must(t, dying.channel.Close())
	if got := survivor.want(2, 0, 1); got[0].Redelivered || !got[1].Redelivered {
		t.Errorf("redelivered is %v and then %v", got[0].Redelivered, got[1].Redelivered)
	}
	survivor.next()
	brokertest.Must(t, survivor.channel.Close())
	b.LosePower()
	b.Restart()

	read(t, b, 9, group("billing", false)).want(3, 4, 5)
	read(t, b, 9, group("audit", false)).want(0, 1, 2, 3, 4, 5)
}

func TestGroupGivesUpOnAPoisonMessage(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream())
	b.PublishConfirmed(name, "poison", "fine")
	r := read(t, b, 1, group("g", false))
	for attempt := range 21 {
		d := r.next()
		if offsetOf(d) != 0 {
			t.Fatalf("gave up after %d attempts", attempt)
		}
		brokertest.Must(t, d.Reject(true))
	}
	r.want(1)
}

func TestSingleActiveMemberReadsInOrder(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare(name, brokertest.Stream())
	active, standby, idle := read(t, b, 2, group("g", true)), read(t, b, 9, group("g", true)), read(t, b, 9, group("g", true))
	_, err := tryRead(t, b, 1, group("g", false))
	_ = brokertest.WantCode(t, err, amqp.AccessRefused)
	b.PublishConfirmed(name, brokertest.Numbered("m", 6)...)
	active.want(0, 1)
	brokertest.Must(t, active.channel.Close())
	standby.want(2, 3, 4, 5)
	idle.wantNoMore()
}

func TestAConditionalDeleteKeepsAStreamThatHasMessages(t *testing.T) {
	b := brokertest.Start(t)
	b.Declare("events", brokertest.Stream())
	b.Declare("unused", brokertest.Stream())
	b.PublishConfirmed("events", "kept")

	_, err := b.Channel().QueueDelete("events", false, true, false)
	brokertest.WantCode(t, err, amqp.PreconditionFailed)
	_, err = b.Channel().QueueDelete("unused", true, true, false)
	brokertest.Must(t, err)

	b.WantDepth("events", 1)
}
