package native_test

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	amqp091 "github.com/rabbitmq/amqp091-go"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestConfirmedMessagesAndOffsetsSurviveAPowerCut(t *testing.T) {
	t.Parallel()
	b := start(t)
	c := connect(t, b, "events")
	bodies := append(brokertest.Numbered("m", 2000), strings.Repeat("large", 150_000))
	p := c.producer("events", stream.NewProducerOptions().SetProducerName("shop"))
	p.publish(bodies...)
	must(t, c.StoreOffset("billing", "events", 41))
	_, err := c.QueryOffset("billing", "events")
	must(t, err)
	sequence, err := p.GetLastPublishingId()
	must(t, err)

	b.LosePower()
	b.Restart()

	c = connect(t, b)
	c.read("events", from().First()).want(t, 0, bodies...)
	offset, err := c.QueryOffset("billing", "events")
	same(t, "stored offset", []any{offset, err}, []any{int64(41), nil})
	after, err := c.QuerySequence("shop", "events")
	same(t, "sequence", []any{after, err, after > 0}, []any{sequence, nil, true})
}

func TestEachOffsetSpecificationStartsWhereItSays(t *testing.T) {
	t.Parallel()
	b := start(t)
	c := connect(t, b, "events")
	p := c.producer("events", nil)
	p.publish("a", "b", "c")
	b.Clock.Advance(time.Minute)
	p.publish("d")
	p.publish("e", "f")
	readers := map[int64]inbox{
		0: c.read("events", from().First()),
		1: c.read("events", from().Offset(1)),
		3: c.read("events", from().Timestamp(b.Clock.Now().Add(-time.Second).UnixMilli())),
		4: c.read("events", from().Last()),
		6: c.read("events", from().Next()),
		7: c.read("events", from().Offset(7)),
	}
	p.publish("g")
	p.publish("h")
	for offset, in := range readers {
		in.want(t, offset, strings.Split("abcdefgh", "")[offset:]...)
	}
}

func TestStatsNameTheFirstAndLastChunks(t *testing.T) {
	t.Parallel()
	c := connect(t, start(t), "events")
	stats, err := c.StreamStats("events")
	must(t, err)
	if offset, err := stats.FirstOffset(); err == nil {
		t.Fatalf("an empty stream starts at %d", offset)
	}
	p := c.producer("events", nil)
	p.publish("a", "b")
	p.publish("c", "d")
	stats, err = c.StreamStats("events")
	must(t, err)
	oldest, _ := stats.FirstOffset()
	committed, _ := stats.CommittedChunkId()
	same(t, "first and committed chunk", []int64{oldest, committed}, []int64{0, 2})
}

func readOverAMQP(t *testing.T, b *brokertest.Node, name string, arguments amqp091.Table) <-chan amqp091.Delivery {
	t.Helper()
	ch := b.Channel()
	must(t, ch.Qos(1000, 0, false))
	deliveries, err := ch.Consume(name, "", false, false, false, false, arguments)
	must(t, err)
	return deliveries
}

func TestSubEntryBatchesOfEveryCodecAreReadOverBothProtocols(t *testing.T) {
	t.Parallel()
	b := start(t)
	c := connect(t, b, "events")
	var all []string
	codec := stream.Compression{}
	for _, compression := range []stream.Compression{codec.None(), codec.Gzip(), codec.Snappy(), codec.Lz4(), codec.Zstd()} {
		bodies := brokertest.Numbered(compression.String(), 25)
		p := c.producer("events", stream.NewProducerOptions().SetSubEntrySize(10).SetCompression(compression))
		p.publish(bodies...)
		all = append(all, bodies...)
	}
	c.read("events", from().Offset(33)).want(t, 33, all[33:]...)
	for _, arguments := range []amqp091.Table{{"x-stream-offset": 33}, {"x-stream-offset": 33, "x-stream-group": "g"}} {
		deliveries := readOverAMQP(t, b, "events", arguments)
		for i, body := range all[33:] {
			d := brokertest.Receive(t, deliveries)
			same(t, "delivery", []any{d.Headers["x-stream-offset"], string(d.Body)}, []any{int64(33 + i), body})
		}
	}
}

func TestEachProtocolReadsTheOthersProperties(t *testing.T) {
	t.Parallel()
	b := start(t)
	c := connect(t, b, "events")
	same(t, "ack", b.Publish("", "events", amqp091.Publishing{
		Body: []byte("old"), MessageId: "m-1", Type: "created", DeliveryMode: 2,
		Headers: amqp091.Table{"tags": []any{"a", amqp091.Table{"n": int32(1)}}},
	}), true)
	sent := amqp.NewMessage([]byte("new"))
	sent.Properties = &amqp.MessageProperties{MessageID: uint64(7), ContentType: "text/plain"}
	sent.ApplicationProperties = map[string]any{"region": map[string]any{"zone": "eu"}}
	c.producer("events", nil).send(sent)
	bodies := brokertest.Numbered("m", 500)
	b.PublishConfirmed("events", bodies...)

	in := c.read("events", from().First())
	m := brokertest.Receive(t, in)
	same(t, "over the stream protocol",
		[]any{string(m.GetData()), m.Properties.MessageID, m.Header.Durable, m.Annotations["x-basic-type"], m.Annotations["x-routing-key"], m.ApplicationProperties["tags"]},
		[]any{"old", "m-1", true, "created", "events", []any{"a", map[string]any{"n": int32(1)}}})
	in.want(t, 1, append([]string{"new"}, bodies...)...)
	d := brokertest.Receive(t, readOverAMQP(t, b, "events", amqp091.Table{"x-stream-offset": 1}))
	same(t, "over AMQP", []any{string(d.Body), d.MessageId, d.ContentType, d.RoutingKey, d.Headers["region"]},
		[]any{"new", "7", "text/plain", "events", amqp091.Table{"zone": "eu"}})
}

func TestWhatCannotBeConvertedDoesNotBlockAnAMQPReader(t *testing.T) {
	t.Parallel()
	b := start(t)
	r := opened(t, b, "events")
	r.expect(ok, declarePublisher, uint8(0), "", "events")
	r.publish(0, 1, "not AMQP 1.0")
	r.send(publish, uint8(0), 1, uint64(2), uint8(0x90), uint16(2), 100, 7, []byte("no gzip"))
	r.wantConfirms(0, 2, 1)
	b.PublishConfirmed("events", "after")

	deliveries := readOverAMQP(t, b, "events", amqp091.Table{"x-stream-offset": "first"})
	for i, body := range []string{"not AMQP 1.0", "", "", "after"} {
		d := brokertest.Receive(t, deliveries)
		same(t, "delivery", []any{d.Headers["x-stream-offset"], string(d.Body), d.Headers["x-stream-unconverted"] != nil}, []any{int64(i), body, i < 3})
	}
}

func TestAFilterSkipsChunksFromBothProtocols(t *testing.T) {
	t.Parallel()
	b := start(t)
	c := connect(t, b, "events")
	tagged := c.producer("events", stream.NewProducerOptions().SetFilter(
		stream.NewProducerFilter(func(m message.StreamMessage) string { return string(m.GetData()[0]) })))
	tagged.publish("eu")
	tagged.publish("us")
	c.producer("events", nil).publish("untagged")
	for _, value := range []string{"us", "eu"} {
		same(t, "ack", b.Publish("", "events", amqp091.Publishing{Body: []byte(value), Headers: amqp091.Table{"x-stream-filter-value": value}}), true)
	}
	for unfiltered, offsets := range map[bool][]int64{false: {0, 4}, true: {0, 2, 4}} {
		_, in := c.consumer("events", reading(from().First()).SetFilter(
			stream.NewConsumerFilter([]string{"eu", "asia"}, unfiltered, func(*amqp.Message) bool { return true })))
		for _, offset := range offsets {
			same(t, "offset", brokertest.Receive(t, in).offset, offset)
		}
	}
	deliveries := readOverAMQP(t, b, "events", amqp091.Table{"x-stream-offset": "first", "x-stream-filter": "us"})
	same(t, "offset over AMQP", brokertest.Receive(t, deliveries).Headers["x-stream-offset"], int64(1))
}

func TestDeletingAStreamOverAMQPClosesItsProducersAndConsumers(t *testing.T) {
	t.Parallel()
	b := start(t)
	c := connect(t, b, "events")
	consumer, _ := c.consumer("events", reading(from().First()))
	closed := []stream.ChannelClose{consumer.NotifyClose(), c.producer("events", nil).NotifyClose()}
	_, err := b.Channel().QueueDelete("events", false, false, false)
	must(t, err)
	for _, events := range closed {
		same(t, "reason", brokertest.Receive(t, events).Reason, stream.MetaDataUpdate)
	}
	exists, err := c.StreamExists("events")
	same(t, "exists", []any{exists, err}, []any{false, nil})
}

func TestTheNextSingleActiveConsumerResumesFromTheStoredOffset(t *testing.T) {
	t.Parallel()
	c := connect(t, start(t), "events")
	join := func() (*stream.Consumer, inbox) {
		return c.consumer("events", reading(from().First()).SetConsumerName("billing").SetSingleActiveConsumer(
			stream.NewSingleActiveConsumer(func(string, bool) stream.OffsetSpecification {
				if stored, err := c.QueryOffset("billing", "events"); err == nil {
					return from().Offset(stored + 1)
				}
				return from().First()
			})))
	}
	active, older := join()
	_, younger := join()
	p := c.producer("events", nil)
	p.publish("a", "b", "c")
	older.want(t, 0, "a", "b", "c")
	must(t, active.StoreCustomOffset(1))
	must(t, active.Close())
	p.publish("d")
	younger.want(t, 2, "c", "d")
}

func TestASuperStreamRoutesOverBothProtocolsAndIsDeletedWhole(t *testing.T) {
	t.Parallel()
	b := start(t)
	c := connect(t, b)
	must(t, c.DeclareSuperStream("orders", stream.NewBindingsOptions([]string{"us", "eu", "asia"})))
	names, err := c.QueryPartitions("orders")
	same(t, "partitions", []any{names, err}, []any{[]string{"orders-us", "orders-eu", "orders-asia"}, nil})
	names, err = c.QueryRoute("orders", "moon")
	same(t, "route", []any{names, err}, []any{[]string{}, nil})

	p, err := c.NewSuperStreamProducer("orders", stream.NewSuperStreamProducerOptions(
		stream.NewKeyRoutingStrategy(func(m message.StreamMessage) string { return string(m.GetData()[0]) })))
	must(t, err)
	must(t, p.Send(amqp.NewMessage([]byte("eu"))))
	must(t, p.Send(amqp.NewMessage([]byte("us"))))
	same(t, "ack", b.Publish("orders", "asia", amqp091.Publishing{Body: []byte("asia")}), true)
	in := newInbox()
	consumer, err := c.NewSuperStreamConsumer("orders", in.take, stream.NewSuperStreamConsumerOptions().SetOffset(from().First()))
	must(t, err)
	var got []string
	for range 3 {
		d := brokertest.Receive(t, in)
		got = append(got, d.stream+":"+string(d.GetData()))
	}
	same(t, "messages", slices.Sorted(slices.Values(got)), []string{"orders-asia:asia", "orders-eu:eu", "orders-us:us"})
	must(t, errors.Join(p.Close(), consumer.Close()))

	must(t, c.DeleteSuperStream("orders"))
	r := opened(t, b)
	r.expect(noStream, partitions, "orders")
	r.expect(noStream, streamStats, "orders-eu")
	r.expect(noStream, deleteSuperStream, "orders")
}
