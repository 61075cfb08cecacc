// Settings between the text of a form and the values of the API.
import type { Table } from "../api/types";
import { bytes, count, duration, valueText } from "../lib/format";
import { type Setting, settingNamed } from "./catalogue";

/** What is typed for each key. Empty text is a setting that is not set. */
export type Texts = Record<string, string | undefined>;

const units = {
  duration: { d: 86_400_000, h: 3_600_000, min: 60_000, m: 60_000, s: 1000, ms: 1 },
  bytes: { GiB: 2 ** 30, GB: 1e9, MiB: 2 ** 20, MB: 1e6, KiB: 2 ** 10, kB: 1e3, B: 1 },
  number: {},
};

export const examples = { duration: "30s, 5min, 2h or 7d", bytes: "500 MB or 2 GiB", number: "100" };

export const isQuantity = (kind: Setting["kind"]) => kind === "duration" || kind === "bytes" || kind === "number";

function parse({ kind, label }: Setting, text: string): unknown {
  if (kind === "flag") return text === "true";
  if (kind === "exchange") return text === "amq.default" ? "" : text;
  if (!isQuantity(kind)) return text;
  const [, digits, unit = ""] = /^\s*(-?\d+(?:\.\d+)?)\s*([a-z]*)\s*$/i.exec(text) ?? [];
  const factor =
    unit === "" ? 1 : Object.entries<number>(units[kind]).find(([name]) => name.toLowerCase() === unit.toLowerCase())?.[1];
  const value = Number(digits) * (factor ?? Number.NaN);
  const rounded = factor === 1 ? value : Math.round(value);
  if (!Number.isSafeInteger(rounded)) throw new Error(`${label}: “${text}” is not understood. Write it like ${examples[kind]}.`);
  return rounded;
}

export function tableFrom(settings: Setting[], texts: Texts, prefix = ""): Table {
  return Object.fromEntries(
    settings.flatMap((setting) => {
      const text = texts[setting.key];
      return text ? [[prefix + setting.key, parse(setting, text)]] : [];
    }),
  );
}

/** Gives text that parses back to exactly the same value. */
export function textOf({ kind }: Setting, value: unknown): string {
  if (kind === "exchange" && value === "") return "amq.default";
  if (!isQuantity(kind) || typeof value !== "number" || value <= 0) return valueText(value);
  const [unit, factor] = Object.entries<number>(units[kind]).find(([, size]) => value % size === 0) ?? ["", 1];
  return `${value / factor} ${unit}`.trim();
}

export function describe(key: string, value: unknown): string {
  const kind = settingNamed(key)?.kind;
  if (typeof value === "boolean") return value ? "On" : "Off";
  if (typeof value !== "number") return valueText(value);
  if (key === "delivery-limit" && value < 0) return "No limit";
  return kind === "duration" ? duration(value) : kind === "bytes" ? bytes(value) : count(value);
}
