package protocol_test

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/test/amqptest"
	"github.com/warrenmq/warren/test/brokertest"
)

func rejectWhenFull() brokertest.Arg { return brokertest.Argument("x-overflow", "reject-publish") }

func (c *raw) bind(queue, exchange, key string) {
	c.t.Helper()
	call[*amqp.QueueBindOK](c, &amqp.QueueBind{Queue: queue, Exchange: exchange, RoutingKey: key})
}

// confirms reads the answers to tags 1 to count, and wants each tag answered once.
func (c *raw) confirms(count uint64) map[uint64]bool {
	c.t.Helper()
	outcomes := map[uint64]bool{}
	for lowest := uint64(1); uint64(len(outcomes)) < count; {
		var answer amqp.BasicAck
		m := c.method()
		switch m := m.(type) {
		case *amqp.BasicAck:
			answer = *m
		case *amqp.BasicNack:
			answer = amqp.BasicAck{DeliveryTag: m.DeliveryTag, Multiple: m.Multiple}
		default:
			c.t.Fatalf("got %+v among the confirms", m)
		}
		from := answer.DeliveryTag
		if answer.Multiple {
			from = min(from, lowest)
		}
		for tag := from; tag <= answer.DeliveryTag; tag++ {
			if _, again := outcomes[tag]; again || tag > count {
				c.t.Fatalf("%v %+v covers tag %d, which is not outstanding", m.ID(), answer, tag)
			}
			outcomes[tag] = m.ID() == amqp.BasicAckID
		}
		for _, answered := outcomes[lowest]; answered; _, answered = outcomes[lowest] {
			lowest++
		}
	}
	return outcomes
}

func TestEachPublishIsAnsweredOnceAcrossShards(t *testing.T) {
	b := start(t)
	b.Declare("quorum")
	b.Declare("classic", brokertest.Classic())
	b.Declare("full", brokertest.Classic(), brokertest.MaxLength(0), rejectWhenFull())
	c := connect(t, b)
	c.bind("quorum", "amq.topic", "#.quorum.#")
	c.bind("classic", "amq.topic", "#.classic.#")
	c.bind("full", "amq.topic", "#.full.#")
	call[*amqp.ConfirmSelectOK](c, &amqp.ConfirmSelect{})

	keys := []string{"quorum", "classic", "full", "nowhere", "quorum.classic", "quorum.full"}
	random := rand.New(rand.NewPCG(3, 4))
	var messages []message
	for len(messages) < 5000 {
		key := keys[random.IntN(len(keys))]
		for range 1 + random.IntN(4) {
			messages = append(messages, message{exchange: "amq.topic", key: key})
		}
	}
	c.publish(messages...)
	outcomes, kept := c.confirms(uint64(len(messages))), 0
	for i, m := range messages {
		if acked := outcomes[uint64(i+1)]; acked == strings.Contains(m.key, "full") {
			t.Fatalf("publish %d to %q was acked: %v", i+1, m.key, acked)
		}
		kept += strings.Count(m.key, "quorum")
	}
	c.wantDepth("quorum", kept)
}

func TestConfirmsCountFromTheSelect(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		c := connect(t, b)
		c.publish(message{key: "q"}, message{key: "q"})
		for want := range uint64(2) {
			call[*amqp.ConfirmSelectOK](c, &amqp.ConfirmSelect{})
			c.publish(message{key: "q"})
			equal(t, "the ack", *next[*amqp.BasicAck](c), amqp.BasicAck{DeliveryTag: want + 1})
		}
		c.send(&amqp.ChannelClose{}, &amqp.ChannelOpen{})
		next[*amqp.ChannelCloseOK](c)
		next[*amqp.ChannelOpenOK](c)
		c.publish(message{key: "q"})
		c.wantDepth("q", 5)
	})
}

func TestReturnComesWholeAndBeforeItsAck(t *testing.T) {
	b := start(t)
	b.Declare("full", brokertest.Classic(), brokertest.MaxLength(0), rejectWhenFull())
	c := connect(t, b)
	c.send(&amqp.ConfirmSelect{NoWait: true})
	m := message{exchange: "amq.direct", key: "\xffkey", mandatory: true, properties: withHeader("id", amqptest.Int32(7)), body: strings.Repeat("b", 300_000)}
	c.publish(m, message{key: "full", mandatory: true})
	equal(t, "the return", *next[*amqp.BasicReturn](c), amqp.BasicReturn{Code: 312, Text: "NO_ROUTE", Exchange: m.exchange, RoutingKey: m.key})
	if got := c.content(); got.body != m.body || !bytes.Equal(got.properties, m.properties) {
		t.Errorf("returned %d bytes with %q", len(got.body), got.properties)
	}
	equal(t, "the acked tag", next[*amqp.BasicAck](c).DeliveryTag, 1)
	equal(t, "the nacked tag", next[*amqp.BasicNack](c).DeliveryTag, 2)
}

func TestPropertiesPassThroughByteForByte(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		var edit amqp.Edit
		for property := amqp.ContentType; property >= amqp.ClusterID; property >>= 1 {
			if property&(amqp.Headers|amqp.Expiration|amqp.UserID) == 0 {
				edit.Set = append(edit.Set, amqp.Setting{Property: property}) // Present, though empty or zero.
			}
		}
		for _, v := range []amqp.Value{
			amqptest.Integer(amqp.KindUint16, 9), amqptest.Integer(amqp.KindInt8, -9), amqptest.Float32(1.5), amqptest.Decimal(1, 5),
			amqp.Bytes([]byte{0xff}), amqp.Array(amqp.Nested(one("k", amqp.Timestamp(1)))), amqp.Void(),
		} {
			edit.SetHeaders = edit.SetHeaders.With(v.Kind().String(), v)
		}
		sent := new(amqp.Properties).AppendEdited(nil, edit)
		c := connect(t, b)
		c.consume("q", "c")
		c.publish(message{key: "q", properties: sent})
		_, got := c.wantDeliveries("")
		equal(t, "the properties", string(got.properties), string(sent))

		c.publish(message{key: "q", properties: []byte("\x20\x00\x00\x00\x00\x0b\x01nL\x00\x00\x00\x00\x00\x00\x00\x07")})
		_, got = c.wantDeliveries("")
		equal(t, "a header sent with the tag L", string(got.properties), string(withHeader("n", amqp.Int64(7))))
	})
}

func TestLargeBodyReachesReadersWithDifferentFrameSizes(t *testing.T) {
	b := start(t)
	b.Declare("quorum")
	b.Declare("classic", brokertest.Classic())
	body := make([]byte, 16<<20)
	_, err := rand.NewChaCha8([32]byte{}).Read(body)
	brokertest.Must(t, err)
	small, large := connect(t, b, func(h *hello) { h.tune.FrameMax = 8192 }), connect(t, b)
	small.bind("quorum", "amq.fanout", "")
	large.bind("classic", "amq.fanout", "")
	large.publish(message{exchange: "amq.fanout", body: string(body)})
	for queue, c := range map[string]*raw{"quorum": small, "classic": large} {
		c.consume(queue, "c")
		c.wantDeliveries(string(body))
	}
}

func TestCopiesGoToCCAndBCCWhichIsHidden(t *testing.T) {
	b := start(t)
	for _, name := range []string{"to", "cc", "bcc"} {
		b.Declare(name)
	}
	c := connect(t, b)
	headers := one("CC", amqp.Array(amqp.String("cc"), amqptest.Int32(1), amqp.String("to"))).With("BCC", amqp.Array(amqp.String("bcc")))
	c.publish(message{key: "to", body: "m", properties: new(amqp.Properties).AppendEdited(nil, amqp.Edit{SetHeaders: headers})})
	for _, name := range []string{"to", "cc", "bcc"} {
		got := b.WantMessages(name, "m")[0]
		if _, visible := got.Headers["BCC"]; visible || got.Headers["CC"] == nil || got.RoutingKey != "to" {
			t.Errorf("queue %s got key %q and headers %v", name, got.RoutingKey, got.Headers)
		}
	}
}

func TestDeliverAtHoldsAMessageUntilThen(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		c, now := connect(t, b), b.Clock.Now()
		c.publish(
			message{key: "q", body: "timestamp", properties: withHeader("x-deliver-at", amqp.Timestamp(now.Add(2*time.Hour).Unix()))},
			message{key: "q", body: "milliseconds", properties: withHeader("x-deliver-at", amqp.Int64(now.Add(time.Hour).UnixMilli()))},
		)
		c.wantDepth("q", 0)
		for _, body := range []string{"milliseconds", "timestamp"} {
			b.Clock.Advance(time.Hour)
			b.WantMessages("q", body)
		}
	})
}

func TestNoWaitMethodsAreCarriedOutInOrderAndInSilence(t *testing.T) {
	c := connect(t, start(t))
	c.send(
		&amqp.ExchangeDeclare{Exchange: "outer", Type: "fanout", NoWait: true},
		&amqp.ExchangeDeclare{Exchange: "inner", Type: "direct", Internal: true, NoWait: true},
		&amqp.ExchangeBind{Source: "outer", Destination: "inner", NoWait: true},
		&amqp.QueueDeclare{Queue: "q", NoWait: true},
		&amqp.QueueBind{Exchange: "inner", NoWait: true}, // The last queue, by its own name.
	)
	c.publish(message{exchange: "outer", key: "q", body: "purged"})
	c.send(&amqp.QueuePurge{NoWait: true}, &amqp.BasicConsume{ConsumerTag: "c", NoAck: true, NoWait: true})
	c.publish(message{exchange: "outer", key: "q", body: "kept"})
	d, _ := c.wantDeliveries("kept")
	equal(t, "the delivery", *d, amqp.BasicDeliver{ConsumerTag: "c", DeliveryTag: 1, Exchange: "outer", RoutingKey: "q"})
	c.send(
		&amqp.BasicCancel{ConsumerTag: "c", NoWait: true}, &amqp.ExchangeUnbind{Source: "outer", Destination: "inner", NoWait: true},
		&amqp.ExchangeDelete{Exchange: "outer", NoWait: true}, &amqp.QueueDelete{NoWait: true}, &amqp.BasicGet{},
	)
	equal(t, "the first answer", next[*amqp.ChannelClose](c).Text, "NOT_FOUND - no "+q("q"))
}

func TestNoConfirmFollowsTheCloseOfItsChannel(t *testing.T) {
	eachKind(t, func(t *testing.T, b *brokertest.Node) {
		c := connect(t, b)
		for sent := 1; sent <= 20; sent++ {
			call[*amqp.ConfirmSelectOK](c, &amqp.ConfirmSelect{})
			c.write(append(message{key: "q"}.frames(1, c.frameMax), frames(1, &amqp.BasicAck{DeliveryTag: 7})...))
			c.wantClose(amqp.PreconditionFailed, amqp.BasicAckID, "unknown delivery tag 7")
			c.wantDepth("q", sent)
		}
	})
}
