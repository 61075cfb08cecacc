//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"net/http"
	"time"

	amqp "github.com/rabbitmq/amqp091-go"
)

const smallBody = 100

// backlog queues ten million messages, and kills the node.
func backlog(t *trial) {
	n, count := t.startNodes(1)[0], t.sized(10_000_000)
	n.connect().declare("deep", nil)
	t.timed(fmt.Sprintf("publish %d", count), func() { n.flood("", "deep", message(smallBody, nil), count).wait() })
	t.reportMemory("when full")
	n.kill()
	t.timed("start, and get a message", func() {
		start(n)
		d, ok, err := n.connect().Get("deep", false)
		t.must(err)
		if !ok {
			t.must(fmt.Errorf("none of %d messages is left", count))
		}
		t.want("messages after kill -9", int(d.MessageCount)+1, count)
	})
	t.timed("browse a page", func() { t.want("messages on a page", n.browse("deep", "limit=50"), min(count, 50)) })
	t.timed("browse for absent text", func() { t.want("messages found", n.browse("deep", "contains=absent"), 0) })
	t.reportIdle()
}

func (n *node) browse(queue, query string) int {
	var page struct{ Items []json.RawMessage }
	n.must(json.Unmarshal(n.api(http.MethodGet, "queues/%2F/"+queue+"/messages?"+query, nil), &page))
	return len(page.Items)
}

// delayed leaves a million messages in a delayed exchange, and lets as many again fall due.
func delayed(t *trial) {
	n, count := t.startNodes(1)[0], t.sized(1_000_000)
	c := n.connect()
	c.declare("due", nil)
	t.must(c.ExchangeDeclare("later", "x-delayed-message", true, false, false, false, amqp.Table{"x-delayed-type": "fanout"}))
	t.must(c.QueueBind("due", "", "later", false, nil))
	after := func(d time.Duration) amqp.Publishing {
		return message(smallBody, amqp.Table{"x-delay": d.Milliseconds()})
	}
	t.timed(fmt.Sprintf("publish %d", count), func() { n.flood("later", "", after(time.Hour), count).wait() })
	t.reportIdle()
	n.kill()
	t.timed("start after kill -9", func() { start(n) })
	c = n.connect()
	t.timed("as many more, delayed by 1 s", func() {
		n.flood("later", "", after(time.Second), count).wait()
		for c.depth("due") < count {
			time.Sleep(20 * time.Millisecond)
		}
	})
	t.want("messages that fell due", c.depth("due"), count)
	t.reportMemory("at the end")
}

// stuckGroup sends other groups' messages past a million that wait in one.
func stuckGroup(t *trial) {
	n, count := t.startNodes(1)[0], t.sized(1_000_000)
	inGroup := func(id string) amqp.Publishing { return message(smallBody, amqp.Table{"x-group-id": id}) }
	c := n.connect()
	c.declare("accounts", amqp.Table{"x-message-groups": true})
	t.timed(fmt.Sprintf("publish %d in one group", count), func() { n.flood("", "accounts", inGroup("stuck"), count).wait() })
	var deliveries <-chan amqp.Delivery
	pass := func(id string) {
		c.publish("", "accounts", inGroup(id))
		d := c.next(deliveries)
		if got := d.Headers["x-group-id"]; got != id {
			t.must(fmt.Errorf("got a message of group %v, want %s", got, id))
		}
		t.must(d.Ack(false))
	}
	stickAndPass := func() {
		deliveries = c.consume("accounts", 10)
		c.next(deliveries) // Never acked.
		pass("first")
	}
	t.timed("the first message behind them", stickAndPass)
	t.timed("100 more, one at a time", func() {
		for i := range 100 {
			pass(fmt.Sprint(i))
		}
	})
	t.reportIdle()
	t.want("messages that wait", c.depth("accounts"), count-1)
}
