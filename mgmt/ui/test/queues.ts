import assert from "node:assert/strict";
import { api, newVHost, queueNames } from "./broker";
import { uiTest } from "./browser";

uiTest("the list pages, sorts and searches, and a refresh disturbs neither typing nor selection", async (tab, t) => {
  const { channel } = await newVHost(t, "many");
  const queues = Array.from({ length: 60 }, (_, i) => ({ name: `q${String(i).padStart(2, "0")}` }));
  await api("POST", ["definitions", "many"], { queues });
  channel.sendToQueue("q57", Buffer.from("x"));
  await channel.waitForConfirms();

  await tab.open(["queues"]);
  await tab.click("Next page");
  await tab.sees("51–60 of 60");
  await tab.click("Ready");
  await tab.sees("q57", tab.main.getByRole("row").nth(1));
  await tab.main.getByLabel("Select q57").check();

  await tab.main.getByRole("searchbox").pressSequentially("q0");
  await tab.sees("1–10 of 10 that match");
  await channel.assertQueue("q0-new");
  await tab.refresh();
  await tab.sees("1–11 of 11 that match");
  await tab.page.keyboard.type("3");
  await tab.sees("1–1 of 1 that match");
  await tab.main.getByLabel("Select q03").check();
  await tab.sees("2 selected");

  channel.sendToQueue("q57", Buffer.from("x"));
  await channel.waitForConfirms();
  await tab.click("Delete");
  await tab.sees("2 messages will be lost for good", tab.dialog);
  assert.ok(await tab.dialog.getByRole("button", { name: "Delete" }).isDisabled());
  await tab.submit("Delete", { "Type “delete” to confirm": "delete" });
  const left = await queueNames("many");
  assert.deepEqual([left.length, left.includes("q57"), left.includes("q03")], [59, false, false]);
});

uiTest("a queue is found by keyboard, paused, resumed and purged", async (tab, t) => {
  const { channel } = await newVHost(t, "care");
  await channel.assertQueue("reports");
  channel.sendToQueue("reports", Buffer.from("x"));
  await channel.waitForConfirms();

  await tab.page.keyboard.press("/");
  await tab.dialog.getByRole("searchbox").fill("repo");
  await tab.sees("reports", tab.dialog);
  await tab.page.keyboard.press("Enter");
  await tab.click("Pause");
  await tab.submit("Pause");
  await tab.sees("This queue is paused");
  assert.equal(await channel.get("reports"), false);
  await tab.click("Resume");

  await tab.click("Purge");
  await tab.sees("1 ready message will be lost", tab.dialog);
  await tab.page.keyboard.press("Escape");
  assert.equal((await channel.checkQueue("reports")).messageCount, 1);
  await tab.click("Purge");
  await tab.submit("Purge", { "Type “purge” to confirm": "purge" });
  const { messages, paused } = await api("GET", ["queues", "care", "reports"]);
  assert.deepEqual([messages, paused], [0, false]);
});

uiTest("a queue named with a dot is not mistaken for another", async (tab, t) => {
  const { channel } = await newVHost(t, "dots");
  // A browser would send the purge of the first as the deletion of the second.
  for (const queue of [".", "contents"]) await channel.assertQueue(queue);
  await tab.open(["queues"]);
  await tab.main.getByLabel("Select .", { exact: true }).check();
  await tab.click("Purge");
  await tab.fill({ "Type “purge” to confirm": "purge" });
  await tab.page.keyboard.press("Enter");
  await tab.sees("A browser cannot address", tab.dialog);
  assert.deepEqual(await queueNames("dots"), [".", "contents"]);
});

uiTest("the overview says what is wrong, and links to the cause", async (tab, t) => {
  const { channel } = await newVHost(t, "trouble");
  await channel.assertQueue("overflow");
  await channel.assertQueue("tiny", { maxLength: 1, deadLetterExchange: "", deadLetterRoutingKey: "overflow" });
  await channel.assertQueue("lonely");
  for (const key of ["tiny", "tiny", "tiny", "lonely", "nowhere"]) channel.sendToQueue(key, Buffer.from("x"));
  await channel.waitForConfirms();
  await tab.page.reload();
  await tab.sees("lonely is growing with no consumer");
  await tab.sees("tiny is dead-lettering messages");

  const limits = ["nodes", String((await api("GET", ["overview"])).node), "limits"];
  await api("PUT", limits, { disk_free_limit: { absolute: 2 ** 52 } });
  try {
    await tab.refresh();
    await tab.sees("is short of disk space");
    await tab.checkAccessibility();
  } finally {
    await api("PUT", limits, { disk_free_limit: { absolute: 50_000_000 } });
  }
  await tab.main.getByRole("link", { name: /Unroutable messages .* dropped/ }).click();
  await tab.main
    .getByRole("row", { name: /guest in trouble/ })
    .getByRole("cell", { name: "1", exact: true })
    .waitFor();
});
