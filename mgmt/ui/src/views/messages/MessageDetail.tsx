import { messageOf, remove } from "../../api/client";
import { usePoll } from "../../api/poll";
import type { Queue, StreamGroup, Table } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { openDialog } from "../../components/Dialog";
import { Facts } from "../../components/Page";
import { Empty, Loaded, Notice } from "../../components/States";
import { toast } from "../../components/Toasts";
import { download } from "../../lib/download";
import { bytes, dateTime, plural, valueText } from "../../lib/format";
import { exchangeHref, exchangeLabel, queueHref, queuePath } from "../../lib/links";
import { setQuery } from "../../lib/router";
import type { Query } from "../../lib/url";
import { deleteForGroup, redriveForGroup } from "../queue/groupParking";
import { Body } from "./Body";
import { bodyOf, browse, causeOf, deathsOf, isParked, type Message, movable, stateNames, whyParked } from "./message";
import { Transfer } from "./Transfer";

const shownBytes = 256 << 10;

/** A cursor finds the next message if its own is gone, which gives null here. */
async function read(queue: Queue, id: string, query: Query, signal?: AbortSignal): Promise<Message | null> {
  const [message] = (await browse(queue, { ...query, cursor: id, limit: 1 }, signal)).items;
  return message?.id === id ? message : null;
}

async function save(queue: Queue, { id, payload_bytes }: Message) {
  const whole = await read(queue, id, { truncate: Math.max(payload_bytes, 1) });
  if (!whole) throw new Error("The message has left the queue.");
  const body = bodyOf(whole);
  if (body.length < payload_bytes) throw new Error(`The broker shows only the first ${bytes(body.length)} of this message.`);
  download(`message-${id}`, body);
}

const showFirst = () => setQuery({ id: undefined });

interface Props {
  queue: Queue;
  /** The group of a stream whose parked messages are being browsed. */
  group?: StreamGroup;
  message: Message;
}

function Actions({ queue, group, message }: Props) {
  const stream = queue.type === "stream";
  const parking = group && isParked(message) && { stream: queue, group, offsets: [message.id], after: showFirst };
  const transfer = (kind: "move" | "redrive") =>
    openDialog(<Transfer kind={kind} queue={queue} messages={[message]} after={showFirst} />);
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
      {(stream ? parking : movable(message)) && (
        <>
          {(isParked(message) || deathsOf(message).length > 0) && (
            <Button
              small
              icon="undo"
              label="Redrive this message"
              onClick={() => (parking ? redriveForGroup(parking) : transfer("redrive"))}
            >
              Redrive
            </Button>
          )}
          {!stream && (
            <Button small label="Move this message" onClick={() => transfer("move")}>
              Move
            </Button>
          )}
          <Button
            small
            tone="danger"
            icon="trash"
            label="Delete this message"
            onClick={() => (parking ? deleteForGroup(parking) : discard())}
          />
        </>
      )}
    </div>
  );
}

function WhyParked({ queue, group, message }: Props) {
  const why = whyParked(message);
  return (
    <Notice tone="warning">
      {why ? (
        <>
          <strong>Parked: {why.cause.toLowerCase()}.</strong> {why.advice}
        </>
      ) : (
        <>
          <strong>Parked by {group ? `group “${group.name}”` : "a consumer group"}.</strong> Its deliveries failed too often, or
          its headers do not fit in one frame of a member. {!group && <a href={queueHref(queue, "groups")}>See the groups</a>}
        </>
      )}
    </Notice>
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

function Contents(props: Props) {
  const { queue, message } = props;
  const { headers = {}, ...properties } = message.properties;
  const retold = (name: string) => name === "x-death" && deathsOf(message).length > 0;
  return (
    <>
      <div class="section-head">
        <h2>{message.routing_key || "(no routing key)"}</h2>
        <Actions {...props} />
      </div>
      {isParked(message) && <WhyParked {...props} />}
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

export function MessageDetail({ queue, group, id }: Omit<Props, "message"> & { id: string }) {
  const query = { truncate: shownBytes, group: group?.name };
  const polled = usePoll(JSON.stringify([id, query]), (signal) => read(queue, id, query, signal), { every: 0 });
  return (
    <article class="message" aria-label="Message">
      <Loaded from={polled}>
        {(message) =>
          message ? (
            <Contents queue={queue} group={group} message={message} />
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
