package mgmt_test

import (
	"encoding/json"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

// onBothTypes runs a test with a node, and the argument for a classic and then a quorum queue.
func onBothTypes(t *testing.T, test func(t *testing.T, a *api, kind brokertest.Arg)) {
	for _, name := range []string{"classic", "quorum"} {
		t.Run(name, func(t *testing.T) { test(t, start(t), brokertest.Argument("x-queue-type", name)) })
	}
}

func (a *api) restarted(t *testing.T) *api {
	a.LosePower()
	a.Restart()
	return serve(t, a.Node)
}

// idOf returns the id of the message with a body.
func (a *api) idOf(queue, body string) string {
	a.t.Helper()
	return strings.Trim(a.get("queues/%2F/"+queue+"/messages?contains="+body).at("items.0.id"), `"`)
}

// browseAll follows the cursor, and returns each body and how many pages there were.
func (a *api) browseAll(queue, query string) (bodies []string, pages int) {
	a.t.Helper()
	for cursor := new(""); cursor != nil; pages++ {
		var page struct {
			Items []struct{ Payload string }
			Next  *string `json:"next_cursor"`
		}
		brokertest.Must(a.t, json.Unmarshal([]byte(a.get("queues/%2F/"+queue+"/messages?cursor="+*cursor+"&"+query).body), &page))
		for _, item := range page.Items {
			bodies = append(bodies, item.Payload)
		}
		cursor = page.Next
	}
	return bodies, pages
}

func (a *api) wantBodies(queue string, want ...string) {
	a.t.Helper()
	if got, _ := a.browseAll(queue, "limit=1000"); !slices.Equal(got, want) {
		a.t.Fatalf("%s holds %d messages %.200q, want %d %.200q", queue, len(got), strings.Join(got, " "), len(want), strings.Join(want, " "))
	}
}

func (a *api) schedule(queue, body string, after time.Duration) {
	a.Publish("", queue, amqp.Publishing{Body: []byte(body), DeliveryMode: 2, Headers: amqp.Table{"x-deliver-at": a.Clock.Now().Add(after).UnixMilli()}})
}

func hold(t *testing.T, ch *amqp.Channel, queue string) amqp.Delivery {
	t.Helper()
	d, got, err := ch.Get(queue, false)
	if err != nil || !got {
		t.Fatalf("nothing to get from %s: %v", queue, err)
	}
	return d
}

func TestBrowsingShowsEveryStateAndChangesNothing(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("q", kind)
		a.get("queues/%2F/q/messages").has("items", "[]", "next_cursor", "null")
		a.PublishConfirmed("q", "held", "b", "c")
		a.schedule("q", "later", time.Hour)
		held := hold(t, a.Channel(), "q")

		a.get("queues/%2F/q/messages").has("items.*.payload", `["held","b","c","later"]`, "items.*.state", `["unacked","ready","ready","delayed"]`,
			"items.3.due_at", fmt.Sprint(a.Clock.Now().Add(time.Hour).UnixMilli()), "items.1.routing_key", `"q"`, "items.1.message_count", "2")
		a.get("queues/%2F/q/messages?state=delayed,unacked").has("items.*.payload", `["held","later"]`)
		if bodies, pages := a.browseAll("q", "limit=1"); len(bodies) != 4 || pages != 4 {
			t.Fatalf("%d pages gave %q", pages, bodies)
		}
		brokertest.Must(t, held.Ack(false))
		for _, d := range a.WantMessages("q", "b", "c") {
			if d.Redelivered {
				t.Fatalf("browsing flagged %s", d.Body)
			}
		}
	})
}

func TestBrowsingCutsBodiesAndRefusesBadParameters(t *testing.T) {
	a := start(t)
	a.Declare("q")
	a.PublishConfirmed("q", "aé", "\xff\xfe")
	a.get("queues/%2F/q/messages?truncate=2").has("items.*.payload", `["a","//4="]`, "items.*.payload_bytes", "[3,2]", "items.*.payload_encoding", `["string","base64"]`)
	for _, bad := range []string{"state=gone", "limit=0", "limit=1001", "cursor=x", "cursor=-1", "truncate=-1", "encoding=hex", "offset=x", "timestamp=noon"} {
		name, _, _ := strings.Cut(bad, "=")
		a.want(400, "GET queues/%2F/q/messages?"+bad).says(name)
	}
	a.want(400, "GET queues/%2F/q/messages?offset=1").says("not a stream")
	a.want(404, "GET queues/%2F/none/messages")
}

func TestASearchIsBoundedAndGoesOnByItsCursor(t *testing.T) {
	a := start(t)
	a.Declare("q", brokertest.Classic())
	ch := a.Channel()
	for range 100_500 {
		brokertest.Must(t, ch.Publish("", "q", false, false, amqp.Publishing{Body: []byte("hay")}))
	}
	a.WantDepth("q", 100_500)
	a.PublishConfirmed("q", "needle")
	a.get("queues/%2F/q/messages?contains=needle").has("items", "[]", "scanned", "100000")
	if bodies, pages := a.browseAll("q", "contains=needle"); pages != 2 || !slices.Equal(bodies, []string{"needle"}) {
		t.Fatalf("%d pages gave %q", pages, bodies)
	}
}

func TestAStreamIsBrowsedFromAnOffsetOrATime(t *testing.T) {
	a := start(t)
	a.Declare("s", brokertest.Stream())
	a.PublishConfirmed("s", "a", "b")
	a.Clock.Advance(time.Minute)
	since := a.Clock.Now()
	a.PublishConfirmed("s", "c", "d")
	a.wantBodies("s", "a", "b", "c", "d")
	a.get("queues/%2F/s/messages?offset=1&limit=2").has("items.*.offset", "[1,2]", "next_cursor", `"3"`, "items.0.properties.headers.x-stream-offset", "1")
	a.get("queues/%2F/s/messages?offset=last").has("items.*.payload", `["d"]`)
	a.get(fmt.Sprint("queues/%2F/s/messages?timestamp=", since.UnixMilli())).has("items.*.payload", `["c","d"]`)
	a.get("queues/%2F/s/messages?timestamp="+url.QueryEscape(since.Add(-time.Second).Format(time.RFC3339))).has("items.*.payload", `["c","d"]`)
	a.want(400, "DELETE queues/%2F/s/messages/1").says("stream")
	a.want(400, "POST queues/%2F/s/redrive").says("stream")
}

func TestADeletedMessageStaysDeleted(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("q", kind)
		a.PublishConfirmed("q", "held", "poison", "good")
		a.schedule("q", "later", time.Hour)
		hold(t, a.Channel(), "q")
		poison := "DELETE queues/%2F/q/messages/" + a.idOf("q", "poison")
		a.want(204, poison)
		a.want(404, poison)
		a.want(204, "DELETE queues/%2F/q/messages/"+a.idOf("q", "later"))
		a.want(409, "DELETE queues/%2F/q/messages/"+a.idOf("q", "held"))
		a.want(400, "DELETE queues/%2F/q/messages/first")
		a.restarted(t).wantBodies("q", "held", "good")
	})
}

func TestAPausedQueueTakesMessagesAndDeliversNoneAcrossARestart(t *testing.T) {
	onBothTypes(t, func(t *testing.T, a *api, kind brokertest.Arg) {
		a.Declare("q", kind)
		a.want(204, "PUT queues/%2F/q/pause")
		a = a.restarted(t)
		deliveries := must(a.Channel().Consume("q", "", true, false, false, false, nil))(t)
		a.PublishConfirmed("q", "waits")
		a.Clock.Advance(time.Minute)
		a.get("queues/%2F/q").has("paused", "true", "messages_ready", "1", "consumers", "1", "oldest_message_age_ms", "60000", "drain_time_ms", "null")
		a.fetch("GET", a.metrics+"/metrics/per-object", "").
			says(`warren_queue_oldest_message_age_seconds{queue="q",vhost="/"} 60`).says(`warren_queue_drain_time_seconds{queue="q",vhost="/"} +Inf`)
		a.want(204, "PUT queues/%2F/q/resume")
		if d := brokertest.Receive(t, deliveries); string(d.Body) != "waits" {
			t.Fatalf("got %q", d.Body)
		}
		a.get("queues").has("0.paused", "false")
		a.want(404, "PUT queues/%2F/none/pause")
	})
}

func TestARouteTestNamesQueuesAndBindingsAndPublishesNothing(t *testing.T) {
	a := start(t)
	for _, name := range []string{"paid", "big", "rest"} {
		a.Declare(name)
	}
	a.want(201, "PUT exchanges/%2F/orders", `{"type":"topic","arguments":{"alternate-exchange":"amq.fanout"}}`)
	a.want(201, "POST bindings/%2F/e/orders/q/paid", `{"routing_key":"*.paid"}`)
	a.want(201, "POST bindings/%2F/e/orders/e/amq.headers", `{"routing_key":"order.#"}`)
	a.want(201, "POST bindings/%2F/e/amq.headers/q/big", `{"arguments":{"size":9}}`)
	a.want(201, "POST bindings/%2F/e/amq.fanout/q/rest")

	a.want(200, "POST exchanges/%2F/orders/route", `{"routing_key":"order.paid","headers":{"size":9}}`).
		has("routed", "true", "queues", `["big","paid"]`, "bindings.*.destination", `["amq.headers","paid","big"]`, "bindings.1.routing_key", `"*.paid"`)
	a.want(200, "POST exchanges/%2F/orders/route").has("queues", `["rest"]`, "steps.*.action", `["alternate","binding"]`)
	a.want(200, "POST exchanges/%2F/amq.default/route", `{"routing_key":"paid"}`).has("queues", `["paid"]`)
	a.want(200, "POST exchanges/%2F/amq.direct/route").has("routed", "false", "queues", "[]", "bindings", "[]")
	a.want(404, "POST exchanges/%2F/none/route")
	a.want(400, "POST exchanges/%2F/orders/route", `{"headers":3}`).says("headers")
	a.WantEmpty("paid")
}

func TestOperationsNeedThePermissionsThatAClientWould(t *testing.T) {
	a := start(t)
	a.Declare("q")
	a.Declare("other")
	a.PublishConfirmed("q", "a")
	user, id := a.addUser("op", "management", "/"), a.idOf("q", "a")
	for _, c := range []struct {
		request, body string
		needs         []string
	}{
		{"GET queues/%2F/q/messages", "", []string{"read"}},
		{"GET queues/%2F/q/transfers", "", []string{"read"}},
		{"DELETE queues/%2F/q/messages/" + id, "", []string{"read"}},
		{"PUT queues/%2F/q/pause", "", []string{"configure"}},
		{"PUT queues/%2F/q/resume", "", []string{"configure"}},
		{"POST queues/%2F/q/redrive", "", []string{"read", "write"}},
		{"POST queues/%2F/q/move", `{"destination":"other"}`, []string{"read", "write"}},
		{"POST exchanges/%2F/amq.topic/route", "", []string{"write"}},
	} {
		grant := func(kinds ...string) {
			patterns := map[string]string{"configure": "", "write": "", "read": ""}
			for _, kind := range kinds {
				patterns[kind] = ".*"
			}
			a.want(204, "PUT permissions/%2F/op", string(must(json.Marshal(patterns))(t)))
		}
		for i := range c.needs {
			grant(slices.Delete(slices.Clone(c.needs), i, i+1)...)
			user.want(401, c.request, c.body)
		}
		if grant(c.needs...); user.do(c.request, c.body).status >= 300 {
			t.Errorf("%s is refused with %s", c.request, c.needs)
		}
	}
}
