package protocol_test

import (
	"context"
	"io"
	"log/slog"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/amqptest"
	"github.com/warrenmq/warren/test/brokertest"
)

func frame(kind amqp.FrameType, channel uint16, payload string) []byte {
	return amqp.Frame{Type: kind, Channel: channel, Payload: []byte(payload)}.Append(nil)
}

func TestBadFramesCloseOnlyTheirConnection(t *testing.T) {
	b := start(t)
	b.Declare("q")
	bystander := connect(t, b)

	const fourBytes = "\x00\x3c\x00\x00\x00\x00\x00\x00\x00\x00\x00\x04"
	publish := frames(1, &amqp.BasicPublish{RoutingKey: []byte("q")})
	header, body := frame(amqp.FrameHeader, 1, fourBytes+"\x00\x00"), frame(amqp.FrameBody, 1, "body")
	deep := amqp.Void()
	for range amqp.MaxDepth {
		deep = amqp.Array(deep)
	}
	for _, row := range []struct {
		name  string
		code  amqp.ReplyCode
		cause amqp.MethodID
		wire  []byte
	}{
		{"bad frame end", amqp.FrameError, 0, []byte("\x08\x00\x00\x00\x00\x00\x00\x00")},
		{"unknown frame type", amqp.FrameError, 0, frame(9, 1, "")},
		{"claims 4 GiB", amqp.FrameError, 0, []byte("\x03\x00\x01\xff\xff\xff\xff")},
		{"one byte too large", amqp.FrameError, 0, []byte("\x03\x00\x01\x00\x02\x00\x01")},
		{"empty method", amqp.FrameError, 0, frame(amqp.FrameMethod, 1, "")},
		{"unknown method", amqp.FrameError, 60<<16 | 99, frame(amqp.FrameMethod, 1, "\x00\x3c\x00\x63")},
		{"short arguments", amqp.FrameError, amqp.BasicAckID, frame(amqp.FrameMethod, 1, "\x00\x3c\x00\x50\x00")},
		{"deep arguments", amqp.FrameError, amqp.QueueDeclareID, frames(1, &amqp.QueueDeclare{Arguments: one("a", deep)})},
		{"deep headers", amqp.FrameError, amqp.BasicPublishID, message{key: "q", properties: withHeader("a", deep)}.frames(1, defaultFrameMax)},
		{"unknown tag", amqp.FrameError, amqp.BasicPublishID, message{key: "q", properties: []byte("\x20\x00\x00\x00\x00\x05\x01aU\x00\x00")}.frames(1, defaultFrameMax)},
		{"short properties", amqp.FrameError, amqp.BasicPublishID, slices.Concat(publish, frame(amqp.FrameHeader, 1, fourBytes+"\x80\x00"))},
		{"long body", amqp.FrameError, amqp.BasicPublishID, slices.Concat(publish, header, frame(amqp.FrameBody, 1, "bodies"))},
		{"header alone", amqp.UnexpectedFrame, amqp.BasicPublishID, header},
		{"body alone", amqp.UnexpectedFrame, amqp.BasicPublishID, body},
		{"body before header", amqp.UnexpectedFrame, amqp.BasicPublishID, slices.Concat(publish, body)},
		{"two headers", amqp.UnexpectedFrame, amqp.BasicPublishID, slices.Concat(publish, header, header)},
		{"method inside content", amqp.UnexpectedFrame, amqp.BasicQosID, slices.Concat(publish, header, frames(1, &amqp.BasicQos{}))},
		{"wrong class", amqp.UnexpectedFrame, amqp.BasicPublishID, slices.Concat(publish, frame(amqp.FrameHeader, 1, "\x00\x32"+fourBytes[2:]+"\x00\x00"))},
		{"content on channel 0", amqp.UnexpectedFrame, 0, frame(amqp.FrameBody, 0, "body")},
		{"heartbeat on a channel", amqp.UnexpectedFrame, 0, frame(amqp.FrameHeartbeat, 1, "")},
		{"channel method on channel 0", amqp.ChannelError, amqp.BasicQosID, frames(0, &amqp.BasicQos{})},
		{"unopened channel", amqp.ChannelError, amqp.BasicQosID, frames(2, &amqp.BasicQos{})},
	} {
		t.Run(row.name, func(t *testing.T) {
			c := connect(t, b)
			c.write(row.wire)
			c.wantClose(row.code, row.cause, "...")
		})
	}
	bystander.wantDepth("q", 0)
}

func TestFramesMayInterleaveAndArriveInPieces(t *testing.T) {
	b := start(t)
	b.Declare("q")
	c := connect(t, b)
	c.sendOn(2, &amqp.ChannelOpen{})
	next[*amqp.ChannelOpenOK](c)
	first, second := message{key: "q", body: "first body"}.frames(1, 12), message{key: "q", body: "other body"}.frames(2, 12)
	for len(first) > 0 {
		_, size, err := amqp.CutFrame(first, defaultFrameMax)
		brokertest.Must(t, err)
		for _, octet := range slices.Concat(first[:size], frame(amqp.FrameHeartbeat, 0, ""), second[:size]) {
			c.write([]byte{octet})
		}
		first, second = first[size:], second[size:]
	}
	full := strings.Repeat("p", defaultFrameMax)
	c.write(message{key: "q", body: full}.frames(1, defaultFrameMax+amqp.FrameOverhead))
	b.WantMessages("q", "first body", "other body", full)
}

// Damage to a valid conversation reaches the channel's logic, where random bytes would not.
func TestDamagedConversationsNeverFaultTheBroker(t *testing.T) {
	b := start(t)
	conversation := slices.Concat(
		frames(1, &amqp.QueueDeclare{Queue: "q", Exclusive: true, Arguments: one("x-max-priority", amqptest.Int32(3))}, &amqp.ConfirmSelect{}, &amqp.BasicQos{PrefetchCount: 1, Global: true}),
		message{key: "q", mandatory: true, properties: withHeader("BCC", amqp.Array(amqp.String("q"))), body: "one"}.frames(1, 10),
		message{key: "q", properties: with(amqp.Expiration, "1000"), body: "two"}.frames(1, 100),
		frames(1, &amqp.BasicGet{}, &amqp.BasicConsume{ConsumerTag: "c"}, &amqp.BasicNack{DeliveryTag: 1, Requeue: true},
			&amqp.BasicRecover{Requeue: true}, &amqp.BasicCancel{ConsumerTag: "c"}, &amqp.QueuePurge{}, &amqp.ChannelClose{}),
	)
	random := rand.New(rand.NewPCG(1, 2))
	for range 300 {
		wire := slices.Clone(conversation)
		wire[random.IntN(len(wire))] ^= 1 << random.IntN(8)
		c := connect(t, b)
		c.write(wire)
		brokertest.Must(t, c.socket.CloseWrite())
		answer, _ := io.ReadAll(c.in) // A reset is a fair end too.
		if strings.Contains(string(answer), "INTERNAL_ERROR") || strings.Contains(b.Log(), "level=ERROR") {
			t.Fatalf("%q got %q", wire, answer)
		}
		brokertest.Must(t, c.socket.Close())
	}
	b.Declare("after")
	b.PublishConfirmed("after", "m")
}

// faultyLog stands in for a bug in the handling of a frame.
type faultyLog struct{ slog.Handler }

func (l faultyLog) Handle(ctx context.Context, r slog.Record) error {
	if r.Message == "closing AMQP channel" {
		panic("a bug")
	}
	return l.Handler.Handle(ctx, r)
}

func TestPanicClosesOnlyItsConnection(t *testing.T) {
	b := start(t, func(s *settings.Settings) { s.Logger = slog.New(faultyLog{s.Logger.Handler()}) })
	b.Declare("q")
	b.PublishConfirmed("q", "held")
	for _, onReaderThenOnWorker := range []amqp.Method{&amqp.BasicAck{DeliveryTag: 9}, &amqp.TxCommit{}} {
		c := connect(t, b)
		c.consume("q", "c")
		c.wantDeliveries("held")
		c.send(onReaderThenOnWorker)
		c.wantClose(amqp.InternalError, 0, "the broker met a bug; its log has the details")
	}
	b.WantMessages("q", "held")
}
