// An editor for an AMQP table: headers, or arguments.
import type { Table } from "../api/types";
import { parseExact } from "../lib/json";
import { Button } from "./Button";
import { type Bound, Dropdown } from "./Fields";

export interface Pair {
  name: string;
  text: string;
  kind: "Text" | "Number" | "Boolean" | "JSON";
}

function parsePair({ name, text, kind }: Pair): unknown {
  if (kind === "Text") return text;
  try {
    const plain: unknown = JSON.parse(text);
    if (kind === "JSON" || typeof plain === kind.toLowerCase()) return parseExact(text);
  } catch {
    // Reported below, as a value of the wrong kind is.
  }
  throw new Error(`The value of ${name} must be ${{ Number: "a number", Boolean: "true or false", JSON: "valid JSON" }[kind]}.`);
}

export function tableOf(pairs: Pair[]): Table {
  const used = pairs.filter(({ name, text }) => name !== "" || text !== "");
  const names = used.map(({ name }) => name);
  const repeated = names.find((name, i) => names.indexOf(name) !== i);
  if (names.includes("")) throw new Error("Each value needs a name.");
  if (repeated) throw new Error(`${repeated} is given twice.`);
  return Object.fromEntries(used.map((pair) => [pair.name, parsePair(pair)]));
}

export function pairsOf(table: Table): Pair[] {
  return Object.entries(table).map(([name, value]) => {
    if (typeof value === "string") return { name, text: value, kind: "Text" };
    const kind = typeof value === "number" ? "Number" : typeof value === "boolean" ? "Boolean" : "JSON";
    return { name, text: JSON.stringify(value), kind };
  });
}

export function Pairs({ noun, value, onChange }: { noun: "header" | "argument" | "key" } & Bound<Pair[]>) {
  const change = (at: number, part: Partial<Pair>) => onChange(value.map((pair, i) => (i === at ? { ...pair, ...part } : pair)));
  return (
    <div class="pairs">
      {value.map((pair, i) => (
        <div class="pair" key={i}>
          <input
            aria-label={`Name of ${noun} ${i + 1}`}
            placeholder="Name"
            autocapitalize="off"
            value={pair.name}
            onInput={(event) => change(i, { name: event.currentTarget.value })}
          />
          <input
            aria-label={`Value of ${noun} ${i + 1}`}
            placeholder="Value"
            autocapitalize="off"
            value={pair.text}
            onInput={(event) => change(i, { text: event.currentTarget.value })}
          />
          <Dropdown
            aria-label={`Type of ${noun} ${i + 1}`}
            options={["Text", "Number", "Boolean", "JSON"]}
            value={pair.kind}
            onChange={(kind) => change(i, { kind })}
          />
          <Button
            tone="quiet"
            icon="close"
            label={`Remove ${noun} ${i + 1}`}
            onClick={() => onChange(value.filter((_, other) => other !== i))}
          />
        </div>
      ))}
      <Button small icon="plus" onClick={() => onChange([...value, { name: "", text: "", kind: "Text" }])}>
        Add {noun}
      </Button>
    </div>
  );
}
