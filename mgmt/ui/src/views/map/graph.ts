// The topology as a graph, and the part of it around one object.
import type { Binding, Exchange, Queue } from "../../api/types";
import { valueText } from "../../lib/format";

export type Kind = "queue" | "exchange";

/** A vertex's id is its kind, a colon and its name. */
export const idOf = (kind: Kind, name: string) => `${kind}:${name}`;
export const kindOf = (id: string): Kind => (id.startsWith("queue:") ? "queue" : "exchange");
export const nameOf = (id: string) => id.slice(id.indexOf(":") + 1);

export interface Edge {
  from: string;
  to: string;
  kind: "binding" | "dead-letter" | "alternate";
  /** One for each binding between the two ends. */
  labels: string[];
}

export interface Vertex {
  id: string;
  /** Neither is set if something points at an object that does not exist. */
  queue?: Queue;
  exchange?: Exchange;
}

export interface Graph {
  vertices: Vertex[];
  edges: Edge[];
  /** How many neighbours were left out to keep it readable. */
  omitted: number;
}

export interface Topology {
  vertex(id: string): Promise<Vertex>;
  leaving(id: string): Promise<Edge[]>;
  entering(id: string): Promise<Edge[]>;
}

export const edgeKey = ({ from, to, kind }: Omit<Edge, "labels">) => JSON.stringify([from, to, kind]);

type Route = Pick<Binding, "source" | "destination" | "destination_type" | "routing_key" | "arguments">;

export function bindingEdge({ source, destination, destination_type, routing_key, arguments: table }: Route): Edge {
  const matched = Object.entries(table ?? {}).filter(([name]) => name !== "x-match");
  const label = routing_key || matched.map(([name, value]) => `${name}=${valueText(value)}`).join(" ");
  return {
    from: idOf("exchange", source),
    to: idOf(destination_type, destination),
    kind: "binding",
    labels: label ? [label] : [],
  };
}

export function alternateEdges({ name, alternate_exchange: alternate }: Pick<Exchange, "name" | "alternate_exchange">): Edge[] {
  return alternate
    ? [{ from: idOf("exchange", name), to: idOf("exchange", alternate), kind: "alternate", labels: ["unmatched"] }]
    : [];
}

export function deadLetterEdges(queue: Queue): Edge[] {
  const setting = (key: string) => queue.arguments[`x-${key}`] ?? queue.effective_policy_definition[key];
  const [exchange, key] = [setting("dead-letter-exchange"), setting("dead-letter-routing-key")];
  if (typeof exchange !== "string" || queue.type === "stream") return [];
  // Through the default exchange, a key names the queue itself.
  const to = exchange === "" && typeof key === "string" ? idOf("queue", key) : idOf("exchange", exchange);
  return [
    { from: idOf("queue", queue.name), to, kind: "dead-letter", labels: exchange !== "" && typeof key === "string" ? [key] : [] },
  ];
}

/** Makes one edge of those that have the same ends and kind. */
export function merged(edges: Edge[]): Edge[] {
  const byKey = new Map<string, { edge: Edge; labels: Set<string> }>();
  for (const edge of edges) {
    const entry = byKey.get(edgeKey(edge)) ?? { edge, labels: new Set() };
    for (const label of edge.labels) entry.labels.add(label);
    byKey.set(edgeKey(edge), entry);
  }
  return [...byKey.values()].map(({ edge, labels }) => ({ ...edge, labels: [...labels] }));
}

export const maxVertices = 40;

/** What leads to focus and where it leads, nearest first. The pinned edges are given a place before any other. */
export async function neighbourhood(topology: Topology, focus: string, pinned: Edge[]): Promise<Graph> {
  const included = new Set([focus]);
  const left = new Set<string>();
  const admit = (id: string) => (included.size < maxVertices || included.has(id) ? included : left).add(id);
  const edges = [...pinned];
  for (const { from, to } of pinned) for (const id of [from, to]) admit(id);

  const walks = (["entering", "leaving"] as const).map((direction) => ({ direction, front: [focus], seen: new Set([focus]) }));
  while (walks.some(({ front }) => front.length > 0)) {
    for (const walk of walks) {
      const found = (await Promise.all(walk.front.map((id) => topology[walk.direction](id)))).flat();
      walk.front = [];
      for (const edge of found) {
        const other = walk.direction === "entering" ? edge.from : edge.to;
        admit(other);
        if (!included.has(other)) continue;
        edges.push(edge);
        if (!walk.seen.has(other)) walk.front.push(other);
        walk.seen.add(other);
      }
    }
  }
  return {
    vertices: await Promise.all([...included].sort().map((id) => topology.vertex(id))),
    edges: merged(edges.filter(({ from, to }) => included.has(from) && included.has(to))),
    omitted: left.size,
  };
}
