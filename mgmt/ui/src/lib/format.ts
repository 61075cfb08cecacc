const whole = new Intl.NumberFormat("en", { maximumFractionDigits: 0 });
const tenths = new Intl.NumberFormat("en", { maximumFractionDigits: 1 });
const short = new Intl.NumberFormat("en", { notation: "compact", maximumSignificantDigits: 3 });

/** Stands for a number that is not known, which is not the same as 0. */
export const unknown = "–";

export const count = (n?: number) => (n === undefined ? unknown : whole.format(n));
export const compact = (n: number) => short.format(n);

export function decimal(n: number): string {
  if (n > 0 && n < 0.05) return "<0.1";
  return (Math.abs(n) < 10 ? tenths : whole).format(n);
}

export const perSecond = (n: number) => `${decimal(n)}/s`;

export const plural = (n: number, one: string, many = `${one}s`) => `${count(n)} ${n === 1 ? one : many}`;

export function bytes(n?: number): string {
  if (n === undefined || n < 0) return unknown;
  const units = ["B", "KiB", "MiB", "GiB", "TiB"];
  const power = Math.min(Math.floor(Math.log2(Math.max(n, 1)) / 10), units.length - 1);
  return `${decimal(n / 1024 ** power)} ${units[power]}`;
}

/** The two largest units of a time in milliseconds. */
export function duration(ms: number): string {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  const seconds = Math.floor(ms / 1000);
  const parts: [number, string][] = [
    [Math.floor(seconds / 86400), "d"],
    [Math.floor(seconds / 3600) % 24, "h"],
    [Math.floor(seconds / 60) % 60, "min"],
    [seconds % 60, "s"],
  ];
  const first = parts.findIndex(([n]) => n > 0);
  const shown = parts.slice(first, first + 2).filter(([n]) => n > 0);
  return shown.map(([n, unit]) => `${n} ${unit}`).join(" ");
}

export const clockTime = (ms: number, seconds = true) =>
  new Date(ms).toLocaleTimeString("en-GB", { timeStyle: seconds ? "medium" : "short" });

export function dateTime(ms: number): string {
  const date = new Date(ms);
  if (Number.isNaN(date.getTime())) return String(ms);
  return date.toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
}

/** Text as it is, and anything else as JSON. */
export const valueText = (value: unknown) => (typeof value === "string" ? value : JSON.stringify(value));
