import type { ComponentChildren } from "preact";
import { useState } from "preact/hooks";
import { count } from "../lib/format";
import { Button } from "./Button";
import type { Bound } from "./Fields";
import { Icon } from "./Icon";
import { Scroller } from "./Scroller";

export interface Column<T> {
  label: string;
  cell: (row: T) => ComponentChildren;
  /** The API's field to sort by. */
  sort?: string;
  /** "actions" has no visible heading. */
  kind?: "number" | "actions";
  /** Left out on a narrow screen. */
  minor?: boolean;
}

export interface Order {
  field: string;
  descending: boolean;
}

export interface TableProps<T> {
  label: string;
  rows: T[];
  columns: (Column<T> | false)[];
  rowKey: (row: T) => string;
  /** Shown in place of a table without rows. */
  empty: ComponentChildren;
  order?: Bound<Order>;
  /** The chosen rows by key. They stay chosen through refreshes, searches and pages. */
  selection?: Bound<Map<string, T>> & { nameOf: (row: T) => string };
}

const classOf = <T,>({ kind, minor }: Column<T>) => `${kind ? `cell-${kind}` : ""} ${minor ? "minor" : ""}`;

function Heading<T>({ column, order }: { column: Column<T>; order?: Bound<Order> }) {
  const { label, sort, kind } = column;
  if (!sort || !order) {
    return (
      <th scope="col" class={classOf(column)}>
        <span class={kind === "actions" ? "unseen" : ""}>{label}</span>
      </th>
    );
  }
  const { field, descending } = order.value;
  const active = field === sort;
  return (
    <th scope="col" class={classOf(column)} aria-sort={active ? (descending ? "descending" : "ascending") : undefined}>
      <button type="button" onClick={() => order.onChange({ field: sort, descending: active ? !descending : kind === "number" })}>
        {label}
        {active && <Icon name={descending ? "down" : "up"} />}
      </button>
    </th>
  );
}

const rowsAtOnce = 100;

export function Table<T>({ label, rows, columns, rowKey, empty, order, selection }: TableProps<T>) {
  const [limit, setLimit] = useState(rowsAtOnce);
  if (rows.length === 0) return <>{empty}</>;
  const present = columns.filter((column) => column !== false);
  const shown = rows.slice(0, limit);
  const chosen = (row: T) => selection?.value.has(rowKey(row)) ?? false;
  const checkbox = (name: string, some: T[]) => (
    <input
      type="checkbox"
      aria-label={name}
      checked={some.every(chosen)}
      onChange={(event) => {
        const next = new Map(selection?.value);
        for (const row of some) {
          if (event.currentTarget.checked) next.set(rowKey(row), row);
          else next.delete(rowKey(row));
        }
        selection?.onChange(next);
      }}
    />
  );
  return (
    <Scroller label={`${label} table`}>
      <table aria-label={label}>
        <thead>
          <tr>
            {selection && <th class="cell-check">{checkbox("Select all on this page", shown)}</th>}
            {present.map((column) => (
              <Heading key={column.label} column={column} order={order} />
            ))}
          </tr>
        </thead>
        <tbody>
          {shown.map((row) => (
            <tr key={rowKey(row)} class={chosen(row) ? "chosen" : ""}>
              {selection && <td class="cell-check">{checkbox(`Select ${selection.nameOf(row)}`, [row])}</td>}
              {present.map((column) => (
                <td key={column.label} class={classOf(column)}>
                  {column.cell(row)}
                </td>
              ))}
            </tr>
          ))}
        </tbody>
      </table>
      {rows.length > limit && (
        <div class="pager">
          {count(limit)} of {count(rows.length)}
          <Button small onClick={() => setLimit(limit + rowsAtOnce)}>
            Show more
          </Button>
        </div>
      )}
    </Scroller>
  );
}
