"""Uses a broker at AMQP_URL as an ordinary pika program does."""

import decimal
import os
import sys

import pika


def connect(password="guest"):
    parameters = pika.URLParameters(os.environ["AMQP_URL"])
    parameters.credentials = pika.PlainCredentials("guest", password)
    return pika.BlockingConnection(parameters)


def expect(got, want):
    if got != want:
        sys.exit(f"pika: got {got!r}, want {want!r}")


def raises(kind, action):
    try:
        action()
    except kind as error:
        return error
    sys.exit(f"pika: no {kind.__name__}")


raises(pika.exceptions.ProbableAuthenticationError, lambda: connect("wrong"))
connection = connect()
channel = connection.channel()
channel.confirm_delivery()
channel.exchange_declare("pika", "topic", durable=True)
channel.queue_declare("pika.orders", durable=True, arguments={"x-queue-type": "quorum"})
channel.queue_bind("pika.orders", "pika", "order.*")

headers = {"text": "é", "big": 2**40, "price": decimal.Decimal("1.25"), "list": [1, {"k": None}]}
bodies = [b"%d" % i for i in range(20)] + [b"x" * 300_000]
for body in bodies:
    channel.basic_publish("pika", "order.new", body, pika.BasicProperties(delivery_mode=2, headers=headers))
raises(pika.exceptions.UnroutableError, lambda: channel.basic_publish("pika", "nowhere", b"", mandatory=True))

channel.basic_qos(prefetch_count=5)
for want, (method, properties, body) in zip(bodies, channel.consume("pika.orders")):
    expect((body, properties.headers), (want, headers))
    channel.basic_ack(method.delivery_tag)
channel.cancel()
expect(channel.queue_declare("pika.orders", passive=True).method.message_count, 0)

replies = []
channel.basic_consume("amq.rabbitmq.reply-to", lambda *delivery: replies.append(delivery[-1]), auto_ack=True)
channel.basic_publish("pika", "order.ask", b"question", pika.BasicProperties(reply_to="amq.rabbitmq.reply-to"))
server = connection.channel()
server.basic_publish("", server.basic_get("pika.orders", auto_ack=True)[1].reply_to, b"answer")
while not replies:
    connection.process_data_events(1)
expect(replies, [b"answer"])

refusal = raises(pika.exceptions.ChannelClosedByBroker, lambda: channel.queue_declare("pika.orders", durable=True))
expect(refusal.reply_code, 406)
connection.close()
print(f"pika {pika.__version__}: ok")
