import assert from "node:assert/strict";
import type { TestContext } from "node:test";
import { api, newVHost } from "./broker";
import { type Tab, uiTest } from "./browser";

async function visitEveryPage(tab: Tab, t: TestContext) {
  const [vhost, queue] = ["tour", `orders.${"long".repeat(20)}`];
  const { channel } = await newVHost(t, vhost);
  await channel.assertQueue(queue, { arguments: { "x-queue-type": "quorum" } });
  await channel.bindQueue(queue, "amq.topic", "#");
  await channel.consume(queue, () => {});
  channel.publish("amq.topic", "order.paid", Buffer.from('{"paid":true,"by":"card"}'));
  await channel.waitForConfirms();
  await api("PUT", ["policies", vhost, "cap"], { pattern: "^orders", definition: { "max-length": 10 } });
  const [client] = await api<{ name: string; connection_details: { name: string } }[]>("GET", ["vhosts", vhost, "channels"]);
  assert.ok(client);

  const pages: [title: string, ...segments: string[]][] = [
    ["Cluster", "cluster"],
    ["Queues", "queues"],
    [queue, "queues", vhost, queue],
    ["Exchanges", "exchanges"],
    [queue, "queues", vhost, queue, "messages"],
    ["amq.topic", "exchanges", vhost, "amq.topic"],
    ["Routing map", "map"],
    ["Policies", "policies"],
    ["Connections", "connections"],
    ["test client", "connections", client.connection_details.name],
    ["Channels", "channels"],
    ["test client (1)", "channels", client.name],
    ["Consumers", "consumers"],
    ["Users", "users"],
    ["Permissions", "permissions"],
    ["Virtual hosts", "vhosts"],
    ["Limits", "limits"],
    ["Definitions", "definitions"],
    ["Overview", ""],
  ];
  for (const [title, ...segments] of pages) {
    await tab.open(segments, { vhost });
    await tab.main.getByRole("heading", { level: 1, name: title }).waitFor();
    await tab.checkAccessibility();
    assert.equal(await tab.page.evaluate(() => document.documentElement.scrollWidth - innerWidth), 0, `${title} is too wide`);
  }
}

uiTest("every page is accessible on a desktop, in the light theme", visitEveryPage);
uiTest("every page is accessible on a phone, in the dark theme", visitEveryPage, {
  colorScheme: "dark",
  viewport: { width: 375, height: 740 },
});
