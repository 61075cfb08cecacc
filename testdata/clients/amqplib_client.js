// Uses a broker at AMQP_URL as an ordinary amqplib program does.
const assert = require('node:assert/strict');
const amqp = require('amqplib');

async function main(url) {
  await assert.rejects(amqp.connect(url.replace(':guest@', ':wrong@')), /403/);
  const connection = await amqp.connect(url);
  const channel = await connection.createConfirmChannel();
  await channel.assertExchange('node', 'topic');
  await channel.assertQueue('node.orders', { arguments: { 'x-queue-type': 'quorum' } });
  await channel.bindQueue('node.orders', 'node', 'order.#');

  const headers = { text: 'é', small: 1, big: 2 ** 40, half: 0.5, list: [true, { k: null }] };
  const bodies = Array.from({ length: 2000 }, (_, i) => `order ${i}`);
  for (const body of bodies) {
    channel.publish('node', 'order.new', Buffer.from(body), { persistent: true, headers });
  }
  await channel.waitForConfirms();

  const received = [];
  await channel.prefetch(50);
  await new Promise((done) => channel.consume('node.orders', (message) => {
    if (message === null) {
      channel.emit('cancelled');
      return;
    }
    assert.deepEqual({ ...message.properties.headers }, headers);
    channel.ack(message);
    if (received.push(message.content.toString()) === bodies.length) done();
  }));
  assert.deepEqual(received, bodies);

  const cancelled = new Promise((done) => channel.once('cancelled', done));
  assert.equal((await channel.deleteQueue('node.orders')).messageCount, 0);
  await cancelled;

  const { queue } = await channel.assertQueue('', { exclusive: true, maxLength: 1, overflow: 'reject-publish' });
  const send = () => new Promise((done) => channel.sendToQueue(queue, Buffer.from('m'), {}, (error) => done(error === null)));
  assert.deepEqual(await Promise.all([send(), send()]), [true, false]);

  channel.on('error', () => {}); // The rejection below is the same error.
  await assert.rejects(channel.checkQueue('node.orders'), { code: 404, classId: 50, methodId: 10 });
  await connection.close();
}

process.exitCode = 1; // Until main has run to its end.
main(process.env.AMQP_URL).then(() => {
  process.exitCode = 0;
  console.log('amqplib: ok');
});
