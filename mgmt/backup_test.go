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

	"github.com/warrenmq/warren/broker/admin"
	"github.com/warrenmq/warren/queue/message"
	"github.com/warrenmq/warren/queue/wire"
	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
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
	var chunk message.ChunkBuilder
	data := []byte("\x00\x53\x75\xa0\x06native")
	brokertest.Must(t, chunk.Add(0, nil, append(binary.BigEndian.AppendUint32(nil, uint32(len(data))), data...)))
	batch := wire.ExportBatch{Origin: "elsewhere", Step: &wire.Step{Through: 1<<33 + 1}}
	batch.AddAt(chunk.Message(), 1<<33, 1, 0)
	a.want(200, "POST queues/%2F/s/import", string(batch.Bytes())).has("next_offset", fmt.Sprint(1<<33+1))
	a.want(400, "POST queues/%2F/s/import", string(batch.Bytes())).says("another run")
	a.want(400, "POST queues/%2F/s/import", "\x01\x00\x00").says("older release")
	a.Declare("q")
	a.want(400, "POST queues/%2F/q/import", string(batch.Bytes())).says("another type")
	a.want(400, "POST queues/%2F/s/import", "{}").says("not an export batch")

	b := a.restoredCopy(t)
	b.want(200, "POST queues/%2F/s/import", string((&wire.ExportBatch{Origin: "elsewhere"}).Bytes())).has("next_offset", fmt.Sprint(1<<33+1))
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
	for _, request := range []string{"GET backup", "POST restore", "POST migration", "POST queues/%2F/q/import"} {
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
	bubble.Run(t, func(t *testing.T) {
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
	})
}

func TestARestoreRemovesTheDefaultUserIfTheBackupHasNone(t *testing.T) {
	a, b := start(t), start(t)
	owner := a.addUser("admin", "administrator", "/")
	owner.want(204, "DELETE users/guest")
	b.want(200, "POST restore", owner.get("backup").body).says("default user 'guest' goes")
	b.want(401, "GET whoami")
	b.as("admin", "admin").get("users").has("*.name", `["admin"]`)
}

func TestARestoreIsRefusedIfAPolicyHereWouldRemoveItsMessages(t *testing.T) {
	a, b := start(t), start(t)
	a.Declare("q")
	a.PublishConfirmed("q", "one", "two")
	b.want(201, "PUT policies/%2F/short", `{"pattern":".*","definition":{"max-length":1}}`)
	b.want(400, "POST restore", a.get("backup").body).says("policy 'short' could remove messages")
	b.want(204, "PUT policies/%2F/short", `{"pattern":"^other$","definition":{"max-length":1}}`)
	b.want(200, "POST restore", a.get("backup").body)
	b.WantMessages("q", "one", "two")
}

func TestAMigrationsPoliciesRemoveNoMessageThatIsAlreadyHere(t *testing.T) {
	a := start(t)
	a.Declare("q")
	a.PublishConfirmed("q", "one", "two", "three")
	file := func(definition string) string {
		return `{"users":[{"name":"guest","password":"guest","tags":"administrator"}],
			"policies":[{"vhost":"/","name":"p","pattern":"^q$","definition":` + definition + `}]}`
	}
	for _, definition := range []string{`{"max-length":2}`, `{"max-length-bytes":5}`, `{"message-ttl":1}`, `{"expires":1}`} {
		a.want(400, "POST migration?dry_run", file(definition)).says("could remove some of the 3 messages")
		a.want(400, "POST migration", file(definition)).says("could remove some of the 3 messages")
	}
	a.want(200, "POST migration", file(`{"max-length":3}`)).has("notes", "[]")

	// The operator makes room for more, and the next run must not take it away again.
	a.want(204, "PUT policies/%2F/p", `{"pattern":"^q$","definition":{"max-length":10}}`)
	a.want(200, "POST migration", file(`{"max-length":3}`)).says("'p' stays as it is")
	a.PublishConfirmed("q", "four")
	a.WantMessages("q", "one", "two", "three", "four")
	a.await("queues/%2F/q", "messages", "0")
	a.want(200, "POST migration", file(`{"max-length":3}`))
	a.get("policies/%2F/p").has("definition.max-length", "3")
}

func TestAQueueWithAnExpiryLastsThroughALongRestore(t *testing.T) {
	a, b := start(t), start(t)
	a.Declare("large", brokertest.Classic())
	a.PublishConfirmed("large", brokertest.Numbered(strings.Repeat("x", 1<<20), 40)...)
	a.Declare("brief", brokertest.Classic(), brokertest.Argument("x-expires", (12*time.Minute).Milliseconds()))
	a.PublishConfirmed("brief", "m")
	var file bytes.Buffer
	brokertest.Must(t, must(a.Broker.Admin().Backup(t.Context()))(t)(&file))

	// A minute passes whenever more of the first queue has been restored.
	restored, seen := make(chan error, 1), int64(0)
	go func() {
		_, err := b.Admin().Restore(t.Context(), &file)
		restored <- err
	}()
	for len(restored) == 0 {
		if q, _ := b.Admin().Queue(t.Context(), admin.Ref{VHost: "/", Name: "large"}, admin.History{}); q.QueueStats != nil && q.Messages > seen {
			seen = q.Messages
			b.Clock.Advance(time.Minute)
		}
	}
	brokertest.Must(t, <-restored)
	b.WantMessages("brief", "m")
}

func TestARestoreParksWhatAFullQueueWouldEvict(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("q", kind, brokertest.MaxLength(2))
		a.PublishConfirmed("q", "held")
		hold(t, a.Channel(), "q")
		a.PublishConfirmed("q", "one", "two")

		b := start(t)
		b.want(200, "POST restore", a.get("backup").body).says("1 messages are parked")
		b = b.restarted(t)
		b.get("queues/%2F/q/messages?state=parked").has("items.*.payload", `["two"]`).says("maxlen")
		b.WantMessages("q", "held", "one")
	})
}

func TestAMigrationTurnsOnTheOlderNackRuleAndDisplacesNoPolicy(t *testing.T) {
	a := start(t)
	a.want(201, "PUT operator-policies/%2F/ours", `{"pattern":"^exempt$","definition":{"nack-counts-as-failure":false}}`)
	file := `{"users":[{"name":"guest","password":"guest","tags":"administrator"}],"vhosts":[{"name":"/"}],
		"policies":[{"vhost":"/","name":"all","pattern":".*","definition":{"max-length":5}}],
		"parameters":[{"vhost":"/","component":"operator_policy","name":"cap","value":{"pattern":"^capped$","priority":-5,"definition":{"max-length":3}}}]}`
	a.want(200, "POST migration?older_nack_rule=true&dry_run", file).says("older-nack-rule")
	a.get("operator-policies").has("*.name", `["ours"]`)
	for range 2 {
		a.want(200, "POST migration?older_nack_rule=true", file)
	}
	for name, want := range map[string]string{
		"plain":  `{"max-length":5,"nack-counts-as-failure":true}`,
		"capped": `{"max-length":3,"nack-counts-as-failure":true}`,
		"exempt": `{"max-length":5,"nack-counts-as-failure":false}`,
	} {
		a.Declare(name)
		a.get("queues/%2F/"+name).has("effective_policy_definition", want)
	}
}
