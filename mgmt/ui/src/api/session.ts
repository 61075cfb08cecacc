import { recall, remember } from "../lib/preferences";
import { get, identity, post, remove } from "./client";
import type { Identity } from "./types";

export type Role = "policymaker" | "monitoring" | "administrator";

/** Decides only what is shown. The broker checks every request itself. */
export function may(role: Role): boolean {
  return identity.get()?.tags.some((tag) => tag === role || tag === "administrator") ?? false;
}

// Scripts cannot see the cookie. This note spares a request that is sure to be refused.
identity.subscribe(() => remember("session", identity.get() ? "open" : "closed"));

export async function resumeSession() {
  identity.set(recall("session") === "open" ? await get<Identity>("session") : null);
}

export async function logIn(username: string, password: string) {
  identity.set(await post<Identity>("session", { username, password }));
}

export async function logOut() {
  await remove("session");
  identity.set(null);
}
