package mgmt_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"mime/multipart"
	"net/url"
	"strconv"
	"strings"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/internal/settings"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestANameMayHoldAnything(t *testing.T) {
	a := start(t)
	for _, name := range []string{"a/b", "..", "50%", "%2F", "a+b c", "what?#", "<b>ü</b>", "groups"} {
		path := "queues/%2F/" + strings.ReplaceAll(url.PathEscape(name), ".", "%2E")
		a.want(201, "PUT "+path)
		var got struct{ Name string }
		brokertest.Must(t, json.Unmarshal([]byte(a.get(path).body), &got))
		equal(t, got.Name, name)
		a.want(204, "DELETE "+path)
	}
	a.get("queues/%2F/").has("", "[]")
}

func TestRefusalsHaveRabbitMQsStatusAndWords(t *testing.T) {
	a := start(t)
	a.want(201, "PUT queues/%2F/q", `{"durable":"true","arguments":[],"type":"quorum"}`)
	a.get("queues/%2F/q").has("type", `"classic"`, "arguments", `{"x-queue-type":"classic"}`, "message_stats", "absent")
	a.PublishConfirmed("q", "m")
	a.want(201, "PUT vhosts/kept")
	a.want(204, "POST vhosts/kept/deletion/protection")
	a.want(201, "PUT queues/%2F/s", `{"durable":true,"arguments":{"x-queue-type":"stream"}}`)
	for _, c := range []struct {
		status              int
		request, body, says string
	}{
		{404, "GET nothing", "", "Object Not Found"},
		{404, "GET queues/nowhere", "", "Object Not Found"},
		{404, "DELETE queues/%2F/none", "", "Object Not Found"},
		{404, "PUT queues/nowhere/q", "", "vhost_not_found"},
		{404, "POST queues/%2F/none/get", peekAll, "queue_not_found"},
		{404, "POST exchanges/%2F/none/publish", publishing("k", "p"), "exchange_not_found"},
		{404, "POST bindings/%2F/e/amq.direct/q/none", "", "no queue 'none' in vhost '/'"},
		{404, "GET connections//channels", "", "Object Not Found"},
		{405, "POST queues/%2F/q", "", "GET, PUT, DELETE"},
		{400, "PUT queues/%2F/q", "{", "not_json"},
		{400, "PUT queues/%2F/q", "[1]", "must be a JSON object"},
		{400, "PUT queues/%2F/q", `{"durable":"yes"}`, "durable cannot be"},
		{400, "PUT queues/%2F/q", `{"arguments":[1]}`, "arguments cannot be"},
		{400, "PUT queues/%2F/q", `{}`, "inequivalent arg 'durable' for queue 'q'"},
		{400, "PUT queues/%2F/r", `{"arguments":{"x-max-length":"5"}}`, "x-max-length"},
		{400, "PUT queues/%2F/r", `{"arguments":` + strings.Repeat(`{"a":`, 200) + "1" + strings.Repeat("}", 201), "nested"},
		{400, "PUT queues/%2F/" + strings.Repeat("n", 256), "", "255 bytes"},
		{400, "DELETE queues/%2F/q?if-empty=true", "", "not empty"},
		{400, "PUT exchanges/%2F/x", `{"type":"nonsense"}`, "nonsense"},
		{401, "PUT queues/%2F/amq.mine", "", "Access refused."},
		{401, "DELETE exchanges/%2F/amq.direct", "", "Access refused."},
		{400, "POST queues/%2F/q/get", `{"count":1,"encoding":"auto"}`, "ackmode is missing"},
		{400, "POST queues/%2F/s/get", peekAll, "not supported by stream"},
		{400, "POST exchanges/%2F/amq.direct/publish", `{"routing_key":"k","payload":"","payload_encoding":"string"}`, "properties is missing"},
		{400, "POST exchanges/%2F/amq.direct/publish", `{"properties":{"priority":256},"routing_key":"k","payload":"","payload_encoding":"string"}`, "priority"},
		{400, "POST exchanges/%2F/amq.direct/publish", `{"properties":{"user_id":"other"},"routing_key":"k","payload":"","payload_encoding":"string"}`, "user_id"},
		{400, "PUT users/u", `{"password":"p"}`, "tags_not_present"},
		{400, "PUT users/u", `{"tags":"","password":"p","password_hash":""}`, "both_password"},
		{400, "PUT permissions/%2F/nobody", `{"configure":"","write":"","read":""}`, "vhost_or_user_not_found"},
		{400, "PUT permissions/%2F/guest", `{"configure":"","write":""}`, "read is missing"},
		{400, "PUT permissions/%2F/guest", `{"configure":"(","write":"","read":""}`, "("},
		{400, "PUT policies/%2F/p", `{"pattern":"","definition":{"ha-mode":"all"}}`, "ha-mode"},
		{400, "PUT vhost-limits/%2F/max-cats", `{"value":1}`, "max-cats"},
		{400, "GET overview?lengths_age=86400&lengths_incr=1", "", "samples"},
		{400, "POST definitions", `{"queues":[{"vhost":"nowhere","name":"q"}]}`, "nowhere"},
		{412, "DELETE vhosts/kept", "", "protected"},
		{413, "PUT queues/%2F/q", strings.Repeat(" ", 1<<20+1), "1048576 bytes"},
	} {
		a.want(c.status, c.request, c.body).says(c.says)
	}
	equal(t, a.do("POST queues/%2F/q").header.Get("Allow"), "GET, PUT, DELETE")
	a.WantMessages("q", "m")
}

func TestListsArePagedFilteredSortedAndCutToColumns(t *testing.T) {
	a := start(t)
	for i, name := range []string{"Beta", "alpha", "gamma", "delta"} {
		a.want(201, "PUT queues/%2F/"+name, quorum)
		a.want(201, "PUT users/"+name, `{"tags":""}`)
		a.PublishConfirmed(name, brokertest.Numbered("m", []int{2, 3, 0, 1}[i])...)
	}
	a.want(204, "DELETE queues/%2F/gamma")
	a.want(201, "PUT queues/%2F/guest")
	a.want(201, "PUT queues/%2F/gamma")
	for _, list := range []string{"queues", "users"} {
		a.get(list+"?name=zzz").has("*.name", `["Beta","alpha","delta","gamma","guest"]`)
		a.get(list+"?page=2&page_size=2&columns=name").has("",
			`{"filtered_count":5,"item_count":2,"items":[{"name":"delta"},{"name":"gamma"}],"page":2,"page_count":3,"page_size":2,"total_count":5}`)
		a.get(list+"?page=1&name=TA").has("items.*.name", `["Beta","delta"]`, "filtered_count", "2", "total_count", "5")
		a.get(list+"?page=1&use_regex=true&pagination=false&name="+url.QueryEscape("^(?!g).*a$")).has("items.*.name", `["Beta","alpha","delta"]`)
		a.get(list+"?page=1&use_regex=true&name=%5Eb").has("items.*.name", `["Beta"]`)
		a.get(list+"?page=1&page_size=2&sort=name&sort_reverse=true").has("items.*.name", `["guest","gamma"]`)
		a.get(list+"?sort=no.such.field").has("0.name", `"Beta"`)
		a.get(list+"?page=2&page_size=5").has("items", "[]")
		a.want(400, "GET "+list+"?page=3&page_size=5").says("page_out_of_range")
		a.want(400, "GET "+list+"?page=0").says("invalid_pagination_parameters")
		a.want(400, "GET "+list+"?page=1&page_size=501").says("invalid_pagination_parameters")
		a.want(400, "GET "+list+"?page=1&use_regex=true&name=(").says("not a regular expression")
	}
	for _, field := range []string{"messages", "message_bytes", "message_stats.publish"} {
		a.get("queues/%2F?page=1&page_size=3&sort_reverse=true&sort="+field).has("items.*.name", `["alpha","Beta","delta"]`)
	}
	a.get("queues?sort=type").has("*.name", `["gamma","guest","Beta","alpha","delta"]`)
	a.get("queues/%2F/alpha?columns=name,nonsense,message_stats.publish,arguments,arguments.x-queue-type").
		has("", `{"arguments":{"x-queue-type":"quorum"},"message_stats":{"publish":3},"name":"alpha"}`)
	a.get("queues?disable_stats=true").has("0.messages", "absent")
	a.get("queues?disable_stats=true&enable_queue_totals=true").has("0.messages", "2")
	a.get("bindings?page=1").has("0.properties_key", `"Beta"`)

	a.want(201, "PUT queues/%2F/"+strings.Repeat("a", 60)+"!")
	a.want(400, "GET queues?page=1&use_regex=true&name="+url.QueryEscape("^(?=a)(a+)+$")).says("too long")
}

// The wanted keys are those that RabbitMQ 4.2 gives the same bindings.
func TestBindingKeysAreRabbitMQs(t *testing.T) {
	a := start(t)
	a.want(201, "PUT queues/%2F/q")
	for body, key := range map[string]string{
		`{}`:                                "~",
		`{"routing_key":"order.created.*"}`: "order.created.%2A",
		`{"routing_key":"0","arguments":{"x-stream-partition-order":0}}`: "0~iKEaZQ",
		`{"routing_key":"1","arguments":{"x-stream-partition-order":1}}`: "1~1jlUUQ",
		`{"arguments":{"x-match":"all","format":"pdf"}}`:                 "~GdXQng",
	} {
		location := a.want(201, "POST bindings/%2F/e/amq.topic/q/q", body).header.Get("Location")
		equal(t, location, "q/"+url.QueryEscape(key))
		a.get("bindings/%2F/e/amq.topic/q/"+location).has("properties_key", fmt.Sprintf("%q", key))
		a.want(204, "DELETE bindings/%2F/e/amq.topic/q/"+location)
	}
	a.want(201, "POST bindings/%2F/e/amq.topic/e/amq.fanout", `{"routing_key":"#"}`)
	a.get("exchanges/%2F/amq.fanout/bindings/destination").has("*.source", `["amq.topic"]`)
	a.get("exchanges/%2F/amq.topic/bindings/source").has("*.destination_type", `["exchange"]`)
	a.get("exchanges/%2F/amq.default/bindings/source").has("*.destination", `["q"]`)
}

func TestMessagesKeepTheirPropertiesBetweenHTTPAndAMQP(t *testing.T) {
	a := start(t)
	a.Declare("q", brokertest.Classic())
	const properties = `{"content_type":"a/b","delivery_mode":2,"expiration":"60000","headers":{"big":9007199254740993,"tags":["a",true]},"timestamp":1700000000}`
	a.want(200, "POST exchanges/%2F/amq.default/publish", `{"properties":`+properties+`,"routing_key":"q","payload":"//4AAQ==","payload_encoding":"base64"}`).has("routed", "true")
	a.want(200, "POST exchanges/%2F/amq.default/publish", publishing("nowhere", "")).has("routed", "false")
	a.Publish("", "q", amqp.Publishing{Body: []byte("plain text")})

	a.want(200, "POST queues/%2F/q/get", `{"count":"5","ackmode":"ack_requeue_true","encoding":"auto","truncate":5}`).has(
		"0.properties", properties, "1.properties", "{}", "*.payload", `["//4AAQ==","plain"]`, "*.payload_encoding", `["base64","string"]`,
		"*.payload_bytes", "[4,10]", "*.message_count", "[1,0]", "*.redelivered", "[false,false]")
	first := a.Get("q")
	equal(t, []any{first.Redelivered, first.Headers["big"], first.ContentType, first.Body}, []any{true, int64(9007199254740993), "a/b", []byte{255, 254, 0, 1}})
}

func TestGetSettlesByItsAckMode(t *testing.T) {
	a := start(t)
	a.Declare("dead")
	a.Declare("q", brokertest.DeadLetterTo("dead"))
	a.PublishConfirmed("q", "acked", "rejected", "kept")
	get := func(mode string) reply {
		return a.want(200, "POST queues/%2F/q/get", `{"count":1,"encoding":"auto","ackmode":"`+mode+`"}`)
	}
	get("ack_requeue_false").has("0.payload", `"acked"`)
	get("reject_requeue_false").has("0.payload", `"rejected"`)
	// Looking, however often, never runs into the delivery limit.
	for range 25 {
		get("ack_requeue_true").has("0.payload", `"kept"`)
	}
	get("reject_requeue_true").has("0.properties.headers.x-delivery-count", "absent")
	equal(t, a.WantMessages("q", "kept")[0].Headers["x-delivery-count"], any(int64(1)))
	a.WantMessages("dead", "rejected")
}

func TestGetIsRefusedInTheWordsOfBasicGet(t *testing.T) {
	a := start(t)
	a.Declare("stream", brokertest.Stream())
	a.Declare("single", brokertest.Argument("x-single-active-consumer", true))
	owner := must(a.Dial().Channel())(t)
	must(owner.QueueDeclare("private", false, false, true, false, nil))(t)

	for queue, code := range map[string]int{"stream": 540, "single": 405, "private": 405} {
		_, _, err := must(a.Dial().Channel())(t).Get(queue, false)
		reason := fmt.Sprintf("%d %s", code, brokertest.WantCode(t, err, code).Reason)
		a.want(400, "POST queues/%2F/"+queue+"/get", peekAll).has("reason", strconv.Quote(reason))
	}
}

func TestPublishTakesTheLargestMessageAndNoMore(t *testing.T) {
	a := start(t, brokertest.With(func(s *settings.Settings) { s.Protocol.MaxMessageSize = 2 << 20 }))
	a.Declare("q")
	a.want(200, "POST exchanges/%2F/amq.default/publish", publishing("q", strings.Repeat("x", 2<<20)))
	a.want(400, "POST exchanges/%2F/amq.default/publish", publishing("q", strings.Repeat("x", 2<<20+1))).says("larger than configured max size")
	a.want(400, "POST exchanges/%2F/amq.default/publish",
		`{"properties":{"headers":{"h":"`+strings.Repeat("x", 200_000)+`"}},"routing_key":"q","payload":"","payload_encoding":"string"}`).says("one frame")
	a.want(200, "POST queues/%2F/q/get", peekAll).has("*.payload_bytes", "[2097152]")
}

func TestDefinitionsMoveBetweenBrokers(t *testing.T) {
	from, to := start(t), start(t)
	from.want(201, "PUT vhosts/shop")
	from.want(201, "PUT queues/shop/orders", quorum)
	from.addUser("ann", "management", "shop")
	file := from.get("definitions").body

	to.want(200, "POST definitions?dry_run", file).has("counts.queues", "1")
	to.want(404, "GET vhosts/shop")
	var form bytes.Buffer
	writer := multipart.NewWriter(&form)
	must(must(writer.CreateFormFile("file", "definitions.json"))(t).Write([]byte(file)))(t)
	brokertest.Must(t, writer.Close())
	to.with("Content-Type", writer.FormDataContentType()).want(204, "POST definitions", form.String())
	to.as("ann", "ann").get("queues").has("*.name", `["orders"]`)

	to.want(204, "POST definitions/%2F", from.get("definitions/shop").body)
	to.get("queues/%2F/orders").has("type", `"quorum"`)
	to.want(200, "POST definitions/%2F?report=true", `{"policies":[{"name":"ha","pattern":"","definition":{"ha-mode":"all"}}]}`).says("ha-mode")
}

func TestStreamGroupsAreListedResetAndDeleted(t *testing.T) {
	a := start(t)
	a.Declare("log", brokertest.Stream())
	a.PublishConfirmed("log", "a", "b", "c")
	ch := a.Channel()
	brokertest.Must(t, ch.Qos(1, 0, false))
	deliveries := must(ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-group": "billing", "x-stream-offset": "first"}))(t)
	brokertest.Must(t, brokertest.Receive(t, deliveries).Ack(false))
	brokertest.Receive(t, deliveries)
	a.tick()
	const groups = "queues/%2F/log/groups"
	a.get(groups).has("", `[{"consumers":1,"lag":2,"lag_seconds":5,"messages_parked":0,"messages_unacknowledged":1,"name":"billing","offset":1}]`)
	a.scrape("/metrics").says(`warren_stream_group_lag_messages{group="billing",queue="log",vhost="/"} 2`)
	a.want(400, "DELETE "+groups+"/billing").says("consumers")
	brokertest.Must(t, ch.Close())

	for body, offset := range map[string]string{`{"offset":"next"}`: "3", `{"offset":2}`: "2", `{"timestamp":"2020-01-01T00:00:00Z"}`: "0"} {
		a.want(204, "PUT "+groups+"/billing", body)
		a.get(groups).has("0.offset", offset)
	}
	a.want(400, "PUT "+groups+"/billing", `{"offset":-1}`)
	a.want(400, "PUT "+groups+"/billing", `{}`)
	a.want(204, "PUT "+groups+"/billing", `{"offset":3}`)
	a.want(400, "PUT "+groups+"/billing", `{"offset":4}`).says("past the end").says("next is 3")
	a.get(groups).has("0.offset", "3")
	ch = a.Channel()
	brokertest.Must(t, ch.Qos(1, 0, false))
	_, err := ch.Consume("log", "", false, false, false, false, amqp.Table{"x-stream-group": "early", "x-stream-offset": 4})
	if reason := brokertest.WantCode(t, err, 406).Reason; !strings.Contains(reason, "past the end") {
		t.Fatal(reason)
	}
	a.want(404, "PUT "+groups+"/other", `{"offset":0}`)
	a.want(204, "DELETE "+groups+"/billing")
	a.get(groups).has("", "[]")
}

func TestEverythingMovesBelowAPathPrefix(t *testing.T) {
	a := start(t, brokertest.With(func(s *settings.Settings) { s.HTTPPathPrefix = "/mq" }))
	a.get("openapi.json").has("servers.0.url", `"/mq/api"`)
	page := a.fetch("GET", a.base, "").says("<title>")
	if policy := page.header.Get("Content-Security-Policy"); !strings.Contains(policy, "default-src 'none'") || strings.Contains(policy, "unsafe") {
		t.Fatalf("policy: %q", policy)
	}
	for _, outside := range []string{strings.TrimSuffix(a.base, "/mq") + "/api/overview", a.base + "/%2E%2E/%2E%2E/server.go"} {
		equal(t, a.fetch("GET", outside, "").status, 404)
	}
}

func TestAPublishOverHTTPOrADeadLetterReachesADirectReplyAddress(t *testing.T) {
	a := start(t)
	a.Declare("requests")
	ch := a.Channel()
	replies := must(ch.Consume("amq.rabbitmq.reply-to", "", true, false, false, false, nil))(t)
	brokertest.Must(t, ch.Publish("", "requests", false, false, amqp.Publishing{ReplyTo: "amq.rabbitmq.reply-to"}))
	address := a.Get("requests").ReplyTo

	a.want(200, "POST exchanges/%2F/amq.default/publish", publishing(address, "over HTTP")).has("routed", "true")
	equal(t, string(brokertest.Receive(t, replies).Body), "over HTTP")
	a.Declare("timeouts", brokertest.TTL(0), brokertest.DeadLetterTo(address))
	a.PublishConfirmed("timeouts", "expired")
	equal(t, string(brokertest.Receive(t, replies).Body), "expired")
}
