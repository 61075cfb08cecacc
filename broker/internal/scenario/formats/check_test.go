package formats_test

import (
	"net"
	"reflect"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker/admin"
	bt "github.com/warrenmq/warren/test/brokertest"
)

// check finds all that write stored, in a node whose clock stands where write's did.
func check(t *testing.T, b *bt.Node, version int) {
	each := func(visit func(fixture), visitQueues func(fixture)) {
		for _, prefix := range []string{saved, logged} {
			visit(fixture{b, t, prefix})
			for _, kind := range queueTypes() {
				visitQueues(fixture{b, t, prefix + kind + "."})
			}
		}
	}
	for _, kind := range queueTypes() {
		b.WantMessages("backlog."+kind, backlog()...)
	}
	each(func(f fixture) {
		f.checkDefinitions()
		f.checkQuorumQueues()
		f.checkStreams()
		if version >= 2 {
			f.checkSinceVersion2()
		}
	}, fixture.checkQueues)

	b.Clock.Advance(time.Hour)
	each(fixture.checkAfterAnHour, func(f fixture) {
		f.want("scheduled", "scheduled")
		f.want("dead", "own TTL")
	})
	b.Clock.Advance(time.Hour)
	each(func(fixture) {}, func(f fixture) { f.want("dead", "queue's TTL") })
}

func (f fixture) want(queue string, bodies ...string) []amqp.Delivery {
	f.t.Helper()
	return f.WantMessages(f.prefix+queue, bodies...)
}

func (f fixture) same(what string, got, want any) {
	f.t.Helper()
	if !reflect.DeepEqual(got, want) {
		f.t.Errorf("%s%s: got %+v, want %+v", f.prefix, what, got, want)
	}
}

func (f fixture) checkDefinitions() {
	service, shop, till := f.Admin(), f.prefix+"shop", f.prefix+"till"
	user, err := service.Login(f.t.Context(), till, "ring", &net.TCPAddr{IP: net.IPv4(127, 0, 0, 1)})
	bt.Must(f.t, err)
	f.same("user", []any{user.Tags, user.Limits}, []any{[]string{"monitoring"}, map[string]int64{"max-channels": 7}})
	vhost := service.VHosts(admin.Within(shop))[0]
	f.same("vhost", []any{vhost.VHostMetadata, vhost.Limits}, []any{
		admin.VHostMetadata{Description: "Läden", Tags: []string{"eu"}, DefaultQueueType: "quorum"}, map[string]int64{"max-queues": 9},
	})
	f.same("permissions", service.Permissions(admin.Within(shop)), []admin.Permission{{User: till, VHost: shop, Configure: "^a", Write: "^b", Read: "^c"}})
	f.same("topic permissions", service.TopicPermissions(admin.Within(shop)),
		[]admin.TopicPermission{{User: till, VHost: shop, Exchange: "amq.topic", Write: "^w", Read: "^r"}})
	f.same("policies", service.Policies(admin.Within(shop), false),
		[]admin.Policy{{VHost: shop, Name: "short", Pattern: "^s", ApplyTo: "queues", Definition: admin.Object{"max-length": int64(5)}}})
	globals := map[string]string{}
	for _, g := range service.Globals() {
		globals[g.Name] = string(g.Value)
	}
	f.same("global parameter", globals[f.prefix+"region"], `"north"`)

	for _, kind := range []string{"refund", "sale"} {
		f.Publish(f.prefix+"topic", "eu.west", amqp.Publishing{Body: []byte(kind), Headers: amqp.Table{"kind": kind}})
	}
	f.want("inbox", "sale")
}

func (f fixture) checkQueues() {
	states := f.drain("states", 3)
	f.same("redelivered", []bool{states["unacked"].Redelivered, states["requeued"].Redelivered}, []bool{true, true})
	d := states["ready"]
	f.same("properties", amqp.Publishing{
		ContentType: d.ContentType, ContentEncoding: d.ContentEncoding, CorrelationId: d.CorrelationId, ReplyTo: d.ReplyTo,
		MessageId: d.MessageId, Type: d.Type, UserId: d.UserId, AppId: d.AppId, Timestamp: d.Timestamp, Headers: amqp.Table{"nested": d.Headers["nested"]},
	}, fullProperties())

	f.same("reason of death", f.want("dead", "rejected")[0].Headers["x-first-death-reason"], "rejected")
	f.WantDepth(f.prefix+"mortal", 2)
	f.want("priorities", "high", "low")
	f.want("scheduled")
	f.send("deduplicated", "twice", amqp.Publishing{MessageId: "key"})
	f.want("deduplicated", "once")

	first, _ := f.hold("groups")
	second, ch := f.hold("groups")
	f.same("heads of the groups", map[string]bool{string(first.Body): true, string(second.Body): true}, map[string]bool{"a1": true, "b1": true})
	_, found, err := ch.Get(f.prefix+"groups", false)
	f.same("a message of a busy group", []any{found, err}, []any{false, nil})
	bt.Must(f.t, first.Ack(false))
	bt.Must(f.t, second.Ack(false))
	f.want("groups", "a2")

	_, found, err = ch.Get(f.prefix+"paused", false)
	f.same("a message of a paused queue", []any{found, err}, []any{false, nil})
	bt.Must(f.t, f.Admin().PauseQueue(f.t.Context(), admin.Actor{Local: true}, queueRef(f.prefix+"paused"), false))
	f.want("paused", "paused")
}

func (f fixture) checkQuorumQueues() {
	f.want("retrying")
	f.Declare(f.prefix + "missing")
	f.want("missing", "undeliverable")
}

func (f fixture) wantStream(name string, arguments amqp.Table, offset int64, bodies ...string) {
	f.t.Helper()
	deliveries, ch := f.readStream(name, arguments)
	for i, body := range bodies {
		d := bt.Receive(f.t, deliveries)
		f.same(name, []any{d.Headers["x-stream-offset"], string(d.Body)}, []any{offset + int64(i), body})
		bt.Must(f.t, d.Ack(false))
	}
	bt.Must(f.t, ch.Close())
}

func (f fixture) checkStreams() {
	f.wantStream("events", amqp.Table{}, 0, "e0", "e1", "e2")
	f.wantStream("events", amqp.Table{"x-stream-group": "audit"}, 1, "e1", "e2")
	f.wantStream("compacted", amqp.Table{}, 0, "old", "new")
	env := f.streamClient()
	offset, err := env.QueryOffset("billing", f.prefix+"events")
	f.same("stored offset", []any{offset, err}, []any{int64(1), nil})
	sequence, err := env.QuerySequence("shop", f.prefix+"events")
	f.same("publisher's sequence", []any{sequence, err}, []any{int64(17), nil})
}

func (f fixture) checkAfterAnHour() {
	f.want("inbox", "delayed")
	f.same("delivery count", f.want("retrying", "retrying")[0].Headers["x-delivery-count"], int64(1))
	bt.Eventually(f.t, "the stream is compacted", func() bool {
		f.Clock.Advance(time.Second)
		deliveries, ch := f.readStream("compacted", amqp.Table{})
		defer func() { bt.Must(f.t, ch.Close()) }()
		return string(bt.Receive(f.t, deliveries).Body) == "new"
	})
}

// drain takes exactly that many messages, whose order depends on the queue's type.
func (f fixture) drain(queue string, count int) map[string]amqp.Delivery {
	byBody := map[string]amqp.Delivery{}
	for range count {
		d := f.Get(f.prefix + queue)
		byBody[string(d.Body)] = d
	}
	f.WantEmpty(f.prefix + queue)
	return byBody
}
