import { request } from "../../api/client";
import type { Ref, Table } from "../../api/types";
import { parseExact } from "../../lib/json";
import { queuePath } from "../../lib/links";
import { type Query, withQuery } from "../../lib/url";

export interface Message {
  id: string;
  /** "forwarding" is a dead letter that its target has yet to confirm. */
  state: "ready" | "unacked" | "delayed" | "forwarding" | "parked";
  /** A stream keeps no reason. */
  parked_reason?: string;
  arrived_at: number;
  due_at?: number;
  offset?: number;
  exchange: string;
  routing_key: string;
  redelivered: boolean;
  properties: Table & { headers?: Table };
  payload: string;
  payload_bytes: number;
  payload_encoding: "string" | "base64";
}

export interface MessagePage {
  items: Message[];
  next_cursor: string | null;
  scanned: number;
}

export function browse(queue: Ref, query: Query, signal?: AbortSignal) {
  return request<MessagePage>("GET", withQuery(`${queuePath(queue)}/messages`, query), { signal, parse: parseExact });
}

export const stateNames = {
  ready: "Ready",
  unacked: "With a consumer",
  delayed: "Delayed",
  forwarding: "Being dead-lettered",
  parked: "Parked",
};

export const isParked = ({ state }: Message) => state === "parked";
export const movable = ({ state }: Message) => state === "ready" || state === "delayed" || state === "parked";

const parkedReasons = new Map([
  [
    "delivery_limit",
    {
      cause: "Failed too often",
      advice:
        "Its deliveries failed more often than the default limit allows, and the queue had no dead-letter exchange. Fix the consumer, then redrive it.",
    },
  ],
  [
    "too_large",
    {
      cause: "Too large",
      advice:
        "It was forwarded here, and is larger than this queue's whole max-length-bytes. Raise that limit and redrive it, or move it to another queue.",
    },
  ],
  [
    "maxlen",
    {
      cause: "No room",
      advice:
        "It came from a backup, and would have pushed another message out of this full queue. Redrive it once there is room.",
    },
  ],
  [
    "headers_too_large",
    {
      cause: "Headers too large",
      advice:
        "Its headers do not fit in one frame of the consumer that was to get it. Raise that client's frame_max, then redrive it.",
    },
  ],
]);

export const whyParked = ({ parked_reason: reason }: Message) =>
  reason === undefined ? undefined : (parkedReasons.get(reason) ?? { cause: reason, advice: "" });

export function bodyOf({ payload, payload_encoding }: Message): Uint8Array<ArrayBuffer> {
  return payload_encoding === "base64"
    ? Uint8Array.from(atob(payload), (char) => char.charCodeAt(0))
    : new TextEncoder().encode(payload);
}

/** The body as text, or null if it is not UTF-8. One that was cut short may end within a character. */
export function textOf(message: Message): string | null {
  if (message.payload_encoding === "string") return message.payload;
  const body = bodyOf(message);
  try {
    return new TextDecoder("utf-8", { fatal: true }).decode(body, { stream: body.length < message.payload_bytes });
  } catch {
    return null;
  }
}

export interface Death {
  queue: string;
  reason: string;
  count: number;
  /** Unix seconds. */
  time: number;
}

/** Latest first. A publisher can put anything in the header, so nothing about it is assumed. */
export function deathsOf({ properties }: Message): Death[] {
  const entries = properties.headers?.["x-death"];
  return (Array.isArray(entries) ? entries : []).flatMap((entry: Table | null) => {
    if (typeof entry?.queue !== "string" || typeof entry.reason !== "string") return [];
    const number = (value: unknown) => (typeof value === "number" ? value : 0);
    return [{ queue: entry.queue, reason: entry.reason, count: number(entry.count), time: number(entry.time) }];
  });
}

const causes = new Map([
  ["rejected", "Rejected"],
  ["expired", "Expired"],
  ["maxlen", "Overflowed"],
  ["delivery_limit", "Failed too often"],
]);

export const causeOf = ({ reason }: Death) => causes.get(reason) ?? reason;
