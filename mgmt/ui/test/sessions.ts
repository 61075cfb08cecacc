import assert from "node:assert/strict";
import { api, newVHost, queueNames } from "./broker";
import { uiTest } from "./browser";

uiTest(
  "logging in keeps no password, survives a reload, and ends with logging out",
  async (tab) => {
    const { page } = tab;
    await tab.checkAccessibility();
    await tab.logIn("guest", "wrong");
    await tab.sees("Wrong username or password");
    tab.expectRefusals(/401.*api\/session/);

    await tab.logIn();
    await tab.sees("Send your first message");
    await tab.sees("Nothing needs attention");
    await tab.checkAccessibility();
    const cookies = await page.context().cookies();
    assert.deepEqual(
      cookies.map(({ httpOnly, sameSite }) => [httpOnly, sameSite]),
      [[true, "Strict"]],
    );
    assert.doesNotMatch(await page.evaluate(() => JSON.stringify([localStorage, sessionStorage, document.cookie])), /guest/);

    const response = await page.reload();
    assert.match(
      response?.headers()["content-security-policy"] ?? "",
      /default-src 'none'; script-src 'self'; style-src 'self';/,
    );
    await page.getByRole("button", { name: "Log out" }).click();
    await tab.sees("Log in to Warren");
    assert.deepEqual(await page.context().cookies(), []);
  },
  { loggedOut: true },
);

uiTest(
  "a restricted user sees and changes only what is theirs",
  async (tab, t) => {
    await (await newVHost(t, "ours")).channel.assertQueue("ledger");
    await (await newVHost(t, "theirs")).channel.assertQueue("secrets");
    await api("PUT", ["users", "reader"], { password: "pw", tags: "management" });
    await api("PUT", ["permissions", "ours", "reader"], { configure: "", write: "", read: ".*" });

    await tab.logIn("reader", "pw");
    await tab.sees("Nothing needs attention");
    const links = await tab.page.getByRole("navigation", { name: "Main" }).locator("a .grow").allInnerTexts();
    assert.deepEqual(links, [
      "Overview",
      "Queues",
      "Exchanges",
      "Routing map",
      "Policies",
      "Connections",
      "Channels",
      "Consumers",
    ]);
    await tab.open(["users"]);
    await tab.sees("This page needs the administrator tag");
    await tab.open(["policies"]);
    await tab.sees("No policies");
    assert.equal(await tab.main.getByRole("button").count(), 0);
    await tab.open(["connections"]);
    await tab.sees("No client is connected");
    await tab.open(["queues"]);
    await tab.sees("1–1 of 1");
    await tab.main.getByRole("link", { name: "ledger" }).click();
    assert.deepEqual(tab.problems, []);

    await tab.click("Delete");
    await tab.dialog.getByRole("button", { name: "Delete" }).click();
    await tab.sees("Your permissions on this virtual host do not allow that", tab.dialog);
    assert.deepEqual(await queueNames("ours"), ["ledger"]);
    await tab.open(["queues", "theirs", "secrets"]);
    await tab.sees("Your user has no access to that");

    await api("DELETE", ["users", "reader"]);
    await tab.refresh();
    await tab.sees("Log in to Warren");
    tab.expectRefusals(/401/);
  },
  { loggedOut: true },
);

uiTest("an outage is announced, keeps what was known, and ends by itself", async (tab, t) => {
  await (await newVHost(t, "outage")).channel.assertQueue("kept");
  await tab.open(["queues"]);
  await tab.sees("1–1 of 1");
  await tab.page.context().setOffline(true);
  await tab.refresh();
  await tab.sees("The broker has not answered since");
  await tab.sees("kept");

  await tab.page.context().setOffline(false);
  await tab.refresh();
  await tab.main.getByText("The broker has not answered").waitFor({ state: "detached" });
  tab.expectRefusals(/ERR_INTERNET_DISCONNECTED/);
});
