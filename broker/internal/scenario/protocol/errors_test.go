package protocol_test

import (
	"strings"
	"testing"
	"time"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/amqptest"
	"github.com/warrenmq/warren/test/brokertest"
)

func q(name string) string { return "queue '" + name + "' in vhost '/'" }
func x(name string) string { return "exchange '" + name + "' in vhost '/'" }

// refusal is a list of requests of which the last is refused.
type refusal struct {
	code     amqp.ReplyCode
	text     string
	requests []amqp.Method
}

func refused(code amqp.ReplyCode, text string, requests ...amqp.Method) refusal {
	return refusal{code, text, requests}
}

func refusals() []refusal {
	quorum := one("x-queue-type", amqp.String("quorum"))
	const (
		denied, missing, locked = amqp.AccessRefused, amqp.NotFound, amqp.ResourceLocked
		failed, unimplemented   = amqp.PreconditionFailed, amqp.NotImplemented
	)
	return []refusal{
		refused(missing, "no "+q("none"), &amqp.QueueDeclare{Queue: "none", Passive: true}),
		refused(missing, "no "+q("none"), &amqp.QueueBind{Queue: "none", Exchange: "amq.direct"}),
		refused(missing, "no "+q("none"), &amqp.BasicConsume{Queue: "none"}),
		refused(missing, "no "+q("none"), &amqp.BasicGet{Queue: "none"}),
		refused(missing, "no "+q("none"), &amqp.QueuePurge{Queue: "none"}),
		refused(missing, "no "+x("none"), &amqp.ExchangeDeclare{Exchange: "none", Passive: true}),
		refused(missing, "no "+x("none"), &amqp.QueueBind{Queue: "none", Exchange: "none"}),
		refused(missing, "no "+x("none"), &amqp.ExchangeBind{Source: "amq.direct", Destination: "none"}),
		refused(missing, "no previously declared queue", &amqp.BasicGet{}),
		refused(missing, "no queue '"+strings.Repeat("n", 230)+"...", &amqp.BasicGet{Queue: strings.Repeat("n", 255)}),

		refused(denied, "queue name 'amq.x' contains reserved prefix 'amq.*'", &amqp.QueueDeclare{Queue: "amq.x"}),
		refused(denied, "exchange name 'amq.x' contains reserved prefix 'amq.*'", &amqp.ExchangeDeclare{Exchange: "amq.x", Type: "direct"}),
		refused(denied, "operation not permitted on the default exchange", &amqp.ExchangeDeclare{Passive: true}),
		refused(denied, "operation not permitted on the default exchange", &amqp.QueueBind{Queue: "classic"}),
		refused(denied, "operation not permitted on the default exchange", &amqp.QueueUnbind{Queue: "classic"}),
		refused(denied, "deletion of system "+x("amq.direct")+" not allowed", &amqp.ExchangeDelete{Exchange: "amq.direct"}),
		refused(denied, q("used")+" in exclusive use", &amqp.BasicConsume{Queue: "used", Exclusive: true}),
		refused(denied, q("claimed")+" in exclusive use", &amqp.BasicConsume{Queue: "claimed"}),
		refused(denied, q("single-classic")+" in exclusive use", &amqp.BasicConsume{Queue: "single-classic", Exclusive: true}),

		refused(locked, "cannot obtain exclusive access to locked "+q("theirs")+". It could be ...", &amqp.BasicConsume{Queue: "theirs"}),
		refused(locked, "cannot obtain exclusive access to locked "+q("theirs")+"...", &amqp.QueueDelete{Queue: "theirs"}),
		refused(locked, "cannot obtain exclusive access to locked "+q("classic")+"...", &amqp.QueueDeclare{Queue: "classic", Exclusive: true}),
		refused(locked, "cannot obtain access to locked "+q("single")+". basic.get operations are not supported ...", &amqp.BasicGet{Queue: "single"}),

		refused(failed, "inequivalent arg 'durable' for "+q("classic")+": received 'false' but current is 'true'", &amqp.QueueDeclare{Queue: "classic"}),
		refused(failed, "inequivalent arg 'x-max-length' for "+q("classic")+": received the value '5' of type 'signedint' but current is none",
			&amqp.QueueDeclare{Queue: "classic", Durable: true, Arguments: one("x-max-length", amqptest.Int32(5))}),
		refused(failed, "invalid arg 'x-message-ttl' for "+q("new")+": ...", &amqp.QueueDeclare{Queue: "new", Arguments: one("x-message-ttl", amqp.String("5"))}),
		refused(failed, "invalid arg 'x-max-priority' for "+q("new")+" of queue type rabbit_quorum_queue",
			&amqp.QueueDeclare{Queue: "new", Durable: true, Arguments: quorum.With("x-max-priority", amqptest.Int32(5))}),
		refused(failed, "invalid type 'signedint' for arg 'alternate-exchange' in "+x("new"),
			&amqp.ExchangeDeclare{Exchange: "new", Type: "direct", Arguments: one("alternate-exchange", amqptest.Int32(5))}),
		refused(failed, "invalid property 'non-durable' for "+q("new"), &amqp.QueueDeclare{Queue: "new", Arguments: quorum}),
		refused(failed, "unknown exchange type 'x'", &amqp.ExchangeDeclare{Exchange: "new", Type: "x"}),
		refused(failed, q("used")+" in use", &amqp.QueueDelete{Queue: "used", IfUnused: true}),
		refused(failed, q("classic")+" not empty", &amqp.QueueDelete{Queue: "classic", IfEmpty: true}),
		refused(failed, "Invalid x-match field value ...", &amqp.QueueBind{Queue: "classic", Exchange: "amq.match", Arguments: one("x-match", amqp.String("some"))}),
		refused(failed, "unknown delivery tag 7", &amqp.BasicAck{DeliveryTag: 7}),
		refused(failed, "unknown delivery tag 7", &amqp.BasicNack{DeliveryTag: 7, Multiple: true}),
		refused(failed, "unknown delivery tag 0", &amqp.BasicReject{}),
		refused(failed, "channel is not transactional", &amqp.TxCommit{}),
		refused(failed, "channel is not transactional", &amqp.TxRollback{}),
		refused(failed, "cannot switch from tx to confirm mode", &amqp.TxSelect{}, &amqp.ConfirmSelect{}),
		refused(failed, "cannot switch from confirm to tx mode", &amqp.ConfirmSelect{}, &amqp.TxSelect{}),
		refused(failed, "reply consumer cannot acknowledge", &amqp.BasicConsume{Queue: replyQueue}),
		refused(failed, "reply consumer already set", &amqp.BasicConsume{Queue: replyQueue, NoAck: true}, &amqp.BasicConsume{Queue: replyQueue, NoAck: true}),
		refused(failed, "invalid arg 'x-priority' for "+q("quorum")+": {unacceptable_type,longstr}", &amqp.BasicConsume{Queue: "quorum", Arguments: one("x-priority", amqp.String("1"))}),
		refused(failed, "invalid arg 'x-stream-offset' for "+q("quorum")+" of queue type rabbit_quorum_queue", &amqp.BasicConsume{Queue: "quorum", Arguments: one("x-stream-offset", amqp.Int64(0))}),

		refused(amqp.CommandInvalid, "unimplemented method", &amqp.BasicQosOK{}),
		refused(amqp.ChannelError, "second 'channel.open' seen", &amqp.ChannelOpen{}),
		refused(amqp.ChannelError, "expected 'channel.open'", &amqp.ChannelClose{}, &amqp.BasicQos{}),
		refused(amqp.NotAllowed, "attempt to reuse consumer tag 't'", &amqp.BasicConsume{Queue: "quorum", ConsumerTag: "t"}, &amqp.BasicConsume{Queue: "used", ConsumerTag: "t"}),
		refused(unimplemented, "immediate=true", &amqp.BasicPublish{Immediate: true}),
		refused(unimplemented, "prefetch_size!=0 (1)", &amqp.BasicQos{PrefetchSize: 1}),
		refused(unimplemented, "requeue=false", &amqp.BasicRecover{}),
		refused(unimplemented, "active=false", &amqp.ChannelFlow{}),
		refused(unimplemented, "cannot delete "+q("quorum")+". queue.delete operations with ...", &amqp.QueueDelete{Queue: "quorum", IfEmpty: true}),
		refused(amqp.FrameError, "cannot decode queue.declare: Malformed UTF-8 in shortstr", &amqp.QueueDeclare{Queue: "\xff"}),
	}
}

func TestRefusalsHaveRabbitMQsCodesTextsAndIDs(t *testing.T) {
	b := start(t)
	single := brokertest.Argument("x-single-active-consumer", true)
	b.Declare("quorum")
	b.Declare("single", single)
	b.Declare("single-classic", single, brokertest.Classic())
	for _, name := range []string{"classic", "used", "claimed"} {
		b.Declare(name, brokertest.Classic())
	}
	b.PublishConfirmed("classic", "m")
	other := connect(t, b)
	other.consume("used", "c")
	call[*amqp.BasicConsumeOK](other, &amqp.BasicConsume{Queue: "claimed", Exclusive: true})
	call[*amqp.QueueDeclareOK](other, &amqp.QueueDeclare{Queue: "theirs", Exclusive: true})

	for _, r := range refusals() {
		cause := r.requests[len(r.requests)-1].ID()
		t.Run(cause.String(), func(t *testing.T) {
			c := connect(t, b)
			c.send(r.requests...)
			c.wantClose(r.code, cause, r.text)
		})
	}
}

func TestRefusedPublishes(t *testing.T) {
	b := start(t, func(s *settings.Settings) { s.Protocol.MaxMessageSize = 200_000 })
	b.Declare("q")
	c := connect(t, b)
	c.publish(message{exchange: "none"})
	c.wantClose(amqp.NotFound, amqp.BasicPublishID, "no "+x("none"))
	c.publish(message{exchange: "amq.rabbitmq.trace"})
	c.wantClose(amqp.AccessRefused, amqp.BasicPublishID, "cannot publish to internal "+x("amq.rabbitmq.trace"))
	tooLate := b.Clock.Now().Add(367 * 24 * time.Hour)
	for _, row := range []struct {
		text string
		m    message
	}{
		{"invalid expiration 'soon': no_integer", message{properties: with(amqp.Expiration, "soon")}},
		{"invalid expiration '': ...", message{properties: with(amqp.Expiration, "")}},
		{"invalid expiration '1.5': ...", message{properties: with(amqp.Expiration, "1.5")}},
		{"invalid expiration '-1': {value_negative,-1}", message{properties: with(amqp.Expiration, "-1")}},
		{"invalid expiration '315360000001': ...", message{properties: with(amqp.Expiration, "315360000001")}},
		{"user_id property set to 'bob' but authenticated user was 'guest'", message{properties: with(amqp.UserID, "bob")}},
		{"message size 200001 is larger than configured max size 200000", message{body: strings.Repeat("b", 200_001)}},
		{`invalid message: {unacceptable_type_in_header,"CC",longstr}`, message{properties: withHeader("CC", amqp.String("q"))}},
		{"fast reply consumer does not exist", message{properties: with(amqp.ReplyTo, replyQueue)}},
		{"invalid header 'x-deliver-at': expected ...", message{properties: withHeader("x-deliver-at", amqp.String("noon"))}},
		{"invalid header 'x-deliver-at': ...", message{properties: withHeader("x-deliver-at", amqp.Int64(tooLate.UnixMilli()))}},
		{"invalid header 'x-deliver-at': ...", message{properties: withHeader("x-deliver-at", amqp.Timestamp(tooLate.Unix()))}},
		{"invalid header 'x-deliver-at': ...", message{properties: withHeader("x-deliver-at", amqp.Timestamp(-1))}},
	} {
		c.publish(row.m, message{key: "q", body: "sent after the refusal"})
		c.wantClose(amqp.PreconditionFailed, amqp.BasicPublishID, row.text)
	}
	c.publish(
		message{key: "q", properties: with(amqp.Expiration, "+5000")},
		message{key: "q", properties: with(amqp.UserID, "guest")},
		message{key: "q", properties: withHeader("x-deliver-at", amqptest.Int32(-1))},
		message{key: "q", body: strings.Repeat("b", 200_000)},
	)
	c.wantDepth("q", 4)
}

func TestWhatIsNotAnError(t *testing.T) {
	c := connect(t, start(t))
	call[*amqp.QueueDeleteOK](c, &amqp.QueueDelete{Queue: "none"})
	call[*amqp.ExchangeDeleteOK](c, &amqp.ExchangeDelete{Exchange: "none"})
	call[*amqp.QueueUnbindOK](c, &amqp.QueueUnbind{Queue: "none", Exchange: "none"})
	call[*amqp.ExchangeUnbindOK](c, &amqp.ExchangeUnbind{Source: "none", Destination: "none"})
	call[*amqp.BasicCancelOK](c, &amqp.BasicCancel{ConsumerTag: "none"})
	call[*amqp.AccessRequestOK](c, &amqp.AccessRequest{Realm: "/data"})
	call[*amqp.ChannelFlowOK](c, &amqp.ChannelFlow{Active: true})
	c.send(&amqp.BasicAck{Multiple: true}, &amqp.BasicRecoverAsync{Requeue: true})
	call[*amqp.TxSelectOK](c, &amqp.TxSelect{})
	call[*amqp.TxSelectOK](c, &amqp.TxSelect{})
	call[*amqp.TxCommitOK](c, &amqp.TxCommit{})
}

func TestClosesThatCrossAreBothAnswered(t *testing.T) {
	c := connect(t, start(t))
	c.send(&amqp.BasicAck{DeliveryTag: 1}, &amqp.ChannelClose{})
	next[*amqp.ChannelClose](c)
	next[*amqp.ChannelCloseOK](c)
	c.send(&amqp.ChannelCloseOK{})
	call[*amqp.ChannelOpenOK](c, &amqp.ChannelOpen{})

	c.send(&amqp.ChannelFlow{})
	next[*amqp.ConnectionClose](c)
	c.sendOn(0, &amqp.ConnectionClose{})
	next[*amqp.ConnectionCloseOK](c)
	c.wantEnd()
}
