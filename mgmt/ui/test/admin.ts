import assert from "node:assert/strict";
import { text } from "node:stream/consumers";
import { api, newVHost, queueNames } from "./broker";
import { uiTest } from "./browser";

uiTest("a policy is previewed, set, traced from its queue and edited", async (tab, t) => {
  const { channel } = await newVHost(t, "rules");
  for (const queue of ["pay.in", "pay.out", "PAY.old", "mail"]) await channel.assertQueue(queue);
  await api("PUT", ["policies", "rules", "strong"], { pattern: "out", priority: 9, definition: { "max-length": 1 } });

  await tab.open(["policies"], { vhost: "rules" });
  await tab.click("Create a policy");
  await tab.fill({ Name: "pay/<b>", Pattern: "^pay\\." });
  await tab.sees("Matches 2 names now", tab.dialog);
  await tab.sees("pay.out stays with strong", tab.dialog);
  await tab.dialog.getByText("Size and expiry").click();
  await tab.fill({ "Maximum size": "2 MiB", "Message lifetime": "90s" });
  await tab.checkAccessibility();
  await tab.submit("Save policy");

  await tab.open(["queues", "rules", "pay.in"]);
  await tab.main
    .getByRole("row", { name: /Message lifetime.*1 min 30 s Policy/ })
    .getByRole("link", { name: "pay/<b>" })
    .click();
  await tab.click("Edit pay/<b>");
  await tab.dialog.getByText("Dead letters", { exact: true }).click();
  await tab.dialog.getByLabel("Count a nack as a failure").selectOption("On");
  await tab.submit("Save policy", { Priority: "3" });
  const { priority, definition } = await api("GET", ["policies", "rules", "pay/<b>"]);
  assert.deepEqual(
    [priority, definition],
    [3, { "max-length-bytes": 2 ** 21, "message-ttl": 90_000, "nack-counts-as-failure": true }],
  );
});

uiTest("a virtual host gets a user, permissions and a limit, and is deleted", async (tab) => {
  const [vhost, user] = ["team/β", "ana/<i>"];
  await tab.open(["vhosts"]);
  await tab.click("Create a virtual host");
  await tab.submit("Create virtual host", { Name: vhost });
  await tab.open(["users"]);
  await tab.click("Create a user");
  await tab.dialog.getByLabel("monitoring").check();
  await tab.submit("Create user", { Name: user, Password: "sécret" });
  await tab.click(`Grant access to ${user}`);
  await tab.dialog.getByLabel("Virtual host").selectOption(vhost);
  await tab.submit("Save", { Configure: "^ana" });
  assert.deepEqual(await api("GET", ["permissions", vhost, user]), { user, vhost, configure: "^ana", write: ".*", read: ".*" });

  await tab.click(`Edit ${user}`);
  await tab.dialog.getByLabel("policymaker").check();
  await tab.submit("Save");
  assert.deepEqual((await api("GET", ["users", user])).tags, ["monitoring", "policymaker"]);
  await api("POST", ["users", user, "authenticate"], { password: "sécret" });

  await tab.open(["limits"]);
  await tab.click("Set a limit");
  await tab.submit("Save", { "Virtual host": vhost, "At most": "7" });
  assert.deepEqual(await api("GET", ["vhost-limits", vhost]), [{ vhost, value: { "max-connections": 7 } }]);

  await tab.open(["vhosts"]);
  await tab.click(`Delete ${vhost}`);
  await tab.submit("Delete", { "Type “delete” to confirm": "delete" });
  await assert.rejects(api("GET", ["vhosts", vhost]), /404/);
});

uiTest("definitions are imported only after a dry run, and exported", async (tab, t) => {
  await newVHost(t, "defs");
  await tab.open(["definitions"]);
  const buffer = Buffer.from(JSON.stringify({ queues: [{ vhost: "defs", name: "imported" }] }));
  await tab.main.getByLabel("Definitions file").setInputFiles({ name: "defs.json", mimeType: "application/json", buffer });
  await tab.sees("The dry run passed");
  assert.deepEqual(await queueNames("defs"), []);
  await tab.click("Import");
  await tab.submit("Import");
  assert.deepEqual(await queueNames("defs"), ["imported"]);

  const download = tab.page.waitForEvent("download");
  await tab.main.getByRole("link", { name: "Download definitions" }).click();
  assert.equal(JSON.parse(await text(await (await download).createReadStream())).queues[0].name, "imported");
});

uiTest("a connection is found by its client's name, and closed with a reason", async (tab, t) => {
  const { closed } = await newVHost(t, "clients", "billing <worker>");
  await tab.open(["connections"], { q: "billing" });
  await tab.main.getByRole("link", { name: "billing <worker>" }).click();
  await tab.click("Close connection");
  await tab.submit("Close connection", { Reason: "déploiement ✓" });
  assert.match(String(await closed), /320.*déploiement ✓/);
});
