// An object has the same path in the UI as in the API.
import type { Ref } from "../api/types";
import { path, withQuery } from "./url";

export const queuePath = (queue: Ref) => path`queues/${queue.vhost}/${queue.name}`;
export const groupPath = (stream: Ref, group: string) => `${queuePath(stream)}/groups/${encodeURIComponent(group)}`;
export const exchangePath = (exchange: Ref) => path`exchanges/${exchange.vhost}/${exchange.name || "amq.default"}`;

/** The path of a list, within one virtual host or across all. */
export const scoped = (list: string, vhost?: string) => (vhost ? `${list}/${encodeURIComponent(vhost)}` : list);

export const queueHref = (queue: Ref, tab?: string) => `#/${queuePath(queue)}${tab ? `/${tab}` : ""}`;
export const parkedHref = (queue: Ref, group?: string) => withQuery(queueHref(queue, "messages"), { state: "parked", group });
export const exchangeHref = (exchange: Ref) => `#/${exchangePath(exchange)}`;
export const connectionHref = (name: string) => path`#/connections/${name}`;
export const channelHref = (name: string) => path`#/channels/${name}`;
export const mapHref = (kind: "queue" | "exchange", ref: Ref) =>
  withQuery("#/map", { vhost: ref.vhost, focus: `${kind}:${ref.name}` });

export const exchangeLabel = (name: string) => name || "(default)";
export const refKey = (ref: Ref) => JSON.stringify([ref.vhost, ref.name]);
