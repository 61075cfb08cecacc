// The broker under test, which .ci/with-broker starts, seen as its other users see it.
import type { TestContext } from "node:test";
import amqp from "amqplib";

function setting(name: string): string {
  const value = process.env[name];
  if (!value) throw new Error(`${name} is not set: run the tests with "npm test"`);
  return value;
}

export const httpURL = setting("HTTP_URL");

export async function api<T = Record<string, unknown>>(method: string, segments: string[], body?: unknown): Promise<T> {
  const response = await fetch(`${httpURL}/api/${segments.map(encodeURIComponent).join("/")}`, {
    method,
    headers: { Authorization: `Basic ${btoa("guest:guest")}` },
    body: JSON.stringify(body),
  });
  const text = await response.text();
  if (!response.ok) throw new Error(`${method} ${segments.join(" ")}: ${response.status} ${text}`);
  return JSON.parse(text || "null");
}

/** Makes a virtual host that lasts as long as the test, and returns a channel on it. */
export async function newVHost(t: TestContext, vhost: string, clientName = "test client") {
  await api("PUT", ["vhosts", vhost], {});
  const connection = await amqp.connect(setting("AMQP_URL") + encodeURIComponent(vhost), {
    clientProperties: { connection_name: clientName },
  });
  const closed = new Promise<Error | undefined>((resolve) => connection.on("close", resolve));
  t.after(async () => {
    await api("DELETE", ["vhosts", vhost]);
    await closed;
  });
  return { channel: await connection.createConfirmChannel(), closed };
}

export async function queueNames(vhost: string) {
  return (await api<{ name: string }[]>("GET", ["queues", vhost])).map(({ name }) => name);
}
