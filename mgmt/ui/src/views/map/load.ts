// Reads as much of a virtual host as the map needs: all of a small one, and of a large one only what is drawn.
import { get, orMissing } from "../../api/client";
import { firstPage, maxPageSize } from "../../api/lists";
import type { Binding, Exchange, Queue } from "../../api/types";
import { exchangePath, queuePath, scoped } from "../../lib/links";
import {
  alternateEdges,
  bindingEdge,
  deadLetterEdges,
  type Edge,
  type Graph,
  idOf,
  kindOf,
  maxVertices,
  merged,
  nameOf,
  neighbourhood,
  type Topology,
} from "./graph";

const columns = [
  "name,vhost,type,state,paused,arguments,effective_policy_definition,consumers,oldest_message_age_ms,messages_ready,messages_ready_details",
  "message_stats.publish_details,message_stats.dead_letter_details",
].join(",");

/** Every queue is bound to the default exchange, which would only clutter the map. */
const explicit = (bindings: Binding[]) => bindings.filter(({ source }) => source !== "").map(bindingEdge);

function known(exchanges: Exchange[], queues: Queue[], edges: Edge[]): Topology {
  const vertices = new Map(
    [
      ...exchanges.map((exchange) => ({ id: idOf("exchange", exchange.name), exchange })),
      ...queues.map((queue) => ({ id: idOf("queue", queue.name), queue })),
    ].map((vertex) => [vertex.id, vertex]),
  );
  return {
    vertex: async (id) => vertices.get(id) ?? { id },
    leaving: async (id) => edges.filter(({ from }) => from === id),
    entering: async (id) => edges.filter(({ to }) => to === id),
  };
}

/** Adds to what is known by asking about each object. It cannot find all the queues that dead-letter to an exchange. */
function asking(vhost: string, base: Topology, signal: AbortSignal): Topology {
  const ref = (id: string) => ({ vhost, name: nameOf(id) });
  const queues = new Map<string, Promise<Queue | undefined>>();
  const queue = (id: string) => {
    if (!queues.has(id)) queues.set(id, get<Queue>(`${queuePath(ref(id))}?columns=${columns}`, signal).catch(orMissing));
    return queues.get(id);
  };
  const bindings = async (id: string, side: "source" | "destination") => {
    if (nameOf(id) === "") return [];
    const list = kindOf(id) === "queue" ? `${queuePath(ref(id))}/bindings` : `${exchangePath(ref(id))}/bindings/${side}`;
    return explicit((await get<Binding[]>(list, signal).catch(orMissing)) ?? []);
  };
  return {
    vertex: async (id) => (kindOf(id) === "queue" ? { id, queue: await queue(id) } : base.vertex(id)),
    entering: async (id) => [...(await base.entering(id)), ...(await bindings(id, "destination"))],
    leaving: async (id) => {
      if (kindOf(id) === "exchange") return [...(await base.leaving(id)), ...(await bindings(id, "source"))];
      const found = await queue(id);
      return found ? deadLetterEdges(found) : [];
    },
  };
}

export interface Drawn extends Graph {
  /** The object whose neighbourhood this is, or undefined for the whole virtual host. */
  focus?: string;
  exchanges: string[];
}

export async function loadGraph(vhost: string, wanted: string | undefined, pinned: Edge[], signal: AbortSignal): Promise<Drawn> {
  const [exchanges, { items: queues, total_count }] = await Promise.all([
    get<Exchange[]>(scoped("exchanges", vhost), signal),
    firstPage<Queue>(scoped("queues", vhost), maxPageSize, { columns }, signal),
  ]);
  const small = queues.length === total_count;
  const edges = [
    ...(small ? explicit(await get<Binding[]>(scoped("bindings", vhost), signal)) : []),
    ...exchanges.flatMap(alternateEdges),
    ...queues.flatMap(deadLetterEdges),
  ];
  const base = known(exchanges, queues, edges);
  const own = exchanges.filter(({ name }) => name !== "" && !name.startsWith("amq."));
  const ids = new Set([
    ...[...edges, ...pinned].flatMap(({ from, to }) => [from, to]),
    ...own.map(({ name }) => idOf("exchange", name)),
    ...queues.map(({ name }) => idOf("queue", name)),
  ]);
  // Busiest first, by the total, which unlike a rate does not change the order at each refresh.
  const total = (exchange: Exchange) => exchange.message_stats?.publish_in ?? 0;
  const ranked = exchanges
    .filter(({ name }) => name !== "" && ids.has(idOf("exchange", name)))
    .sort((a, b) => total(b) - total(a));
  const names = [...new Set([...ranked, ...exchanges].map(({ name }) => name))];

  if (wanted === undefined && ids.size <= maxVertices) {
    const vertices = await Promise.all([...ids].sort().map(base.vertex));
    return { vertices, edges: merged([...edges, ...pinned]), omitted: 0, exchanges: names };
  }
  const focus =
    wanted ?? pinned[0]?.from ?? (ranked[0] ? idOf("exchange", ranked[0].name) : idOf("queue", queues[0]?.name ?? ""));
  return { ...(await neighbourhood(small ? base : asking(vhost, base, signal), focus, pinned)), focus, exchanges: names };
}
