import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { setTimeout } from "node:timers/promises";
import type { ConfirmChannel } from "amqplib";
import { api, newVHost } from "./broker";
import { uiTest } from "./browser";

const quorum = { arguments: { "x-queue-type": "quorum" } };

async function parkedIn(vhost: string, queue: string) {
  return (await api("GET", ["queues", vhost, queue])).messages_parked;
}

async function untilParked(t: TestContext, vhost: string, queue: string, count: number) {
  while ((await parkedIn(vhost, queue)) !== count) await setTimeout(10, undefined, { signal: t.signal });
}

async function send(channel: ConfirmChannel, queue: string, bodies: string[]) {
  for (const body of bodies) channel.sendToQueue(queue, Buffer.from(body));
  await channel.waitForConfirms();
}

/** Publishes to a new quorum queue, and rejects every delivery until all are parked. */
async function poison(t: TestContext, channel: ConfirmChannel, vhost: string, queue: string, bodies: string[]) {
  await channel.assertQueue(queue, quorum);
  await send(channel, queue, bodies);
  const { consumerTag } = await channel.consume(queue, (message) => message && channel.reject(message, true));
  await untilParked(t, vhost, queue, bodies.length);
  await channel.cancel(consumerTag);
}

async function drain(channel: ConfirmChannel, queue: string): Promise<string[]> {
  const message = await channel.get(queue, { noAck: true });
  return message ? [message.content.toString(), ...(await drain(channel, queue))] : [];
}

uiTest("the overview leads to parked messages, which are redriven, moved and deleted one or some at a time", async (tab, t) => {
  const [vhost, queue] = ["poison", "pay/<b>"];
  const { channel } = await newVHost(t, vhost);
  await channel.assertQueue("triage");
  await poison(
    t,
    channel,
    vhost,
    queue,
    ["a", "b", "c", "d", "e", "f", "g"].map((letter) => `bad-${letter}`),
  );
  await send(channel, queue, ["healthy"]);
  const open = tab.main.getByRole("article");
  const select = (n: number) => tab.main.getByLabel(`Select message ${n}`, { exact: true }).check();

  await tab.page.reload();
  await tab.main.getByRole("link", { name: `${queue} has 7 parked messages` }).click();
  await tab.sees("Parked: failed too often.", open);
  assert.equal(await tab.main.getByRole("list", { name: "Messages" }).getByRole("listitem").count(), 7);
  await tab.checkAccessibility();

  await tab.click("Redrive this message");
  await tab.sees("goes to the back of this queue", tab.dialog);
  await tab.submit("Redrive");
  await tab.sees("bad-b", open);
  await tab.click("Delete this message");
  await tab.submit("Delete");
  await tab.sees("bad-c", open);

  await select(1);
  await tab.click("Move 1 selected");
  await tab.submit("Move", { "To queue": "triage" });
  await tab.sees("bad-d", open);
  await select(1);
  await select(3);
  await tab.click("Delete 2 selected");
  await tab.sees("2 parked messages will be lost for good", tab.dialog);
  await tab.submit("Delete", { "Type “delete” to confirm": "delete" });
  await tab.sees("bad-e", open);
  await select(2);
  await tab.click("Redrive 1 selected");
  await tab.submit("Redrive");

  assert.deepEqual(await drain(channel, queue), ["healthy", "bad-a", "bad-g"]);
  assert.deepEqual(await drain(channel, "triage"), ["bad-c"]);
  assert.equal(await parkedIn(vhost, queue), 1);
});

uiTest(
  "an action on all parked messages leaves the ready ones, and one on all ready messages leaves the parked",
  async (tab, t) => {
    const vhost = "poison-all";
    const { channel } = await newVHost(t, vhost);
    await channel.assertQueue("triage");
    await poison(t, channel, vhost, "jobs", ["bad-a", "bad-b", "bad-c", "bad-d"]);
    const death = { "x-death": [{ queue: "triage", reason: "rejected", count: 1 }] };
    channel.sendToQueue("jobs", Buffer.from("dead letter"), { headers: death });
    await channel.waitForConfirms();

    await tab.open(["queues", vhost, "jobs", "messages"]);
    await tab.click("Redrive all");
    await tab.sees("Redrive 1 message?", tab.dialog);
    await tab.submit("Redrive");
    assert.equal(await parkedIn(vhost, "jobs"), 4);

    await send(channel, "jobs", ["healthy"]);
    await tab.main.getByRole("link", { name: "Show only parked messages" }).click();
    await tab.click("Move all parked");
    await tab.sees("Move 4 parked messages?", tab.dialog);
    await tab.submit("Move", { "To queue": "triage", "At most": "1" });
    await tab.click("Redrive all parked");
    await tab.submit("Redrive", { "At most": "1" });
    await tab.click("Delete all parked");
    await tab.sees("2 parked messages will be lost for good", tab.dialog);
    await tab.submit("Delete", { "Type “delete” to confirm": "delete" });
    await tab.sees("No parked messages here");

    assert.deepEqual(await drain(channel, "jobs"), ["healthy", "bad-b"]);
    assert.deepEqual(await drain(channel, "triage"), ["dead letter", "bad-a"]);
  },
);

uiTest(
  "parked messages are counted in the list, on the queue's page, and in what a purge or a deletion loses",
  async (tab, t) => {
    const vhost = "poison-count";
    const { channel } = await newVHost(t, vhost);
    await channel.assertQueue("small", { arguments: { "x-max-length-bytes": 4, "x-overflow": "reject-publish" } });
    await channel.assertQueue("expiring", {
      arguments: {
        ...quorum.arguments,
        "x-message-ttl": 0,
        "x-dead-letter-exchange": "",
        "x-dead-letter-routing-key": "small",
        "x-dead-letter-strategy": "at-least-once",
      },
    });
    await send(channel, "expiring", ["far too large", "and so is this"]);
    await untilParked(t, vhost, "small", 2);

    await tab.open(["vhosts"]);
    await tab.click(`Delete ${vhost}`);
    await tab.sees("and 2 parked messages", tab.dialog);

    await tab.open(["queues"], { vhost });
    await tab.click("Parked");
    await tab.main.getByRole("row").nth(1).getByRole("link", { name: "2", exact: true }).click();
    await tab.sees("larger than this queue's whole max-length-bytes");

    await tab.main.getByRole("link", { name: "Summary" }).click();
    await tab.sees(/^Parked2In no other count$/);
    await tab.click("Delete");
    await tab.sees("0 messages and 2 parked messages will be lost for good", tab.dialog);
    assert.ok(await tab.dialog.getByRole("button", { name: "Delete" }).isDisabled());
    await tab.page.keyboard.press("Escape");
    await tab.click("Purge");
    await tab.sees("0 ready messages and 2 parked messages will be lost for good", tab.dialog);
    await tab.submit("Purge", { "Type “purge” to confirm": "purge" });
    assert.equal(await parkedIn(vhost, "small"), 0);
  },
);

uiTest("what a stream's group has parked is redriven and deleted for that group alone", async (tab, t) => {
  const [vhost, group] = ["poison-log", "bill:ing/<i>"];
  const { channel } = await newVHost(t, vhost);
  await channel.assertQueue("events", { arguments: { "x-queue-type": "stream" } });
  await api("PUT", ["policies", vhost, "nacks"], { pattern: "", definition: { "nack-counts-as-failure": true } });
  await channel.prefetch(10);
  for (const name of [group, "mail"]) {
    await channel.consume("events", (message) => message && channel.nack(message), {
      consumerTag: name,
      arguments: { "x-stream-group": name },
    });
  }
  await send(channel, "events", ["event-0", "event-1", "event-2", "event-3", "event-4"]);
  await untilParked(t, vhost, "events", 10);
  for (const name of [group, "mail"]) await channel.cancel(name);
  const open = tab.main.getByRole("article");
  const standings = async () =>
    (await api<{ lag: number; messages_parked: number }[]>("GET", ["queues", vhost, "events", "groups"])).map(
      ({ lag, messages_parked: parked }) => ({ lag, parked }),
    );

  await tab.page.reload();
  await tab.main.getByRole("link", { name: "events has 10 parked messages" }).click();
  await tab.main.getByRole("row", { name: group }).getByRole("link", { name: "5" }).click();
  await tab.sees(`Parked by group “${group}”.`, open);
  await tab.checkAccessibility();
  await tab.click("Redrive this message");
  await tab.submit("Redrive");
  await tab.sees("event-1", open);
  await tab.main.getByLabel("Select message 1", { exact: true }).check();
  await tab.main.getByLabel("Select message 2", { exact: true }).check();
  await tab.click("Delete 2 selected");
  await tab.submit("Delete", { "Type “delete” to confirm": "delete" });
  await tab.sees("event-3", open);
  assert.deepEqual(await standings(), [
    { lag: 1, parked: 2 },
    { lag: 0, parked: 5 },
  ]);

  await tab.main.getByLabel("Select message 1", { exact: true }).check();
  await tab.main.getByLabel("State").selectOption("Parked by mail");
  await tab.click("Redrive all parked");
  await tab.submit("Redrive");
  await tab.sees("Redrove 5 parked messages", tab.page.locator(".toasts"));

  await tab.main.getByRole("link", { name: "Groups" }).click();
  await tab.click(`Delete ${group}`);
  await tab.sees("its list of 2 parked messages", tab.dialog);
  await tab.page.keyboard.press("Escape");
  await tab.click(`Delete parked messages of ${group}`);
  await tab.submit("Delete", { "Type “delete” to confirm": "delete" });
  assert.deepEqual(await standings(), [
    { lag: 1, parked: 0 },
    { lag: 5, parked: 0 },
  ]);
  assert.equal((await api("GET", ["queues", vhost, "events"])).messages, 5);

  await tab.click("Reset mail");
  await tab.dialog.getByLabel("Move to").selectOption("offset");
  await tab.fill({ Offset: "400" });
  await tab.page.keyboard.press("Enter");
  await tab.sees("whose next is 5", tab.dialog);
  tab.expectRefusals(/status of 40\d .*groups\/mail/);
});
