// Places a graph in columns, so that messages flow from left to right.
import { type Edge, type Graph, kindOf } from "./graph";

export const boxWidth = 172;
const boxHeight = 54;
const columnGap = 136;
/** An edge turns early in the gap, and runs level under its label for the rest. */
const turnWidth = 34;
const rowGap = 14;
/** The room that one arriving edge needs for its label. */
const portPitch = 17;
const margin = 24;

/** A vertex, or without an id the place where an edge crosses a column. */
export interface Box {
  id?: string;
  column: number;
  y: number;
  height: number;
  before: Box[];
  after: Box[];
}

export interface Curve {
  edge: Edge;
  path: string;
  /** Where it ends. */
  x: number;
  y: number;
}

export const leftOf = (box: Box) => margin + box.column * (boxWidth + columnGap);
const middle = (box: Box) => box.y + box.height / 2;
const mean = (boxes: Box[]) => boxes.reduce((sum, box) => sum + middle(box), 0) / boxes.length;

/** Gives each vertex the length of the longest path to it. An edge that closes a cycle does not count. */
function columnsOf({ vertices, edges }: Graph): Map<string, number> {
  const order: string[] = [];
  const seen = new Set<string>();
  const visit = (id: string) => {
    if (seen.has(id)) return;
    seen.add(id);
    for (const edge of edges) if (edge.from === id) visit(edge.to);
    order.unshift(id);
  };
  // A cycle is entered where publishers would enter it.
  const lateness = ({ id, exchange }: Graph["vertices"][number]) =>
    edges.some(({ to }) => to === id) ? (exchange?.message_stats ? 1 : exchange ? 2 : 3) : 0;
  for (const { id } of vertices.toSorted((a, b) => lateness(a) - lateness(b))) visit(id);

  const columns = new Map<string, number>();
  for (const id of order) {
    const before = edges.filter(({ from, to }) => to === id && columns.has(from));
    const first = kindOf(id) === "queue" && vertices.some(({ exchange }) => exchange) ? 1 : 0;
    columns.set(id, Math.max(first, ...before.map(({ from }) => (columns.get(from) ?? 0) + 1)));
  }
  return columns;
}

/** Moves each box of a column level with its neighbours, as far as the others leave room. */
function settle(column: Box[], neighbours: (box: Box) => Box[], reorder: boolean) {
  const wanted = new Map(column.map((box) => [box, neighbours(box).length > 0 ? mean(neighbours(box)) : middle(box)]));
  const target = (box: Box) => wanted.get(box) ?? 0;
  if (reorder) column.sort((a, b) => target(a) - target(b));
  // Boxes that would overlap are joined in a run, which is centred on what its members want.
  const runs: { boxes: Box[]; top: number; height: number }[] = [];
  for (const box of column) {
    let run = { boxes: [box], top: target(box) - box.height / 2, height: box.height + rowGap };
    for (let last = runs.at(-1); last && last.top + last.height > run.top; last = runs.at(-1)) {
      runs.pop();
      const boxes = [...last.boxes, ...run.boxes];
      const top = (last.top * last.boxes.length + (run.top - last.height) * run.boxes.length) / boxes.length;
      run = { boxes, top, height: last.height + run.height };
    }
    runs.push(run);
  }
  for (const { boxes, top } of runs) {
    let y = top;
    for (const box of boxes) {
      box.y = y;
      y += box.height + rowGap;
    }
  }
}

function connected(boxes: Box[]): Box[][] {
  const parts: Set<Box>[] = [];
  for (const box of boxes) {
    if (parts.some((part) => part.has(box))) continue;
    const part = new Set([box]);
    for (const member of part) for (const other of [...member.before, ...member.after]) part.add(other);
    parts.push(part);
  }
  return parts.map((part) => boxes.filter((box) => part.has(box))).sort((a, b) => b.length - a.length);
}

/** Lays out one connected part below top, and returns its bottom. */
function arrange(part: Box[], top: number): number {
  const columns = Array.from({ length: Math.max(...part.map(({ column }) => column)) + 1 }, (_, i) =>
    part.filter(({ column }) => column === i),
  );
  for (const column of columns) settle(column, () => [], false);
  for (let round = 0; round < 4; round++) {
    for (const column of columns) settle(column, (box) => box.before, true);
    for (const column of columns.toReversed())
      settle(column, (box) => (round < 3 || box.before.length === 0 ? box.after : []), round < 3);
  }
  const shift = top - Math.min(...part.map(({ y }) => y));
  for (const box of part) box.y += shift;
  return Math.max(...part.map(({ y, height }) => y + height));
}

export function layOutGraph(graph: Graph) {
  const newBox = (column: number, height: number, id?: string): Box => ({ id, column, y: 0, height, before: [], after: [] });
  const arriving = (id: string) => graph.edges.filter(({ to }) => to === id).length;
  const columns = columnsOf(graph);
  const boxes = new Map(
    graph.vertices.map(({ id }) => [id, newBox(columns.get(id) ?? 0, Math.max(boxHeight, arriving(id) * portPitch), id)]),
  );

  const routes = graph.edges.flatMap((edge) => {
    const [from, to] = [boxes.get(edge.from), boxes.get(edge.to)];
    if (!from || !to) return [];
    const back = to.column <= from.column;
    // An edge that leads back runs through both of its own columns as well.
    const [first, last] = back ? [to.column, from.column] : [from.column + 1, to.column - 1];
    const via = Array.from({ length: last - first + 1 }, (_, i) => newBox(first + i, 2));
    const chain = back ? [to, ...via, from] : [from, ...via, to];
    for (const [i, box] of chain.entries()) {
      const previous = chain[i - 1];
      previous?.after.push(box);
      if (previous) box.before.push(previous);
    }
    return [{ edge, from, to, back, via: back ? via.toReversed() : via }];
  });

  const lanes = routes.flatMap(({ via }) => via);
  let bottom = margin - rowGap;
  for (const part of connected([...boxes.values(), ...lanes]))
    bottom = arrange(part, bottom + rowGap) + (part.length > 1 ? rowGap : 0);

  const origin = (route: (typeof routes)[number]) => middle(route.via.at(-1) ?? route.from);
  const curves = routes.map((route): Curve => {
    const { edge, from, to, back, via } = route;
    const ports = routes.filter((other) => other.to === to).sort((a, b) => origin(a) - origin(b));
    const end = { x: leftOf(to) - 1, y: middle(to) + (ports.indexOf(route) - (ports.length - 1) / 2) * portPitch };
    let [x, y] = [leftOf(from) + boxWidth, middle(from)];
    let path = `M${x} ${y}`;
    const bend = (toX: number, toY: number, out: number, into: number) => {
      path += `C${x + out} ${y} ${toX - into} ${toY} ${toX} ${toY}`;
      [x, y] = [toX, toY];
    };
    for (const [i, lane] of via.entries()) {
      if (back) bend(leftOf(lane) + boxWidth, middle(lane), i === 0 ? 28 : -50, i === 0 ? -28 : -50);
      else bend(leftOf(lane), middle(lane), 50, 50);
      x = leftOf(lane) + (back ? 0 : boxWidth);
      path += `H${x}`;
    }
    if (back) bend(end.x, end.y, -24, 24);
    else bend(x + turnWidth, end.y, turnWidth * 0.7, turnWidth * 0.9);
    return { edge, path: `${path}H${end.x}`, ...end };
  });
  const width = Math.max(0, ...[...boxes.values()].map(leftOf)) + boxWidth + margin + (routes.some(({ back }) => back) ? 8 : 0);
  return { boxes, curves, width, height: bottom + margin };
}
