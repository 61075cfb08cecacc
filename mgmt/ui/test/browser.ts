// A browser for each file of tests, and a logged-in tab for each test.
import assert from "node:assert/strict";
import { existsSync } from "node:fs";
import { delimiter, join } from "node:path";
import { after, type TestContext, test } from "node:test";
import axe from "axe-core";
import { type BrowserContextOptions, chromium, type Locator, type Page } from "playwright-core";
import { httpURL } from "./broker";

function findChromium(): string {
  const onPath = (process.env.PATH ?? "").split(delimiter).map((dir) => join(dir, "chromium"));
  const found = process.env.CHROMIUM ?? onPath.find((file) => existsSync(file));
  if (!found) throw new Error("chromium is not on PATH: install it, or name it in CHROMIUM");
  return found;
}

const browser = await chromium.launch({
  executablePath: findChromium(),
  args: ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update", "--disable-sync"],
});
after(() => browser.close());

export class Tab {
  /** Console errors, exceptions, and requests to anywhere but the broker. */
  readonly problems: string[] = [];
  readonly dialog: Locator;
  readonly main: Locator;

  constructor(readonly page: Page) {
    this.dialog = page.getByRole("dialog");
    this.main = page.locator("main");
    page.on("console", (line) => line.type() === "error" && this.problems.push(`${line.text()} ${line.location().url}`));
    page.on("pageerror", (error) => this.problems.push(String(error)));
    page.on("request", (request) => new URL(request.url()).origin !== httpURL && this.problems.push(`loaded ${request.url()}`));
  }

  async logIn(username = "guest", password = "guest") {
    await this.page.getByLabel("Username").fill(username);
    await this.page.getByLabel("Password").fill(password);
    await this.page.keyboard.press("Enter");
  }

  async open(segments: string[], query: Record<string, string> = {}) {
    await this.page.goto(`${httpURL}/#/${segments.map(encodeURIComponent).join("/")}?${new URLSearchParams(query)}`);
  }

  click(name: string) {
    return this.main.getByRole("button", { name, exact: true }).click();
  }

  async fill(fields: Record<string, string>) {
    for (const [label, text] of Object.entries(fields)) await this.dialog.getByLabel(label, { exact: true }).fill(text);
  }

  /** Fills in the open dialog, submits it and waits until it has closed. */
  async submit(action: string, fields: Record<string, string> = {}) {
    await this.fill(fields);
    await this.dialog.getByRole("button", { name: action, exact: true }).click();
    await this.dialog.waitFor({ state: "detached" });
  }

  sees(text: string | RegExp, within = this.main) {
    return within.getByText(text).first().waitFor();
  }

  /** Lets the time between refreshes pass. */
  refresh() {
    return this.page.clock.fastForward(5000);
  }

  /** Chromium logs each refused request as an error. This accepts those that the test provoked. */
  expectRefusals(pattern: RegExp) {
    const problems = this.problems.splice(0);
    assert.notEqual(problems.length, 0);
    this.problems.push(...problems.filter((problem) => !pattern.test(problem)));
  }

  async checkAccessibility() {
    await this.page.locator(".loading").first().waitFor({ state: "detached" });
    if (!(await this.page.evaluate(() => "axe" in window))) await this.page.evaluate(axe.source);
    const { violations } = await this.page.evaluate(() =>
      (window as unknown as { axe: typeof axe }).axe.run({ resultTypes: ["violations"], preload: false }),
    );
    const serious = violations.filter(({ impact }) => impact === "serious" || impact === "critical");
    assert.deepEqual(
      serious.map(({ id, nodes }) => `${id}: ${nodes[0]?.html} ${nodes[0]?.failureSummary}`),
      [],
      this.page.url(),
    );
  }
}

interface Options extends BrowserContextOptions {
  loggedOut?: boolean;
}

/** A test that also fails on any of its tab's problems. */
export function uiTest(name: string, body: (tab: Tab, t: TestContext) => Promise<void>, { loggedOut, ...options }: Options = {}) {
  test(name, { timeout: 180_000 }, async (t) => {
    const context = await browser.newContext({ viewport: { width: 1360, height: 900 }, ...options });
    context.setDefaultTimeout(20_000);
    await context.clock.install();
    const tab = new Tab(await context.newPage());
    try {
      await tab.open([]);
      if (!loggedOut) {
        await tab.logIn();
        await tab.page.getByRole("heading", { name: "Overview" }).waitFor();
      }
      await body(tab, t);
      assert.deepEqual(tab.problems, []);
    } catch (error) {
      t.diagnostic(`${tab.page.url()}\n${tab.problems.join("\n")}\n${await tab.page.locator("body").innerText()}`);
      throw error;
    } finally {
      await context.close();
    }
  });
}
