//go:build unix

package main

import (
	"strings"
	"testing"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

func TestLinesGoThroughAQueue(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	n.declare("orders")
	lines := brokertest.Numbered("order-", 1000)
	n.reading(strings.Join(lines, "\n")).ok("publish", "orders", "--lines")
	n.prints(strings.Join(lines[:150], "\n")+"\n", "consume", "orders", "-n", "150")
	wantText(t, n.ok("consume", "orders", "-n", "1", "--json"), `"payload":"`+lines[150]+`"`, `"redelivered":false`, `"delivery_mode":2`)
	n.prints(strings.Join(lines[151:], ""), "consume", "orders", "-n", "849", "--raw")
	n.fails(1, "only 0 of 1 messages came", "consume", "orders", "-n", "1", "--idle", "100ms")
}

func TestPropertiesAndOddContentSurvive(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	ch := n.declare("orders")
	n.reading("\xff\n").ok("publish", "orders", "-H", "a=1,2", "-H", "b:=1", "--ttl", "1h", "--content-type", "x/y")
	wantText(t, n.ok("consume", "orders", "-n", "1", "--json"), `"payload":"/wo="`, `"headers":{"a":"1,2","b":1}`, `"expiration":"3600000"`, `"content_type":"x/y"`)
	brokertest.Must(t, ch.Publish("", "orders", false, false, amqp.Publishing{Headers: amqp.Table{"n": time.Unix(1e12, 0)}}))
	wantText(t, n.ok("consume", "orders", "-n", "1", "--json"), `"n":1000000000000`)

	_, err := ch.QueueDeclare("events", true, false, false, false, amqp.Table{"x-queue-type": "stream"})
	brokertest.Must(t, err)
	n.ok("publish", "events", "a", "b", "c")
	n.prints("b\nc\n", "consume", "events", "--offset", "1", "-n", "2")
}

func TestListeningToAnExchange(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	var out strings.Builder
	listener := n.command("consume", "-e", "amq.topic", "eu.*", "-n", "1")
	listener.Stdout = &out
	brokertest.Must(t, listener.Start())
	brokertest.Eventually(t, "the key is bound", func() bool { return n.run("publish", "-e", "amq.topic", "eu.de", "hallo").code == 0 })
	brokertest.Must(t, listener.Wait())
	wantText(t, out.String(), "hallo\n")
}

func TestPublishFailsUnlessTheMessageIsSafe(t *testing.T) {
	t.Parallel()
	n := startNode(t)
	_, err := n.declare().QueueDeclare("full", true, false, false, false, amqp.Table{"x-max-length": 1, "x-overflow": "reject-publish"})
	brokertest.Must(t, err)
	n.fails(1, "refused message 2", "publish", "full", "a", "b")
	n.fails(1, `no queue named "nowhere"`, "publish", "nowhere", "a")
	n.fails(1, "no exchange 'nowhere'", "publish", "-e", "nowhere", "k", "a")
	n.fails(1, "no queue 'nowhere'", "consume", "nowhere")
	n.fails(1, "255 bytes", "publish", strings.Repeat("k", 256), "a")
	if r := n.run("publish", "q", "a", "--url", "amqp://u:hunter2%zz@127.0.0.1"); r.code != 1 || strings.Contains(r.stderr, "hunter2") {
		t.Errorf("a bad URL gave %+v", r)
	}
}
