package mgmt_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
	"github.com/warrenmq/warren/test/bubble"
)

// kill has a consumer reject a new message, and waits until it is in the queue "dead".
func (a *api) kill(t *testing.T, queue, body string) {
	t.Helper()
	before := a.Depth("dead")
	a.Publish("amq.direct", "to-"+queue, amqp.Publishing{Body: []byte(body), MessageId: body, DeliveryMode: 2})
	brokertest.Must(t, hold(t, a.Channel(), queue).Reject(false))
	a.WantDepth("dead", before+1)
}

func TestARedriveReturnsEachDeadLetterToItsOwnQueueAndNoOther(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("dead", kind)
		for _, name := range []string{"one", "two", "gone"} {
			a.Declare(name, kind, brokertest.DeadLetterTo("dead"), brokertest.Argument("x-deduplication-window", 3_600_000))
			a.want(201, "POST bindings/%2F/e/amq.direct/q/"+name, `{"routing_key":"to-`+name+`"}`)
		}
		a.kill(t, "gone", "orphan")
		a.kill(t, "one", "first")
		a.kill(t, "two", "second")
		a.PublishConfirmed("dead", "alive")
		a.want(204, "DELETE queues/%2F/gone")
		a.want(201, "POST bindings/%2F/e/amq.direct/q/two", `{"routing_key":"to-one"}`)
		a.get("queues/%2F/dead/messages").has("items.1.properties.headers.x-death.0.queue", `"one"`, "items.1.properties.headers.x-death.0.reason", `"rejected"`)

		a.want(200, "POST queues/%2F/dead/redrive").has("state", `"done"`, "total", "4", "moved", "2", "skipped", "2", "problems.*.count", "[1,1]").
			says("queue 'gone' does not exist").says("not a dead letter")
		a = a.restarted(t)
		a.wantBodies("dead", "orphan", "alive")
		a.wantBodies("two", "second")
		d := hold(t, a.Channel(), "one")
		if string(d.Body) != "first" || d.Exchange != "amq.direct" || d.RoutingKey != "to-one" {
			t.Fatalf("got %+v", d)
		}
		brokertest.Must(t, d.Reject(false))
		a.await("queues/%2F/dead/messages", "items.2.properties.headers.x-death.0.count", "2")
	})
}

func TestARedriveOfMessagesThatDieAgainAtOnceEnds(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("dead", kind)
		a.Declare("work", kind, brokertest.DeadLetterTo("dead"), brokertest.TTL(0))
		a.PublishConfirmed("work", brokertest.Numbered("m", 2500)...)
		a.WantDepth("dead", 2500)
		a.want(200, "POST queues/%2F/dead/redrive?wait=25").has("total", "2500", "moved", "2500")
		a.WantDepth("dead", 2500)
	})
}

func TestAMoveTakesIDsOrACountAndLeavesWhatItsTargetRefuses(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("from", kind)
		a.Declare("to", kind, brokertest.MaxLength(4), brokertest.Argument("x-overflow", "reject-publish"))
		a.PublishConfirmed("from", "held", "m1", "m2", "m3", "m4", "m5", "m6")
		held := hold(t, a.Channel(), "from")
		a.want(204, "PUT queues/%2F/from/pause")
		const move = "POST queues/%2F/from/move"

		a.want(200, move, fmt.Sprintf(`{"destination":"to","ids":[%q,%s,%q,"7"]}`, a.idOf("from", "m3"), a.idOf("from", "m3"), a.idOf("from", "held"))).
			has("total", "3", "moved", "1", "skipped", "2").says("not ready")
		a.want(200, move, `{"destination":"to","count":2}`).has("total", "2", "moved", "2", "problems", "[]")
		last := a.want(200, move, `{"destination":"to"}`).has("moved", "1", "skipped", "2").says("queue 'to' is full")
		a.want(404, move, `{"destination":"none"}`).says("'none' does not exist")
		for _, bad := range []string{`{}`, `{"destination":"from"}`, `{"destination":"to","id":["1"]}`, `{"destination":"to","ids":[]}`,
			`{"destination":"to","ids":["x"]}`, `{"destination":"to","count":0}`, `{"destination":"to","count":1,"ids":["1"]}`} {
			a.want(400, move, bad)
		}
		a.get("queues/%2F/from/transfers").has("*.moved", "[1,2,1]", "0.id", last.at("id"), "0.user", `"guest"`)
		a.want(404, "DELETE queues/%2F/from/transfers/none")

		a.wantBodies("to", "m3", "m1", "m2", "m4")
		brokertest.Must(t, held.Ack(false))
		a.want(204, "PUT queues/%2F/from/resume")
		if left := a.WantMessages("from", "m5", "m6"); left[0].Redelivered {
			t.Fatal("a message that stayed in place was flagged")
		}
	})
}

func TestAMoveThatIsCancelledOrLosesPowerLosesNothing(t *testing.T) {
	const count = 20_000
	bodies := brokertest.Numbered("m", count)
	a := start(t)
	a.Declare("from")
	a.Declare("to", brokertest.Classic())
	a.PublishConfirmed("from", bodies...)

	id := strings.Trim(a.do("POST queues/%2F/from/move?wait=0", `{"destination":"to"}`).at("id"), `"`)
	a.want(204, "DELETE queues/%2F/from/transfers/"+id)
	a.get("queues/%2F/from/transfers/"+id).has("moved", fmt.Sprint(a.Depth("to")), "total", fmt.Sprint(count))
	if sum := a.Depth("from") + a.Depth("to"); sum != count {
		t.Fatalf("a cancelled move left %d messages", sum)
	}

	a.do("POST queues/%2F/from/move?wait=0", `{"destination":"to"}`)
	a = a.restarted(t)
	a.want(200, "POST queues/%2F/from/move?wait=25", `{"destination":"to"}`)
	arrived, _ := a.browseAll("to", "limit=1000")
	if slices.Sort(arrived); len(slices.Compact(arrived)) != count {
		t.Fatal("messages were lost with the power")
	}
}

func TestAnyNodeBrowsesMovesAndPausesThroughAFailover(t *testing.T) {
	bubble.Run(t, func(t *testing.T) {
		c := brokertest.StartCluster(t, 3)
		c.Nodes[0].Declare("from")
		leader := c.Leader("from")
		others := c.Others(leader)
		a, b := serve(t, others[0]), serve(t, others[1])
		b.Declare("to", brokertest.Classic())
		bodies := brokertest.Numbered("m", 10_000)
		a.PublishConfirmed("from", bodies...)
		a.want(204, "PUT queues/%2F/from/pause")
		a.get("queues/%2F/from/messages?limit=1").has("items.0.payload", `"m-0"`)

		id := strings.Trim(a.do("POST queues/%2F/from/move?wait=0", `{"destination":"to","count":9999}`).at("id"), `"`)
		leader.Kill()
		b.await("queues/%2F/from/transfers/"+id, "state", `"done"`)
		a.wantBodies("to", bodies[:9999]...)
		b.wantBodies("from", "m-9999")
		if _, got, err := b.Channel().Get("from", false); got || err != nil {
			t.Fatalf("the new leader forgot the pause: %v, %v", got, err)
		}
	})
}

func TestAMoveOrARedriveEvictsNothing(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("dead", kind)
		a.Declare("work", kind, brokertest.DeadLetterTo("dead"), brokertest.MaxLength(2))
		bodies := brokertest.Numbered("m", 12)
		a.PublishConfirmed("work", bodies...)
		a.WantDepth("dead", 10)
		equal(t, string(a.Get("work").Body), "m-10")

		a.want(200, "POST queues/%2F/dead/redrive").has("moved", "1", "skipped", "9").says("queue 'work' is full")
		a.want(200, "POST queues/%2F/dead/move", `{"destination":"work"}`).has("moved", "0", "skipped", "9")
		a.wantBodies("work", "m-11", "m-0")
		a.wantBodies("dead", bodies[1:10]...)

		ch := a.Channel()
		hold(t, ch, "work")
		a.want(200, "POST queues/%2F/dead/redrive").has("moved", "0")
		brokertest.Must(t, ch.Close())
		a.wantBodies("work", "m-11", "m-0")

		a.Declare("bytes", kind, brokertest.Argument("x-max-length-bytes", 10))
		a.Declare("mixed", kind)
		a.PublishConfirmed("mixed", "far-too-large", "seven..", "eight...", "1")
		a.want(200, "POST queues/%2F/mixed/move", `{"destination":"bytes"}`).has("moved", "1", "skipped", "3")
		a.wantBodies("bytes", "seven..")
		a.wantBodies("mixed", "far-too-large", "eight...", "1")

		a.Declare("log", brokertest.Stream(), brokertest.Argument("x-max-length-bytes", 600), brokertest.Argument("x-stream-max-segment-size-bytes", 1))
		a.PublishConfirmed("log", "own")
		moved := a.want(200, "POST queues/%2F/dead/move", `{"destination":"log"}`).says("queue 'log' is full").at("moved")
		a.get("queues/%2F/log/messages").has("items.0.payload", `"own"`, "items."+moved+".offset", moved)
	})
}

func TestARefusedMoveLeavesAnOrderedQueueInOrder(t *testing.T) {
	for _, ordering := range []string{"x-message-groups", "x-single-active-consumer"} {
		a := start(t)
		a.Declare("from", brokertest.Argument(ordering, true))
		a.Declare("full", brokertest.Classic(), brokertest.MaxLength(0))
		bodies := brokertest.Numbered("m", 1500)
		ch := a.Channel()
		for _, body := range bodies {
			brokertest.Must(t, ch.Publish("", "from", false, false, amqp.Publishing{Body: []byte(body), Headers: amqp.Table{"x-group-id": "g"}}))
		}
		a.WantDepth("from", len(bodies))
		brokertest.Must(t, ch.Qos(1, 0, false))
		deliveries := must(ch.Consume("from", "", false, false, false, false, nil))(t)

		for i, want := range bodies {
			if i%100 == 1 {
				a.do("POST queues/%2F/from/move?wait=0", `{"destination":"full"}`)
			}
			d := brokertest.Receive(t, deliveries)
			if string(d.Body) != want || d.Redelivered {
				t.Fatalf("with %s: got %s (redelivered=%v), want %s", ordering, d.Body, d.Redelivered, want)
			}
			brokertest.Must(t, d.Ack(false))
		}
	}
}
