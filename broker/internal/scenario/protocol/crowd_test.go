package protocol_test

import (
	"strconv"
	"testing"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/test/brokertest"
)

// The deliveries of the two consumers alternate, so the close takes a command for each.
func TestAChannelThatClosesInManyStridesGivesAllBackInOrder(t *testing.T) {
	t.Parallel()
	const count = 20_000
	n := brokertest.Start(t)
	n.Declare("work")
	ch, publisher, got := n.Channel(), n.Channel(), make(chan amqp.Delivery, count)
	consume := func(ch *amqp.Channel, into chan amqp.Delivery) {
		deliveries, err := ch.Consume("work", "", false, false, false, false, nil)
		brokertest.Must(t, err)
		go func() {
			for d := range deliveries {
				into <- d
			}
		}()
	}
	consume(ch, got)
	consume(ch, got)
	for i := range count {
		brokertest.Must(t, publisher.Publish("", "work", false, false, amqp.Publishing{Body: []byte(strconv.Itoa(i))}))
	}
	sent := make([]string, count)
	for range count {
		d := brokertest.Receive(t, got)
		sent[d.DeliveryTag-1] = string(d.Body)
	}

	brokertest.Must(t, ch.Close())

	if ready := n.Depth("work"); ready != count {
		t.Fatalf("%d are back when the close is answered", ready)
	}
	consume(n.Channel(), got)
	for _, body := range sent {
		if d := brokertest.Receive(t, got); string(d.Body) != body || !d.Redelivered {
			t.Fatalf("got %s, redelivered=%v, want %s again", d.Body, d.Redelivered, body)
		}
	}
}
