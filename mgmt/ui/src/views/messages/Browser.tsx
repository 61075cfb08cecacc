// Reads a queue without changing it. The list holds still until it is asked for again.
import { useLayoutEffect, useState } from "preact/hooks";
import { get } from "../../api/client";
import { refreshAll, usePoll } from "../../api/poll";
import type { Queue, StreamGroup } from "../../api/types";
import { Button } from "../../components/Button";
import { Dropdown } from "../../components/Fields";
import { Card } from "../../components/Page";
import { Search } from "../../components/Search";
import { Empty, Loaded, Notice } from "../../components/States";
import { useDebounced } from "../../lib/debounce";
import { clockTime, plural } from "../../lib/format";
import { parkedHref, queuePath } from "../../lib/links";
import { setQuery, useRoute } from "../../lib/router";
import type { Query } from "../../lib/url";
import { type Position, PositionFields, positionQuery } from "../queue/Position";
import { GroupActions, QueueActions } from "./BulkActions";
import { MessageDetail } from "./MessageDetail";
import { MessageList } from "./MessageList";
import { browse, type Message, stateNames } from "./message";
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

/** A choice between all of a stream and what its groups have parked. It appears once there is something to choose. */
function ParkedBy({ groups }: { groups: StreamGroup[] }) {
  const { state = "", group } = useRoute().query;
  const names = groups.filter(({ name, messages_parked }) => messages_parked > 0 || name === group).map(({ name }) => name);
  if (names.length === 0 && !state) return null;
  const choose = (choice: string) => {
    const [newState, ...name] = choice.split(":");
    setQuery({ ...fromTheStart, offset: undefined, timestamp: undefined, state: newState, group: name.join(":") });
  };
  return (
    <Dropdown
      aria-label="State"
      options={[
        ["", "All messages"],
        ["parked", "Parked by any group"],
        ...names.map((name) => [`parked:${name}`, `Parked by ${name}`] as const),
      ]}
      value={state && group ? `${state}:${group}` : state}
      onChange={choose}
    />
  );
}

export function Browser({ queue }: { queue: Queue }) {
  const { q = "", state = "", group: groupName, cursor, offset, timestamp, id } = useRoute().query;
  const query = { contains: useDebounced(q), state, group: groupName, cursor, offset, timestamp };
  const page = usePoll(JSON.stringify(query), (signal) => loadPage(queue, query, signal), { every: 0, keep: true });
  const stream = queue.type === "stream";
  const parked = state === "parked";
  const { data: groups = [] } = usePoll("groups", async (signal) =>
    stream ? get<StreamGroup[]>(`${queuePath(queue)}/groups`, signal) : [],
  );
  const group = parked ? groups.find(({ name }) => name === groupName) : undefined;
  const [chosen, setChosen] = useState<Message[]>([]);
  // What was selected for one group must not be redriven or deleted for another.
  useLayoutEffect(() => setChosen([]), [group?.name]);
  const bulk = {
    queue,
    chosen,
    after: () => {
      setChosen([]);
      setQuery({ id: undefined });
    },
  };
  return (
    <>
      {!stream && <Transfers queue={queue} />}
      {!stream && !parked && Boolean(queue.messages_parked) && (
        <Notice tone="warning">
          {plural(queue.messages_parked ?? 0, "message is", "messages are")} parked.{" "}
          <a href={parkedHref(queue)}>Show only parked messages</a>
        </Notice>
      )}
      <Card>
        <div class="toolbar">
          <Search label="Search bodies and headers" value={q} onChange={(text) => setQuery({ ...fromTheStart, q: text })} />
          {stream ? (
            <>
              <ParkedBy groups={groups} />
              {!parked && <Seek />}
            </>
          ) : (
            <Dropdown
              aria-label="State"
              options={[["", "Any state"], ...Object.entries(stateNames)]}
              value={state}
              onChange={(name) => setQuery({ ...fromTheStart, state: name })}
            />
          )}
          <span class="actions">
            {!stream && <QueueActions {...bulk} shown={page.data?.items ?? []} parked={parked} />}
            {group && <GroupActions {...bulk} group={group} />}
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
                        : parked && !q
                          ? "No parked messages here"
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
                      selection={stream && !group ? undefined : { value: chosen, onChange: setChosen }}
                    />
                    <MessageDetail key={open} queue={queue} group={group} id={open} />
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
