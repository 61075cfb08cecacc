// Reads a queue without changing it. The list holds still until it is asked for again.
import { useState } from "preact/hooks";
import { refreshAll, usePoll } from "../../api/poll";
import type { Queue } from "../../api/types";
import { Button } from "../../components/Button";
import { openDialog } from "../../components/Dialog";
import { Dropdown } from "../../components/Fields";
import { Card } from "../../components/Page";
import { Search } from "../../components/Search";
import { Empty, Loaded } from "../../components/States";
import { useDebounced } from "../../lib/debounce";
import { clockTime, plural } from "../../lib/format";
import { setQuery, useRoute } from "../../lib/router";
import type { Query } from "../../lib/url";
import { type Position, PositionFields, positionQuery } from "../queue/Position";
import { MessageDetail } from "./MessageDetail";
import { MessageList } from "./MessageList";
import { browse, deathsOf, stateNames } from "./message";
import { Transfer } from "./Transfer";
import { Transfers } from "./Transfers";

const pageSize = 25;
const previewBytes = 300;
/** The broker bounds the work of one request, so a search takes several before it asks the user. */
const roundsOfSearch = 20;

async function loadPage(queue: Queue, query: Query, signal: AbortSignal) {
  const ask = (more: Query) => browse(queue, { ...query, limit: pageSize, truncate: previewBytes, ...more }, signal);
  let page = await ask({});
  let scanned = page.scanned;
  for (let round = 1; round < roundsOfSearch && page.items.length === 0 && page.next_cursor; round++) {
    page = await ask({ cursor: page.next_cursor });
    scanned += page.scanned;
  }
  return { ...page, scanned, readAt: Date.now() };
}

const fromTheStart = { cursor: undefined, id: undefined };

function Seek() {
  const { offset = "first" } = useRoute().query;
  const [position, setPosition] = useState<Position>(
    offset === "first" || offset === "last" ? { from: offset, text: "" } : { from: "offset", text: offset },
  );
  const seek = (event: Event) => {
    event.preventDefault();
    setQuery({ ...fromTheStart, offset: undefined, timestamp: undefined, ...positionQuery(position) });
  };
  return (
    <form class="seek" onSubmit={seek}>
      <PositionFields label="Start at" end="last" value={position} onChange={setPosition} />
      <button type="submit" class="button">
        Go
      </button>
    </form>
  );
}

export function Browser({ queue }: { queue: Queue }) {
  const { q = "", state = "", cursor, offset, timestamp, id } = useRoute().query;
  const query = { contains: useDebounced(q), state, cursor, offset, timestamp };
  const page = usePoll(JSON.stringify(query), (signal) => loadPage(queue, query, signal), { every: 0, keep: true });
  const [chosen, setChosen] = useState<string[]>([]);
  const stream = queue.type === "stream";
  const transfer = (kind: "move" | "redrive") =>
    openDialog(<Transfer kind={kind} queue={queue} ids={chosen} after={() => setChosen([])} />);
  const which = chosen.length > 0 ? `${chosen.length} selected` : "all";
  return (
    <>
      {!stream && <Transfers queue={queue} />}
      <Card>
        <div class="toolbar">
          <Search label="Search bodies and headers" value={q} onChange={(text) => setQuery({ ...fromTheStart, q: text })} />
          {stream ? (
            <Seek />
          ) : (
            <Dropdown
              aria-label="State"
              options={[["", "Any state"], ...Object.entries(stateNames)]}
              value={state}
              onChange={(name) => setQuery({ ...fromTheStart, state: name })}
            />
          )}
          <span class="actions">
            {page.data?.items.some((message) => !stream && deathsOf(message).length > 0) && (
              <Button icon="undo" onClick={() => transfer("redrive")}>
                Redrive {which}
              </Button>
            )}
            {!stream && (
              <Button disabled={!queue.messages} onClick={() => transfer("move")}>
                Move {which}
              </Button>
            )}
            {chosen.length > 0 && <Button tone="quiet" icon="close" label="Clear the selection" onClick={() => setChosen([])} />}
            <Button icon="refresh" label="Read again" onClick={refreshAll} />
          </span>
        </div>
        <Loaded from={page}>
          {({ items, next_cursor: next, scanned, readAt }) => {
            const open = id ?? items[0]?.id;
            return (
              <>
                {open === undefined ? (
                  <Empty
                    icon="queue"
                    title={
                      next
                        ? `No match in ${plural(scanned, "message")} so far`
                        : q || state
                          ? "No message matches"
                          : "No messages here"
                    }
                  >
                    {q && <p>The search tells upper case from lower.</p>}
                  </Empty>
                ) : (
                  <div class="browser">
                    <MessageList
                      messages={items}
                      open={open}
                      selection={stream ? undefined : { value: chosen, onChange: setChosen }}
                    />
                    <MessageDetail key={open} queue={queue} id={open} />
                  </div>
                )}
                <div class="pager">
                  <span>Read at {clockTime(readAt)}. Browsing changes nothing in the queue.</span>
                  <span class="actions">
                    {cursor && (
                      <Button small onClick={() => setQuery(fromTheStart)}>
                        Back to the start
                      </Button>
                    )}
                    {next && (
                      <Button small onClick={() => setQuery({ cursor: next, id: undefined })}>
                        {items.length > 0 ? "Next page" : "Search on"}
                      </Button>
                    )}
                  </span>
                </div>
              </>
            );
          }}
        </Loaded>
      </Card>
    </>
  );
}
