import assert from "node:assert/strict";
import { setTimeout } from "node:timers/promises";
import { api, newVHost } from "./broker";
import { uiTest } from "./browser";

uiTest("a message is published, browsed, dead-lettered and redriven, whatever the names hold", async (tab, t) => {
  const vhost = "shop/ü";
  const [queue, exchange, key] = ["a/b %2F?#<img src=x>注文🐇", "<b>ex/é</b>", "k/<i>&%"];
  const { channel } = await newVHost(t, vhost);
  await channel.assertQueue("failed");

  await tab.open(["exchanges"], { vhost });
  await tab.click("Create an exchange");
  await tab.submit("Create exchange", { Name: exchange });
  await tab.main.getByRole("heading", { name: exchange }).waitFor();

  await tab.open(["queues"], { vhost });
  await tab.click("Create a queue");
  await tab.dialog.getByText("Dead letters", { exact: true }).click();
  await tab.dialog.getByText("Size and expiry").click();
  await tab.fill({
    Name: queue,
    "Dead-letter exchange": "amq.default",
    "Dead-letter routing key": "failed",
    "Message lifetime": "soon",
  });
  await tab.dialog.getByRole("button", { name: "Create queue" }).click();
  await tab.sees("Message lifetime: “soon” is not understood", tab.dialog);
  await tab.checkAccessibility();
  await tab.submit("Create queue", { "Message lifetime": "1.5h" });
  assert.deepEqual((await api("GET", ["queues", vhost, queue])).arguments, {
    "x-queue-type": "quorum",
    "x-dead-letter-exchange": "",
    "x-dead-letter-routing-key": "failed",
    "x-message-ttl": 5_400_000,
  });

  await tab.main.getByRole("link", { name: "Bindings" }).click();
  await tab.click("Add a binding");
  await tab.submit("Bind", { "From exchange": exchange, "Binding key": key });
  await tab.main.getByRole("link", { name: exchange }).click();
  await tab.main.getByRole("heading", { name: exchange }).waitFor();

  const body = '{"id":9007199254740993,"note":"<script>alert(1)</script>"}';
  await tab.click("Publish");
  await tab.dialog.getByRole("button", { name: "Add header" }).click();
  await tab.fill({ Body: body, "Name of header 1": "<u>h</u>", "Value of header 1": "<img src=x>" });
  await tab.dialog.getByRole("button", { name: "Publish" }).click();
  await tab.sees("No queue took the message", tab.dialog);
  await tab.submit("Publish", { "Routing key": key });

  await tab.open(["queues", vhost, queue, "messages"]);
  const shown = tab.main.getByRole("article").locator("pre");
  assert.equal(await shown.innerText(), '{\n  "id": 9007199254740993,\n  "note": "<script>alert(1)</script>"\n}');
  await tab.sees("<img src=x>", tab.main.getByRole("article"));
  assert.equal(await tab.main.locator("img, script, b, i, u").count(), 0);
  await tab.click("Hex");
  await tab.sees("7b 22 69 64 22 3a", shown);

  const delivered = await channel.get(queue);
  assert.ok(delivered);
  assert.equal(delivered.fields.redelivered, false, "browsing must not disturb the message");
  channel.reject(delivered, false);
  while ((await channel.checkQueue("failed")).messageCount === 0) await setTimeout(10, undefined, { signal: t.signal });

  await tab.open(["queues", vhost, "failed", "messages"]);
  await tab.sees(`Rejected in ${queue}`);
  await tab.checkAccessibility();
  await tab.click("Redrive all");
  await tab.submit("Redrive");
  await tab.sees("Redrove 1 message.");
  await tab.sees("No messages here");
  const again = await channel.get(queue);
  assert.ok(again);
  assert.equal(again.content.toString(), body);

  await tab.open(["queues", vhost, queue, "bindings"]);
  await tab.click("Unbind");
  await tab.submit("Unbind");
  assert.deepEqual(await api("GET", ["exchanges", vhost, exchange, "bindings", "source"]), []);
});

uiTest("messages are searched, deleted and moved one by one", async (tab, t) => {
  const { channel } = await newVHost(t, "pick");
  for (const queue of ["from", "to"]) await channel.assertQueue(queue);
  for (let i = 0; i < 30; i++) channel.sendToQueue("from", Buffer.from(`job-${i};`));
  await channel.waitForConfirms();
  const open = tab.main.getByRole("article");

  await tab.open(["queues", "pick", "from", "messages"]);
  await tab.click("Next page");
  await tab.sees("job-25;", open);
  await tab.main.getByRole("searchbox").fill("job-7;");
  await tab.sees("job-7;", open);
  await tab.click("Delete this message");
  await tab.submit("Delete");
  await tab.sees("No message matches");

  await tab.main.getByRole("searchbox").fill("");
  await tab.main.getByLabel("Select message 2", { exact: true }).check();
  await tab.click("Move 1 selected");
  await tab.submit("Move", { "To queue": "to" });
  await tab.sees("Moved 1 message to “to”.");
  const moved = await channel.get("to");
  assert.ok(moved);
  assert.equal(moved.content.toString(), "job-1;");
  assert.equal((await channel.checkQueue("from")).messageCount, 28);
});

uiTest("a stream is browsed from an offset, and its group is reset", async (tab, t) => {
  const { channel } = await newVHost(t, "log");
  await channel.assertQueue("events", { arguments: { "x-queue-type": "stream" } });
  await channel.prefetch(1);
  const { consumerTag } = await channel.consume("events", () => {}, { arguments: { "x-stream-group": "audit" } });
  await channel.cancel(consumerTag);
  for (let i = 0; i < 10; i++) channel.sendToQueue("events", Buffer.from(`event-${i}`));
  await channel.waitForConfirms();

  await tab.open(["queues", "log", "events", "messages"]);
  await tab.main.getByLabel("Start at").selectOption("offset");
  await tab.main.getByLabel("Offset", { exact: true }).fill("6");
  await tab.click("Go");
  await tab.sees("event-6", tab.main.getByRole("article"));

  await tab.main.getByRole("link", { name: "Groups" }).click();
  await tab.click("Reset audit");
  await tab.dialog.getByLabel("Move to").selectOption("offset");
  await tab.submit("Reset group", { Offset: "7" });
  await tab.main.getByRole("row", { name: /^audit 7 3 / }).waitFor();
});
