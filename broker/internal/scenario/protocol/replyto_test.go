package protocol_test

import (
	"strings"
	"testing"

	"github.com/warrenmq/warren/amqp"
	"github.com/warrenmq/warren/test/brokertest"
)

const replyQueue = "amq.rabbitmq.reply-to"

func TestDirectReplyTo(t *testing.T) {
	b := start(t)
	askAndReply(t, b, b)
}

func TestDirectReplyToAcrossNodes(t *testing.T) {
	t.Parallel()
	nodes := brokertest.StartCluster(t, 3).Nodes
	askAndReply(t, nodes[1], nodes[2])
}

func askAndReply(t *testing.T, asking, serving *brokertest.Node) {
	asking.Declare("requests")
	client, server := connect(t, asking), connect(t, serving)
	call[*amqp.QueueDeclareOK](client, &amqp.QueueDeclare{Queue: replyQueue, Passive: true})
	call[*amqp.BasicConsumeOK](client, &amqp.BasicConsume{Queue: replyQueue, ConsumerTag: "replies", NoAck: true})
	client.publish(message{key: "requests", properties: with(amqp.ReplyTo, replyQueue), body: "question"})

	address := serving.Get("requests").ReplyTo
	if !strings.HasPrefix(address, replyQueue+".") {
		t.Fatalf("reply_to is %q", address)
	}
	declared := call[*amqp.QueueDeclareOK](server, &amqp.QueueDeclare{Queue: address, Passive: true})
	equal(t, "declare-ok", *declared, amqp.QueueDeclareOK{Queue: address, Consumers: 1})
	server.send(&amqp.ConfirmSelect{NoWait: true})
	reply := message{key: address, mandatory: true, properties: with(amqp.CorrelationID, "17"), body: "answer"}
	server.publish(reply)
	next[*amqp.BasicAck](server)
	d, got := client.wantDeliveries("answer")
	equal(t, "the delivery", *d, amqp.BasicDeliver{ConsumerTag: "replies", DeliveryTag: 1, RoutingKey: address})
	equal(t, "the properties", string(got.properties), string(reply.properties))

	call[*amqp.BasicCancelOK](client, &amqp.BasicCancel{ConsumerTag: "replies"})
	server.publish(reply)
	next[*amqp.BasicAck](server)
	server.send(&amqp.QueueDeclare{Queue: address})
	server.wantClose(amqp.NotFound, amqp.QueueDeclareID, "no "+q(address))
	client.wantDepth("requests", 0)
}
