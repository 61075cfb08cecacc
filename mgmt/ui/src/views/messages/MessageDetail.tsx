import { messageOf, remove } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Queue, Table } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { openDialog } from "../../components/Dialog";
import { Facts } from "../../components/Page";
import { Empty, Loaded } from "../../components/States";
import { toast } from "../../components/Toasts";
import { download } from "../../lib/download";
import { bytes, dateTime, plural, valueText } from "../../lib/format";
import { exchangeHref, exchangeLabel, queueHref, queuePath } from "../../lib/links";
import { setQuery } from "../../lib/router";
import { Body } from "./Body";
import { bodyOf, browse, causeOf, deathsOf, type Message, movable, stateNames } from "./message";
import { Transfer } from "./Transfer";

const shownBytes = 256 << 10;

/** A cursor finds the next message if its own is gone, which gives null here. */
async function read(queue: Queue, id: string, truncate: number, signal?: AbortSignal): Promise<Message | null> {
  const [message] = (await browse(queue, { cursor: id, limit: 1, truncate }, signal)).items;
  return message?.id === id ? message : null;
}

async function save(queue: Queue, { id, payload_bytes }: Message) {
  const whole = await read(queue, id, Math.max(payload_bytes, 1));
  if (!whole) throw new Error("The message has left the queue.");
  const body = bodyOf(whole);
  if (body.length < payload_bytes) throw new Error(`The broker shows only the first ${bytes(body.length)} of this message.`);
  download(`message-${id}`, body);
}

const showFirst = () => setQuery({ id: undefined });

function Actions({ queue, message }: { queue: Queue; message: Message }) {
  const transfer = (kind: "move" | "redrive") =>
    openDialog(<Transfer kind={kind} queue={queue} ids={[message.id]} after={showFirst} />);
  const discard = () =>
    ask({
      title: "Delete this message?",
      action: "Delete",
      consequence: `The message with key “${message.routing_key}” (${bytes(message.payload_bytes)}) that arrived on ${dateTime(message.arrived_at)} will be lost for good. It is not dead-lettered.`,
      run: () => remove(`${queuePath(queue)}/messages/${message.id}`).then(showFirst),
      done: "Deleted the message",
    });
  return (
    <div class="actions">
      <Button small onClick={() => save(queue, message).catch((error: unknown) => toast(messageOf(error), true))}>
        Download
      </Button>
      {queue.type !== "stream" && movable(message) && (
        <>
          {deathsOf(message).length > 0 && (
            <Button small icon="undo" label="Redrive this message" onClick={() => transfer("redrive")}>
              Redrive
            </Button>
          )}
          <Button small label="Move this message" onClick={() => transfer("move")}>
            Move
          </Button>
          <Button small tone="danger" icon="trash" label="Delete this message" onClick={discard} />
        </>
      )}
    </div>
  );
}

function Deaths({ vhost, message }: { vhost: string; message: Message }) {
  const deaths = deathsOf(message);
  if (deaths.length === 0) return null;
  return (
    <>
      <h3>Death history</h3>
      <ol class="deaths">
        {deaths.map((death, i) => (
          <li key={i} class="death">
            <strong>{causeOf(death)}</strong> in <a href={queueHref({ vhost, name: death.queue })}>{death.queue}</a>
            <span class="faint">
              {" "}
              · {death.count === 1 ? "once" : plural(death.count, "time")}
              {death.time > 0 && `, ${death.count === 1 ? "on" : "first on"} ${dateTime(death.time * 1000)}`}
            </span>
          </li>
        ))}
      </ol>
    </>
  );
}

function Fields({ title, table }: { title: string; table: Table }) {
  const entries = Object.entries(table);
  if (entries.length === 0) return null;
  return (
    <>
      <h3>{title}</h3>
      <Facts rows={entries.map(([name, value]) => [name, <code key={name}>{valueText(value)}</code>])} />
    </>
  );
}

function Contents({ queue, message }: { queue: Queue; message: Message }) {
  const { headers = {}, ...properties } = message.properties;
  const retold = (name: string) => name === "x-death" && deathsOf(message).length > 0;
  return (
    <>
      <div class="section-head">
        <h2>{message.routing_key || "(no routing key)"}</h2>
        <Actions queue={queue} message={message} />
      </div>
      <Deaths vhost={queue.vhost} message={message} />
      <Body message={message} />
      <Facts
        rows={[
          ["State", queue.type !== "stream" && `${stateNames[message.state]}${message.redelivered ? ", delivered before" : ""}`],
          ["Offset", message.offset],
          [
            "Exchange",
            <a key="exchange" href={exchangeHref({ vhost: queue.vhost, name: message.exchange })}>
              {exchangeLabel(message.exchange)}
            </a>,
          ],
          ["Arrived", dateTime(message.arrived_at)],
          ["Due", message.due_at ? dateTime(message.due_at) : undefined],
        ]}
      />
      <Fields title="Headers" table={Object.fromEntries(Object.entries(headers).filter(([name]) => !retold(name)))} />
      <Fields title="Properties" table={properties} />
    </>
  );
}

export function MessageDetail({ queue, id }: { queue: Queue; id: string }) {
  const polled = usePoll(id, (signal) => read(queue, id, shownBytes, signal), { every: 0 });
  return (
    <article class="message" aria-label="Message">
      <Loaded from={polled}>
        {(message) =>
          message ? (
            <Contents queue={queue} message={message} />
          ) : (
            <Empty icon="check" title="This message has left the queue">
              <p>To look at messages that consumers take quickly, pause the queue.</p>
            </Empty>
          )
        }
      </Loaded>
    </article>
  );
}
