package formats_test

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
	streamamqp "github.com/rabbitmq/rabbitmq-stream-go-client/pkg/amqp"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/message"
	"github.com/rabbitmq/rabbitmq-stream-go-client/pkg/stream"

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/internal/settings"
	bt "github.com/warrenmq/warren/test/brokertest"
)

const checkpointBytes = 64 << 10

// definitions has one of each kind of entry. Its names start with PREFIX.
const definitions = `{
"vhosts": [{"name": "PREFIXshop", "description": "Läden", "tags": ["eu"], "default_queue_type": "quorum"}],
"users": [{"name": "PREFIXtill", "password": "ring", "tags": ["monitoring"], "limits": {"max-channels": 7}}],
"permissions": [{"user": "PREFIXtill", "vhost": "PREFIXshop", "configure": "^a", "write": "^b", "read": "^c"}],
"topic_permissions": [{"user": "PREFIXtill", "vhost": "PREFIXshop", "exchange": "amq.topic", "write": "^w", "read": "^r"}],
"parameters": [{"vhost": "PREFIXshop", "component": "vhost-limits", "name": "limits", "value": {"max-queues": 9}}],
"global_parameters": [{"name": "PREFIXregion", "value": "north"}],
"policies": [{"vhost": "PREFIXshop", "name": "short", "pattern": "^s", "apply-to": "queues", "definition": {"max-length": 5}}],
"exchanges": [
 {"vhost": "/", "name": "PREFIXtopic", "type": "topic", "durable": true},
 {"vhost": "/", "name": "PREFIXheaders", "type": "headers", "durable": true},
 {"vhost": "/", "name": "PREFIXlater", "type": "x-delayed-message", "durable": true, "arguments": {"x-delayed-type": "fanout"}}],
"queues": [{"vhost": "/", "name": "PREFIXinbox", "durable": true, "arguments": {"x-queue-type": "quorum"}}],
"bindings": [
 {"vhost": "/", "source": "PREFIXtopic", "destination": "PREFIXheaders", "destination_type": "exchange", "routing_key": "eu.#"},
 {"vhost": "/", "source": "PREFIXheaders", "destination": "PREFIXinbox", "destination_type": "queue", "routing_key": "", "arguments": {"kind": "sale"}},
 {"vhost": "/", "source": "PREFIXlater", "destination": "PREFIXinbox", "destination_type": "queue", "routing_key": ""}]
}`

func queueTypes() []string { return []string{"classic", "quorum"} }

func queueRef(name string) admin.Ref { return admin.Ref{VHost: "/", Name: name} }

// backlog is long enough to lead to a checkpoint, and to files of its own.
func backlog() []string { return bt.Numbered(strings.Repeat("b", 1000), 300) }

func fullProperties() amqp.Publishing {
	return amqp.Publishing{
		ContentType: "text/plain", ContentEncoding: "utf-8", CorrelationId: "c", ReplyTo: "r", MessageId: "m", Type: "t",
		UserId: "guest", AppId: "a", Timestamp: time.Unix(1_900_000_000, 0),
		Headers: amqp.Table{"nested": amqp.Table{"list": []any{int32(1), "two"}}},
	}
}

// fixture puts messages into one set of queues, or finds them there.
type fixture struct {
	*bt.Node
	t      *testing.T
	prefix string
}

// write leaves a directory as kill -9 does, with consumers that hold messages.
func write(t *testing.T) (dir string) {
	b := bt.Start(t, withStreamProtocol, func(s *settings.Settings) { s.Storage.CheckpointBytes = checkpointBytes })
	fixture{b, t, saved}.fill()

	const overTopologyCheckpoint = 1 << 20
	ballast := admin.Global{Name: "ballast", Value: []byte(strconv.Quote(strings.Repeat("b", overTopologyCheckpoint/32)))}
	for i := 0; !hasFile(b, "raft/topology/snapshots/*.snap"); i++ {
		ballast.Value[1] = byte('a' + i%2)
		_, err := b.Admin().SetGlobal(t.Context(), ballast)
		bt.Must(t, err)
	}
	for _, kind := range queueTypes() {
		b.Declare("backlog."+kind, bt.Argument("x-queue-type", kind))
		b.PublishConfirmed("backlog."+kind, backlog()...)
	}
	bt.Eventually(t, "both shards have a checkpoint", func() bool {
		return hasFile(b, "raft/shard-1/snapshots/*.snap") && hasFile(b, "queues/classic/lanes/*.manifest")
	})

	fixture{b, t, logged}.fill()
	b.Kill()
	bt.Must(t, os.Remove(filepath.Join(b.DataDir, "LOCK")))
	return b.DataDir
}

func hasFile(b *bt.Node, pattern string) bool {
	found, _ := filepath.Glob(filepath.Join(b.DataDir, pattern))
	return len(found) > 0
}

func (f fixture) fill() {
	_, err := f.Admin().Import(f.t.Context(), "", []byte(strings.ReplaceAll(definitions, "PREFIX", f.prefix)), false)
	bt.Must(f.t, err)
	if !f.Publish(f.prefix+"later", "", amqp.Publishing{Body: []byte("delayed"), Headers: amqp.Table{"x-delay": time.Hour.Milliseconds()}}) {
		f.t.Fatal("the delayed message was nacked")
	}
	for _, kind := range queueTypes() {
		fixture{f.Node, f.t, f.prefix + kind + "."}.fillQueues(bt.Argument("x-queue-type", kind), kind == "classic")
	}
	f.fillQuorumQueues()
	f.fillStreams()
	f.fillSinceVersion2()
}

func (f fixture) send(queue, body string, m amqp.Publishing) {
	m.Body, m.DeliveryMode = []byte(body), amqp.Persistent
	if !f.Publish("", f.prefix+queue, m) {
		f.t.Fatalf("%q was nacked", body)
	}
}

// hold gets a message on a channel that stays open.
func (f fixture) hold(queue string) (amqp.Delivery, *amqp.Channel) {
	ch := f.Channel()
	d, found, err := ch.Get(f.prefix+queue, false)
	if bt.Must(f.t, err); !found {
		f.t.Fatalf("%s%s is empty", f.prefix, queue)
	}
	return d, ch
}

func (f fixture) reject(queue string, requeue bool) {
	d, ch := f.hold(queue)
	bt.Must(f.t, d.Reject(requeue))
	bt.Must(f.t, ch.Close())
}

func (f fixture) fillQueues(kind bt.Arg, classic bool) {
	declare := func(queue string, args ...bt.Arg) { f.Declare(f.prefix+queue, append(args, kind)...) }

	declare("states")
	f.PublishConfirmed(f.prefix+"states", "acked", "unacked", "requeued")
	f.send("states", "ready", fullProperties())
	f.Get(f.prefix + "states")
	f.hold("states")
	f.reject("states", true)

	declare("dead")
	declare("mortal", bt.DeadLetterTo(f.prefix+"dead"), bt.TTL(2*time.Hour))
	f.PublishConfirmed(f.prefix+"mortal", "rejected", "queue's TTL")
	f.send("mortal", "own TTL", amqp.Publishing{Expiration: strconv.FormatInt(time.Hour.Milliseconds(), 10)})
	f.reject("mortal", false)
	f.WantDepth(f.prefix+"dead", 1)

	if classic {
		declare("priorities", bt.Argument("x-max-priority", 9))
	} else {
		declare("priorities")
	}
	f.send("priorities", "low", amqp.Publishing{Priority: 1})
	f.send("priorities", "high", amqp.Publishing{Priority: 9})

	declare("scheduled")
	f.send("scheduled", "scheduled", amqp.Publishing{Headers: amqp.Table{"x-deliver-at": f.Clock.Now().Add(time.Hour).UnixMilli()}})

	declare("deduplicated", bt.Argument("x-deduplication-window", time.Hour.Milliseconds()))
	f.send("deduplicated", "once", amqp.Publishing{MessageId: "key"})

	declare("groups", bt.Argument("x-message-groups", true))
	for _, body := range []string{"a1", "a2", "b1"} {
		f.send("groups", body, amqp.Publishing{Headers: amqp.Table{"x-group-id": body[:1]}})
	}
	f.hold("groups")
	f.hold("groups")

	declare("paused")
	f.PublishConfirmed(f.prefix+"paused", "paused")
	bt.Must(f.t, f.Admin().PauseQueue(f.t.Context(), admin.Actor{Local: true}, queueRef(f.prefix+"paused"), true))
}

func (f fixture) fillQuorumQueues() {
	f.Declare(f.prefix+"retrying", bt.Argument("x-delayed-retry-type", "all"), bt.Argument("x-delayed-retry-min", time.Hour.Milliseconds()))
	f.PublishConfirmed(f.prefix+"retrying", "retrying")
	f.reject("retrying", true)

	f.Declare(f.prefix+"undeliverable", bt.DeadLetterTo(f.prefix+"missing"),
		bt.Argument("x-dead-letter-strategy", "at-least-once"), bt.Argument("x-overflow", "reject-publish"))
	f.PublishConfirmed(f.prefix+"undeliverable", "undeliverable")
	f.reject("undeliverable", false)
}

func (f fixture) streamClient() *stream.Environment {
	var address string
	for _, l := range f.Admin().Health().Listeners {
		if l.Protocol == "stream" {
			address = net.JoinHostPort(l.Address, strconv.Itoa(l.Port))
		}
	}
	uri := fmt.Sprintf("rabbitmq-stream://guest:guest@%s/%%2f", address)
	env, err := stream.NewEnvironment(stream.NewEnvironmentOptions().SetUri(uri).SetRPCTimeout(bt.Patience))
	bt.Must(f.t, err)
	f.t.Cleanup(func() { _ = env.Close() })
	return env
}

func (f fixture) readStream(name string, arguments amqp.Table) (<-chan amqp.Delivery, *amqp.Channel) {
	ch := f.Channel()
	bt.Must(f.t, ch.Qos(1, 0, false))
	arguments["x-stream-offset"] = "first"
	deliveries, err := ch.Consume(f.prefix+name, "", false, false, false, false, arguments)
	bt.Must(f.t, err)
	return deliveries, ch
}

func (f fixture) fillStreams() {
	events := f.prefix + "events"
	f.Declare(events, bt.Stream(), bt.Argument("x-max-age", "7D"))
	f.PublishConfirmed(events, "e0", "e1")
	env := f.streamClient()
	producer, err := env.NewProducer(events, stream.NewProducerOptions().SetProducerName("shop"))
	bt.Must(f.t, err)
	confirms, native := producer.NotifyPublishConfirmation(), streamamqp.NewMessage([]byte("e2"))
	native.SetPublishingId(17)
	bt.Must(f.t, producer.BatchSend([]message.StreamMessage{native}))
	bt.Receive(f.t, confirms)
	bt.Must(f.t, env.StoreOffset("billing", events, 1))
	_, err = env.QueryOffset("billing", events)
	bt.Must(f.t, err)

	member, _ := f.readStream("events", amqp.Table{"x-stream-group": "audit"})
	bt.Must(f.t, bt.Receive(f.t, member).Ack(false))
	bt.Receive(f.t, member)

	f.Declare(f.prefix+"compacted", bt.Stream(), bt.Argument("x-stream-compaction-key", "account"))
	for _, body := range []string{"old", "new"} {
		f.send("compacted", body, amqp.Publishing{Headers: amqp.Table{"account": "17"}})
	}
}
