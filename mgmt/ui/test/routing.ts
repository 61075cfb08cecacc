import assert from "node:assert/strict";
import { api, newVHost } from "./broker";
import { type Tab, uiTest } from "./browser";

const names = (tab: Tab, selector: string) => tab.main.locator(`${selector} strong`).allInnerTexts();

uiTest("the map lights the path of a key and of headers", async (tab, t) => {
  const { channel } = await newVHost(t, "map");
  await channel.assertExchange("orders", "topic");
  await channel.assertExchange("by-tier", "headers");
  await channel.bindExchange("by-tier", "orders", "order.#");
  // Its dead letters come back to the exchange, which makes a cycle.
  for (const queue of ["eu", "us", "gold"]) await channel.assertQueue(queue, { deadLetterExchange: "orders" });
  for (const queue of ["eu", "us"]) await channel.bindQueue(queue, "orders", `*.${queue}`);
  await channel.bindQueue("gold", "by-tier", "", { tier: "gold" });

  await tab.open(["map"], { vhost: "map", from: "orders" });
  await tab.sees("It would reach no queue");
  assert.equal(await tab.main.locator(".edge.dead-letter").count(), 3);
  await tab.main.getByLabel("Routing key").fill("order.eu");
  await tab.sees("It would reach 1 queue: eu");
  assert.deepEqual(await names(tab, ".vertex.lit"), ["by-tier", "orders", "eu"]);
  await tab.click("Add header");
  await tab.main.getByLabel("Name of header 1").fill("tier");
  await tab.main.getByLabel("Value of header 1").fill("gold");
  await tab.sees("It would reach 2 queues");
  assert.deepEqual(await names(tab, ".vertex.dim"), ["us"]);
  await tab.checkAccessibility();
  assert.equal((await channel.checkQueue("eu")).messageCount, 0);
});

uiTest("a large topology is drawn around one object", async (tab, t) => {
  await newVHost(t, "large");
  const queues = Array.from({ length: 600 }, (_, i) => ({ name: `q${i}` }));
  const bindings = queues.map(({ name }) => ({ source: "hub", destination: name, destination_type: "queue", routing_key: name }));
  await api("POST", ["definitions", "large"], { exchanges: [{ name: "hub", type: "direct" }], queues, bindings });

  await tab.open(["map"], { vhost: "large" });
  await tab.sees("Around hub, with 561 more neighbours not drawn");
  await tab.main.getByLabel("Routing key").fill("q99");
  await tab.main.locator(".vertex.lit", { hasText: "q99" }).click();
  await tab.sees("Around q99");
  assert.deepEqual(await names(tab, ".vertex"), ["hub", "q99"]);
});
