import { useMemo } from "preact/hooks";
import { rateOf } from "../../api/stats";
import { Icon } from "../../components/Icon";
import { Scroller } from "../../components/Scroller";
import { compact, perSecond } from "../../lib/format";
import { exchangeLabel, mapHref } from "../../lib/links";
import { backlogOf } from "../overview/findings";
import { type Edge, edgeKey, type Graph, kindOf, nameOf, type Vertex } from "./graph";
import { boxWidth, layOutGraph, leftOf } from "./layout";

interface Props {
  vhost: string;
  graph: Graph;
  focus?: string;
  /** The path of a test message, with the exchange that it starts at. */
  lit?: { start: string; edges: Edge[] };
}

function noteOn({ queue, exchange }: Vertex): string {
  if (exchange) {
    const rate = rateOf(exchange.message_stats, "publish_in");
    return `${exchange.type}${rate > 0 ? ` · ${perSecond(rate)}` : ""}`;
  }
  if (!queue) return "Does not exist";
  if (queue.state !== "running") return "Unavailable";
  return `${compact(queue.messages_ready ?? 0)} ${queue.type === "stream" ? "stored" : "ready"} · ${perSecond(rateOf(queue.message_stats, "publish"))}`;
}

function toneOf({ queue, exchange }: Vertex): string {
  if (exchange) return "";
  return queue?.state !== "running" ? "critical" : backlogOf(queue) ? "warning" : "";
}

function caption({ labels: [first = "", ...more] }: Edge): string {
  const room = more.length > 0 ? 12 : 15;
  const letters = [...first];
  return `${letters.length > room ? `${letters.slice(0, room - 1).join("")}…` : first}${more.length > 0 ? ` +${more.length}` : ""}`;
}

export function Diagram({ vhost, graph, focus, lit }: Props) {
  const { boxes, curves, width, height } = useMemo(() => layOutGraph(graph), [graph]);
  const vertices = new Map(graph.vertices.map((vertex) => [vertex.id, vertex]));
  const litEdges = new Map(lit?.edges.map((edge) => [edgeKey(edge), edge]));
  const litVertices = new Set(lit && [lit.start, ...lit.edges.map(({ to }) => to)]);
  const light = (on: boolean) => (lit ? (on ? "lit" : "dim") : "");
  const deaths = ({ from }: Edge) => rateOf(vertices.get(from)?.queue?.message_stats, "dead_letter");
  const flowing = (edge: Edge) =>
    (edge.kind === "dead-letter" ? deaths(edge) : rateOf(vertices.get(edge.to)?.queue?.message_stats, "publish")) > 0;
  const describe = (id: string) =>
    graph.edges
      .filter(({ from }) => from === id)
      .map(({ kind, to, labels }) => `${kind} to ${nameOf(to)} ${labels.slice(0, 5).join(", ")}`);
  return (
    <Scroller label="Routing map">
      <div class="diagram" style={{ width: `${width}px`, height: `${height}px` }}>
        <svg width={width} height={height} aria-hidden="true">
          {curves.map(({ edge, path, x, y }) => (
            <g
              key={edgeKey(edge)}
              class={`edge ${edge.kind} ${flowing(edge) ? "flowing" : ""} ${light(litEdges.has(edgeKey(edge)))}`}
            >
              <title>{edge.labels.slice(0, 50).join("\n")}</title>
              <path d={path} />
              <polygon points={`${x},${y} ${x - 7},${y - 3.5} ${x - 7},${y + 3.5}`} />
            </g>
          ))}
          {curves.map(({ edge, x, y }) => (
            <text key={edgeKey(edge)} class={`edge-label ${light(litEdges.has(edgeKey(edge)))}`} x={x - 10} y={y - 4}>
              {edge.kind === "dead-letter" && deaths(edge) > 0
                ? perSecond(deaths(edge))
                : caption(litEdges.get(edgeKey(edge)) ?? edge)}
            </text>
          ))}
        </svg>
        {graph.vertices.map((vertex) => {
          const { id } = vertex;
          const box = boxes.get(id);
          const name = exchangeLabel(nameOf(id));
          return (
            box && (
              <a
                key={id}
                class={`vertex ${kindOf(id)} ${toneOf(vertex)} ${light(litVertices.has(id))}`}
                href={mapHref(kindOf(id), { vhost, name: nameOf(id) })}
                title={[`${kindOf(id)} ${name}`, ...describe(id)].join("\n")}
                aria-current={id === focus}
                style={{ left: `${leftOf(box)}px`, top: `${box.y}px`, width: `${boxWidth}px`, height: `${box.height}px` }}
              >
                <Icon name={kindOf(id)} />
                <strong>{name}</strong>
                <small>{noteOn(vertex)}</small>
              </a>
            )
          );
        })}
      </div>
    </Scroller>
  );
}
