import type { ComponentChildren } from "preact";
import type { Polled } from "../api/poll";
import { setQuery, useRoute } from "../lib/router";
import { Card } from "./Page";
import { Search } from "./Search";
import { Empty, Loaded } from "./States";
import { Table, type TableProps } from "./Table";

interface Props<T> extends Omit<TableProps<T>, "rows"> {
  from: Polled<T[]>;
  /** What a search looks in. */
  textOf: (row: T) => string;
  filters?: ComponentChildren;
}

/** A list that the API gives whole, searched in the browser. */
export function FilteredTable<T>({ from, textOf, filters, empty, ...table }: Props<T>) {
  const { q = "" } = useRoute().query;
  return (
    <Card>
      <div class="toolbar">
        <Search label={`Search ${table.label.toLowerCase()}`} value={q} onChange={(text) => setQuery({ q: text })} />
        {filters}
      </div>
      <Loaded from={from}>
        {(rows) => (
          <Table
            {...table}
            rows={rows.filter((row) => textOf(row).toLowerCase().includes(q.toLowerCase()))}
            empty={rows.length > 0 ? <Empty icon="search" title="Nothing matches this search" /> : empty}
          />
        )}
      </Loaded>
    </Card>
  );
}
