// Asks the broker where a message would go, without publishing it.
import { messageOf, request } from "../../api/client";
import { type Polled, usePoll } from "../../api/poll";
import type { Binding } from "../../api/types";
import { Button } from "../../components/Button";
import { Input, Select } from "../../components/Fields";
import { type Pair, Pairs, tableOf } from "../../components/Pairs";
import { Notice } from "../../components/States";
import { useDebounced } from "../../lib/debounce";
import { plural } from "../../lib/format";
import { exchangeLabel, exchangePath } from "../../lib/links";
import { setQuery, useRoute } from "../../lib/router";
import { alternateEdges, bindingEdge, type Edge, idOf, merged } from "./graph";

interface Answer {
  queues: string[] | null;
  steps: { exchange: string; action: "binding" | "alternate" | "delay"; binding?: Binding; alternate?: string }[] | null;
}

export interface Trace {
  start: string;
  edges: Edge[];
  queues: string[];
  delayed: boolean;
}

function pairsIn(text = "[]"): Pair[] {
  try {
    return (JSON.parse(text) as Pair[]).map(({ name, text, kind }) => ({ name: String(name), text: String(text), kind }));
  } catch {
    return [];
  }
}

/** Traces the test that the URL describes. There is none, and the data is null, until an exchange is named. */
export function useTrace(vhost: string): Polled<Trace | null> {
  const { from, key = "", headers } = useRoute().query;
  const load = async (signal: AbortSignal) => {
    if (from === undefined) return null;
    const name = from === "amq.default" ? "" : from;
    const body = { routing_key: key, headers: tableOf(pairsIn(headers)) };
    const { queues, steps } = await request<Answer>("POST", `${exchangePath({ vhost, name })}/route`, { body, signal });
    const edges = (steps ?? []).flatMap(({ exchange, binding, alternate }) =>
      binding ? [bindingEdge(binding)] : alternateEdges({ name: exchange, alternate_exchange: alternate }),
    );
    return {
      start: idOf("exchange", name),
      edges: merged(edges),
      queues: queues ?? [],
      delayed: steps?.some(({ action }) => action === "delay") ?? false,
    };
  };
  return usePoll(useDebounced(JSON.stringify([vhost, from, key, headers])), load, { every: 0, keep: true });
}

function Verdict({ trace: { data, error } }: { trace: Polled<Trace | null> }) {
  if (error) return <Notice tone="warning">{messageOf(error)}</Notice>;
  if (!data) return null;
  const { queues, delayed } = data;
  if (queues.length === 0 && delayed)
    return <Notice tone="info">It would wait out its delay, and be routed by the bindings that exist then.</Notice>;
  if (queues.length === 0)
    return (
      <Notice tone="warning">
        <strong>It would reach no queue.</strong> It would be dropped, or returned if published as mandatory.
      </Notice>
    );
  return (
    <Notice tone="good">
      <strong>
        It would reach {plural(queues.length, "queue")}
        {delayed && ", after its delay"}:
      </strong>{" "}
      {queues.slice(0, 12).join(", ")}
      {queues.length > 12 && ", …"}
    </Notice>
  );
}

/** The first of the exchanges is offered until another is chosen. */
export function RouteTest({ exchanges, trace }: { exchanges: string[]; trace: Polled<Trace | null> }) {
  const { query } = useRoute();
  const options = exchanges.map((name) => [name || "amq.default", exchangeLabel(name)] as const);
  const from = query.from ?? options[0]?.[0] ?? "amq.default";
  const setHeaders = (pairs: Pair[]) => setQuery({ from, headers: pairs.length > 0 && JSON.stringify(pairs) });
  return (
    <div class="route-test">
      <div class="route-fields">
        <Select label="Test a route from" options={options} value={from} onChange={(name) => setQuery({ from: name })} />
        <Input
          label="Routing key"
          placeholder="Type a key, and its path lights up. Nothing is published."
          value={query.key ?? ""}
          onChange={(key) => setQuery({ from, key })}
        />
        {query.from === undefined ? (
          <Button onClick={() => setQuery({ from })}>Test</Button>
        ) : (
          <Button onClick={() => setQuery({ from: undefined, key: undefined, headers: undefined })}>Clear</Button>
        )}
        <Pairs noun="header" value={pairsIn(query.headers)} onChange={setHeaders} />
      </div>
      <Verdict trace={trace} />
    </div>
  );
}
