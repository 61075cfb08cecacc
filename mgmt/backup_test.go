package mgmt_test

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/brokertest"
	"github.com/warrenmq/warren/queue"
)

// restoredCopy returns a new node with a backup of a, after a loss of power.
func (a *api) restoredCopy(t *testing.T) *api {
	b := start(t)
	b.Clock.Advance(a.Clock.Now().Sub(b.Clock.Now()))
	b.want(200, "POST restore", a.get("backup").body).has("warnings", "[]")
	return b.restarted(t)
}

func TestARestoredQueueHasEveryMessageWithItsTimesAndCounts(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.addUser("app", "management", "/")
		a.want(201, "PUT policies/%2F/retry", `{"pattern":"^q$","definition":{"delayed-retry-type":"failed","delayed-retry-min":120000,"message-groups":true}}`)
		a.Declare("q", kind)
		for _, body := range []string{"retried", "behind"} {
			a.Publish("", "q", amqp.Publishing{Body: []byte(body), DeliveryMode: 2, Headers: amqp.Table{"x-group-id": "g"}})
		}
		a.PublishConfirmed("q", "held", "ready")
		a.Publish("", "q", amqp.Publishing{Body: []byte("brief"), DeliveryMode: 2, Expiration: "90000"})
		a.schedule("q", "scheduled", time.Hour)
		ch := a.Channel()
		brokertest.Must(t, hold(t, ch, "q").Reject(true))
		hold(t, ch, "q")
		a.Clock.Advance(time.Minute)
		a.want(204, "PUT queues/%2F/q/pause")

		b := a.restoredCopy(t)
		if got, want := b.get("definitions").body, a.get("definitions").body; got != want {
			t.Fatalf("the definitions are\n%s\nwant\n%s", got, want)
		}
		b.await("queues/%2F/q", "messages", "6")
		b.as("app", "app").get("queues/%2F/q").has("paused", "true", "oldest_message_age_ms", "60000", "messages_delayed", "2")
		b.Clock.Advance(31 * time.Second)
		b.want(204, "PUT queues/%2F/q/resume")
		if held, ready := b.Get("q"), b.Get("q"); string(held.Body) != "held" || !held.Redelivered || string(ready.Body) != "ready" || ready.Redelivered {
			t.Fatalf("got %+v and %+v", held, ready)
		}
		b.Clock.Advance(time.Minute)
		b.WantMessages("q", "retried", "behind")
		b.Clock.Advance(time.Hour)
		b.WantMessages("q", "scheduled")
	})
}

func TestABackupHoldsWhatWaitsInOutboxesDelayedExchangesAndServerNamedQueues(t *testing.T) {
	a := start(t)
	a.Declare("work", brokertest.DeadLetterTo("dead"), brokertest.TTL(0),
		brokertest.Argument("x-dead-letter-strategy", "at-least-once"), brokertest.Argument("x-overflow", "reject-publish"))
	a.PublishConfirmed("work", "stuck")
	ch := a.Channel()
	named := must(ch.QueueDeclare("", true, false, false, false, nil))(t).Name
	must(ch.QueueDeclare("private", false, false, true, false, nil))(t)
	brokertest.Must(t, ch.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	brokertest.Must(t, ch.QueueBind(named, "", "later", false, nil))
	a.PublishConfirmed(named, "now")
	a.Publish("later", "", amqp.Publishing{Body: []byte("delayed"), DeliveryMode: 2, Headers: amqp.Table{"x-delay": 60_000}})
	a.Clock.Advance(59 * time.Second)

	b := a.restoredCopy(t)
	b.want(404, "GET queues/%2F/private")
	b.get("queues/%2F/work/messages").has("items.*.state", `["forwarding"]`)
	b.Declare("dead")
	b.WantMessages("dead", "stuck")
	b.WantMessages(named, "now")
	b.Clock.Advance(time.Second)
	b.WantMessages(named, "delayed")
}

func TestARestoredStreamKeepsItsOffsetsTimesAndGroups(t *testing.T) {
	a := start(t)
	a.Declare("s", brokertest.Stream(), brokertest.Argument("x-max-length-bytes", 20_000), brokertest.Argument("x-stream-max-segment-size-bytes", 5000))
	a.PublishConfirmed("s", brokertest.Numbered(strings.Repeat("x", 1000), 100)...)
	a.Clock.Advance(time.Minute)
	ch := a.Channel()
	brokertest.Must(t, ch.Qos(1, 0, false))
	brokertest.Receive(t, must(ch.Consume("s", "", false, false, false, false, amqp.Table{"x-stream-group": "g", "x-stream-offset": 95}))(t))
	const page = "queues/%2F/s/messages?limit=1000&truncate=5"
	if a.get(page).at("items.0.offset") == "0" {
		t.Fatal("retention has removed nothing")
	}

	b := a.restoredCopy(t)
	if got, want := b.get(page).body, a.get(page).body; got != want {
		t.Fatalf("the stream is\n%s\nwant\n%s", got, want)
	}
	b.get("queues/%2F/s/groups").has("0.name", `"g"`, "0.offset", "95", "0.lag", "5")
	b.PublishConfirmed("s", "new")
	b.get("queues/%2F/s/messages?contains=new").has("items.*.offset", "[100]")
}

func TestNativeChunksAreImportedBrowsedAndRestoredWhole(t *testing.T) {
	a := start(t)
	a.Declare("s", brokertest.Stream())
	var chunk queue.ChunkBuilder
	data := []byte("\x00\x53\x75\xa0\x06native")
	brokertest.Must(t, chunk.Add(0, nil, append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)))
	parcel := queue.NewParcel("elsewhere")
	parcel.Add(chunk.Message(), 1<<33, 0, 0)
	for range 2 {
		a.want(200, "POST queues/%2F/s/import", string(parcel.Bytes())).has("next_offset", fmt.Sprint(1<<33+1))
	}
	a.Declare("q")
	a.want(400, "POST queues/%2F/q/import", string(parcel.Bytes())).says("another type")
	a.want(400, "POST queues/%2F/s/import", "{}").says("not a parcel")

	b := a.restoredCopy(t)
	b.want(200, "POST queues/%2F/s/import", string(parcel.Bytes()))
	b.get("queues/%2F/s/messages").has("items.*.payload", `["native"]`, "items.0.offset", fmt.Sprint(1<<33))
}

func TestABadBackupOrABrokerInUseIsRefusedBeforeAnythingChanges(t *testing.T) {
	a, b := start(t), start(t)
	a.Declare("q")
	a.PublishConfirmed("q", "message")
	file, before := a.get("backup").body, b.get("definitions").body
	b.want(400, "POST restore", file[:len(file)-1]).says("truncated")
	b.want(400, "POST restore", strings.Replace(file, "message", "massage", 1)).says("checksum")
	b.want(400, "POST restore", before).says("not a file")
	b.want(204, "POST restore?dry_run", file)
	if b.get("definitions").body != before {
		t.Fatal("a refused restore changed the definitions")
	}
	a.want(400, "POST restore", file).says("empty broker")
	a.wantBodies("q", "message")
	watcher := a.addUser("watcher", "monitoring,policymaker", "/")
	for _, request := range []string{"GET backup", "POST restore", "POST queues/%2F/q/import"} {
		watcher.want(401, request)
	}
}

// interrupted runs something at the first write, when a backup has begun its first queue.
type interrupted struct {
	bytes.Buffer
	first func()
}

func (w *interrupted) Write(b []byte) (int, error) {
	if w.Len() == 0 {
		w.first()
	}
	return w.Buffer.Write(b)
}

func TestAMessageThatChangesQueuesDuringABackupIsInIt(t *testing.T) {
	a := start(t)
	a.Declare("early", brokertest.Classic())
	a.Declare("late", brokertest.Classic())
	a.PublishConfirmed("early", strings.Repeat("x", 1<<20))
	a.PublishConfirmed("late", "traveller")
	file := &interrupted{first: func() { a.want(200, "POST queues/%2F/late/move", `{"destination":"early"}`) }}
	brokertest.Must(t, must(a.Broker.Admin().Backup(t.Context()))(t)(file))

	b := start(t)
	b.want(200, "POST restore", file.String()).has("messages", "2")
	b.get("queues/%2F/early/messages?contains=traveller").has("items.*.payload", `["traveller"]`)
}

func TestAClusterIsBackedUpThroughAFailoverAndRestoredIntoAnother(t *testing.T) {
	c := brokertest.StartCluster(t, 3)
	c.Nodes[0].Declare("quorum")
	leader := c.Leader("quorum")
	others := c.Others(leader)
	others[1].Declare("classic", brokertest.Classic())
	bodies := brokertest.Numbered("m", 10_000)
	others[0].PublishConfirmed("quorum", bodies...)
	others[0].PublishConfirmed("classic", "far")
	file := &interrupted{first: leader.Kill}
	brokertest.Must(t, must(others[0].Admin().Backup(t.Context()))(t)(file))

	others[1].Kill()
	if _, err := others[0].Admin().Backup(t.Context()); err == nil {
		t.Fatal("a backup began although a queue cannot be read")
	}

	fresh := brokertest.StartCluster(t, 3)
	serve(t, fresh.Nodes[0]).want(200, "POST restore", file.String()).has("messages", "10001")
	fresh.Nodes[1].WantMessages("classic", "far")
	leader = fresh.Leader("quorum")
	leader.Kill()
	if got, _ := serve(t, fresh.Others(leader)[0]).browseAll("quorum", "limit=1000"); !slices.Equal(got, bodies) {
		t.Fatalf("the new leader has %d messages", len(got))
	}
}
