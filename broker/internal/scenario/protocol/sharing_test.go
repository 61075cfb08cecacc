package protocol_test

import (
	"fmt"
	"strconv"
	"testing"

	"github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/test/brokertest"
)

func TestBusyChannelsShareOneConnection(t *testing.T) {
	b := start(t)
	conn, results := b.Dial(), make(chan error)
	const workers = 12
	for i := range workers {
		go func() { results <- churn(conn, "q"+strconv.Itoa(i), []string{"classic", "quorum"}[i%2]) }()
	}
	for range workers {
		brokertest.Must(t, brokertest.Receive(t, results))
	}
}

// churn publishes and consumes on channel after channel, and closes each while
// deliveries are on their way. Every message has to be acked once, in order.
func churn(conn *amqp091.Connection, queue, kind string) error {
	const rounds, published, acked = 15, 60, 40
	for round := range rounds {
		ch, err := conn.Channel()
		if err != nil {
			return err
		}
		if err := ch.QueueBind(queue+"-absent", "", "amq.direct", false, nil); err == nil {
			return fmt.Errorf("%s: an absent queue was bound", queue)
		}
		if ch, err = conn.Channel(); err != nil {
			return err
		}
		_, err = ch.QueueDeclare(queue, true, false, false, true, amqp091.Table{"x-queue-type": kind})
		for i := 0; i < published && err == nil; i++ {
			err = ch.Publish("", queue, false, false, amqp091.Publishing{Body: []byte(strconv.Itoa(round*published + i))})
		}
		if err != nil {
			return err
		}
		if err := consumeInOrder(ch, queue, round*acked, acked); err != nil {
			return err
		}
		if err := ch.Close(); err != nil {
			return err
		}
	}
	return nil
}

func consumeInOrder(ch *amqp091.Channel, queue string, first, count int) error {
	if err := ch.Qos(7, 0, first%3 == 0); err != nil {
		return err
	}
	deliveries, err := ch.Consume(queue, "", false, false, false, true, nil)
	for want := first; want < first+count && err == nil; want++ {
		d := <-deliveries
		if string(d.Body) != strconv.Itoa(want) {
			return fmt.Errorf("%s: got %q, want %d", queue, d.Body, want)
		}
		err = d.Ack(false)
	}
	return err
}

func TestConsumersHearWhenAClassicQueuesNodeDies(t *testing.T) {
	t.Parallel()
	nodes := brokertest.StartCluster(t, 3).Nodes
	home, elsewhere := nodes[2], nodes[0]
	home.Declare("q", brokertest.Classic(), brokertest.LedHere())
	told, untold := connect(t, elsewhere), connect(t, elsewhere, withoutCapabilities)
	told.consume("q", "c")
	untold.consume("q", "c")
	home.Kill()

	next[*amqp.BasicCancel](told)
	untold.wantClose(amqp.ConnectionForced, 0, "lost contact with "+q("q")+"...")
	told.send(&amqp.ConfirmSelect{NoWait: true})
	told.publish(message{key: "q"})
	next[*amqp.BasicNack](told)
	told.send(&amqp.BasicConsume{Queue: "q"})
	told.wantClose(amqp.NotFound, amqp.BasicConsumeID, "home node of "+q("q")+" is down or inaccessible...")
}
