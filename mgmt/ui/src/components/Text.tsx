// Small pieces that stand within a line or a cell.
import type { ComponentChildren } from "preact";
import type { Table } from "../api/types";
import { count, perSecond, unknown, valueText } from "../lib/format";

export type Tone = "good" | "warning" | "critical" | "accent";

export function Badge({ tone, children }: { tone?: Tone; children: ComponentChildren }) {
  return <span class={`badge ${tone ?? ""}`}>{children}</span>;
}

/** A name within a sentence, isolated so that right-to-left text cannot reorder its neighbours. */
export const Name = ({ children }: { children: string }) => <bdi class="name">{children}</bdi>;

export const None = ({ children = unknown }: { children?: string }) => <span class="faint">{children}</span>;

/** Zeros recede, so that the eye finds what is moving. Any other number links to href, if there is one. */
export function Count({ value, href }: { value?: number; href?: string }) {
  return value && href ? <a href={href}>{count(value)}</a> : <span class={value ? "" : "faint"}>{count(value)}</span>;
}

export const Rate = ({ value }: { value: number }) => <span class={value ? "" : "faint"}>{value ? perSecond(value) : "0"}</span>;

export function Chips({ table }: { table: Table }) {
  const entries = Object.entries(table);
  if (entries.length === 0) return <None />;
  return (
    <span class="chips">
      {entries.map(([key, value]) => (
        <code key={key}>
          <span class="faint">{key}:</span> {valueText(value)}
        </code>
      ))}
    </span>
  );
}
