package broker_test

import (
	"fmt"
	"log"

	amqp "github.com/rabbitmq/amqp091-go"

	"github.com/warrenmq/warren/broker"
)

func Example() {
	b, err := broker.Start(broker.Config{}) // A free port and a temporary directory.
	check(err)
	defer func() { check(b.Close()) }()

	conn, err := amqp.Dial(b.URL())
	check(err)
	defer func() { check(conn.Close()) }()
	ch, err := conn.Channel()
	check(err)

	_, err = ch.QueueDeclare("orders", true, false, false, false, amqp.Table{"x-queue-type": "quorum"})
	check(err)
	check(ch.Publish("", "orders", false, false, amqp.Publishing{Body: []byte("order-17")}))
	deliveries, err := ch.Consume("orders", "", true, false, false, false, nil)
	check(err)

	fmt.Println(string((<-deliveries).Body))
	// Output: order-17
}

func check(err error) {
	if err != nil {
		log.Fatal(err)
	}
}
