import type { ComponentChildren } from "preact";
import { useEffect, useState } from "preact/hooks";
import { ApiError, get } from "../api/client";
import { usePoll } from "../api/poll";
import type { Paged } from "../api/types";
import { useDebounced } from "../lib/debounce";
import { count } from "../lib/format";
import { setQuery, useRoute } from "../lib/router";
import { withQuery } from "../lib/url";
import { Button } from "./Button";
import { Card } from "./Page";
import { VHostFilter } from "./Pickers";
import { Search } from "./Search";
import { Empty, Loaded } from "./States";
import { Table, type TableProps } from "./Table";

const pageSize = 50;

interface Props<T> extends Omit<TableProps<T>, "rows" | "order" | "selection"> {
  path: string;
  /** What a search looks in, if that is more than the name, which is all that the API searches. */
  textOf?: (row: T) => string;
  bulk?: { nameOf: (row: T) => string; actions: (rows: T[], clear: () => void) => ComponentChildren };
}

/** A list that the broker searches, sorts and cuts into pages. Its state is in the URL. */
export function PagedTable<T>({ path, textOf, bulk, empty, ...table }: Props<T>) {
  const { q = "", regex, sort = "name", desc, page: pageText } = useRoute().query;
  const page = Math.max(Number.parseInt(pageText ?? "", 10) || 1, 1);
  const search = useDebounced(q);
  const [chosen, setChosen] = useState(new Map<string, T>());

  // The API's own order is by virtual host and name, and costs no sorting.
  const sorted = withQuery(path, { sort: sort === "name" ? undefined : sort, sort_reverse: Boolean(desc) });
  const paged = withQuery(sorted, { page, page_size: pageSize, name: search, use_regex: Boolean(regex) });
  const load = async (signal: AbortSignal): Promise<Paged<T>> => {
    if (!textOf || !search) return get(paged, signal);
    const all = await get<T[]>(sorted, signal);
    const found = all.filter((row) => textOf(row).toLowerCase().includes(search.toLowerCase()));
    const items = found.slice((page - 1) * pageSize, page * pageSize);
    return { items, filtered_count: found.length, total_count: all.length, page_count: Math.ceil(found.length / pageSize) };
  };
  const list = usePoll(paged, load, { keep: true });

  const pastTheEnd =
    (list.error instanceof ApiError && list.error.kind === "page_out_of_range") ||
    (!list.outdated && list.data?.items.length === 0);
  useEffect(() => {
    if (pastTheEnd && page > 1) setQuery({ page: undefined });
  }, [pastTheEnd, page]);

  const fresh = new Map(list.data?.items.map((row) => [table.rowKey(row), row]));
  const clear = () => setChosen(new Map());
  return (
    <Card>
      <div class="toolbar">
        <Search
          label={`Search ${table.label.toLowerCase()}`}
          value={q}
          onChange={(text) => setQuery({ q: text, page: undefined })}
        />
        {!textOf && (
          <button
            type="button"
            class="button"
            aria-pressed={Boolean(regex)}
            onClick={() => setQuery({ regex: !regex, page: undefined })}
          >
            Regex
          </button>
        )}
        <VHostFilter />
      </div>
      <Loaded from={list}>
        {({ items, filtered_count, total_count, page_count }) => (
          <>
            <Table
              {...table}
              rows={items}
              empty={total_count > 0 ? <Empty icon="search" title="Nothing matches this search" /> : empty}
              order={{
                value: { field: sort, descending: Boolean(desc) },
                onChange: ({ field, descending }) => setQuery({ sort: field, desc: descending, page: undefined }),
              }}
              selection={bulk && { value: chosen, onChange: setChosen, nameOf: bulk.nameOf }}
            />
            {items.length > 0 && (
              <div class="pager">
                <span>
                  {count((page - 1) * pageSize + 1)}–{count((page - 1) * pageSize + items.length)} of {count(filtered_count)}
                  {filtered_count < total_count && ` that match, out of ${count(total_count)}`}
                </span>
                {page_count > 1 && (
                  <span class="actions">
                    <Button
                      small
                      icon="back"
                      label="Previous page"
                      disabled={page <= 1}
                      onClick={() => setQuery({ page: page - 1 })}
                    />
                    Page {count(page)} of {count(page_count)}
                    <Button
                      small
                      icon="next"
                      label="Next page"
                      disabled={page >= page_count}
                      onClick={() => setQuery({ page: page + 1 })}
                    />
                  </span>
                )}
              </div>
            )}
          </>
        )}
      </Loaded>
      {bulk && chosen.size > 0 && (
        <div class="bulk">
          <strong>{count(chosen.size)} selected</strong>
          {bulk.actions(
            [...chosen].map(([key, row]) => fresh.get(key) ?? row),
            clear,
          )}
          <Button small tone="quiet" icon="close" label="Clear the selection" onClick={clear} />
        </div>
      )}
    </Card>
  );
}
