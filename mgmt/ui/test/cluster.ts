// The broker under test is one healthy node, so these tests change its answers on their way to the page.
import assert from "node:assert/strict";
import { api } from "./broker";
import { type Tab, uiTest } from "./browser";

function amend<T>(tab: Tab, path: string, change: (answer: T) => T) {
  return tab.page.route(
    ({ pathname }) => pathname === `/api/${path}`,
    async (route) => route.fulfill({ json: change(await api<T>("GET", [path])) }),
  );
}

uiTest("an unfinished upgrade is a finding, and the cluster page names the node that holds it up", async (tab) => {
  const level = Number((await api("GET", ["cluster"])).feature_level);
  await tab.open(["cluster"]);
  await tab.sees(`1 of 1 node running · Feature level ${level}`);
  assert.equal(await tab.main.getByText("upgrade").count(), 0);

  const unfinished = { feature_level: level - 1, nodes_behind: ["old"] };
  await amend<object>(tab, "overview", (overview) => ({ ...overview, ...unfinished }));
  await amend<{ nodes: object[] }>(tab, "cluster", (cluster) => ({
    ...cluster,
    ...unfinished,
    nodes: [...cluster.nodes, { ...cluster.nodes[0], name: "old", supported_feature_level: level - 1 }],
  }));
  await tab.open([]);
  await tab.main.getByRole("link", { name: /An upgrade is unfinished.*unreachable: old\./ }).click();
  await tab.sees(`2 of 2 nodes running · Feature level ${level - 1}`);
  const behind = tab.main.locator("section", { hasText: "Holds up the upgrade" });
  assert.equal(await behind.getByRole("heading").innerText(), "old");
  await tab.sees(`Feature level ${level - 1}`, behind);
  await tab.checkAccessibility();
});

uiTest("totals that leave out queues or nodes say so", async (tab) => {
  const uncounted = { uncounted_queues: 3, uncounted_nodes: ["slow"] };
  await amend<object>(tab, "overview", (overview) => ({ ...overview, ...uncounted }));
  await amend<object[]>(tab, "vhosts", (vhosts) => vhosts.map((vhost) => ({ ...vhost, ...uncounted })));
  await tab.page.reload();
  await tab.main.getByRole("link", { name: /The totals are incomplete.*3 queues.*missing: slow\./ }).waitFor();
  await tab.sees("Leaves out 3 queues");

  await tab.open(["vhosts"]);
  await tab.sees("3 queues not counted");
  await tab.click("Delete /");
  await tab.sees("with at least 0 messages", tab.dialog);
});
