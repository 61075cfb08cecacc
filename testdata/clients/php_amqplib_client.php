<?php
// Uses a broker at AMQP_URL as an ordinary php-amqplib program does.
require 'PhpAmqpLib/autoload.php';

use PhpAmqpLib\Connection\AMQPStreamConnection;
use PhpAmqpLib\Message\AMQPMessage;
use PhpAmqpLib\Wire\AMQPTable;

error_reporting(E_ALL & ~E_DEPRECATED);

function expect($got, $want): void
{
    if ($got !== $want) {
        throw new RuntimeException('got ' . json_encode($got) . ', want ' . json_encode($want));
    }
}

$url = parse_url(getenv('AMQP_URL'));
$connection = new AMQPStreamConnection($url['host'], $url['port'], $url['user'], $url['pass']); // Logs in with AMQPLAIN.
$channel = $connection->channel();
$channel->exchange_declare('php', 'headers');
$channel->queue_declare('php.jobs', false, true, false, false);
$channel->queue_bind('php.jobs', 'php', '', false, new AMQPTable(['x-match' => 'all', 'kind' => 'job']));
$publish = fn (string $body, string $kind) => $channel->basic_publish(
    new AMQPMessage($body, ['delivery_mode' => 2, 'application_headers' => new AMQPTable(['kind' => $kind])]),
    'php'
);

$channel->tx_select();
$publish('rolled back', 'job');
$channel->tx_rollback();
$publish('first', 'job');
$publish('unrouted', 'other');
$publish('second', 'job');
$channel->tx_commit();

$worker = $connection->channel();
$message = $worker->basic_get('php.jobs');
expect([$message->getBody(), $message->getMessageCount()], ['first', 1]);
$message->nack(true);

$received = [];
$worker->basic_qos(0, 1, true);
$worker->basic_consume('php.jobs', '', false, false, false, false, function (AMQPMessage $message) use (&$received) {
    $received[] = [$message->getBody(), $message->isRedelivered()];
    $message->ack();
});
while (count($received) < 2) {
    $worker->wait();
}
expect($received, [['first', true], ['second', false]]);
expect($worker->queue_delete('php.jobs'), 0);
$connection->close();
echo "php-amqplib: ok\n";
