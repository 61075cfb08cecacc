import type { Bound } from "../../components/Fields";
import { Badge } from "../../components/Text";
import { bytes, clockTime, count, dateTime } from "../../lib/format";
import { setQuery, useRoute } from "../../lib/router";
import { causeOf, deathsOf, type Message, movable, stateNames, textOf, whyParked } from "./message";

interface Props {
  messages: Message[];
  open: string;
  selection?: Bound<Message[]>;
}

function Summary({ message }: { message: Message }) {
  const [death] = deathsOf(message);
  const asked = useRoute().query.state;
  const cause = whyParked(message)?.cause ?? (death && causeOf(death));
  return (
    <>
      <span class="message-line">
        {message.offset !== undefined && <span class="faint">#{count(message.offset)}</span>}
        <strong class="grow">{message.routing_key || "(no routing key)"}</strong>
        {cause && <Badge tone="critical">{cause}</Badge>}
        {message.state !== "ready" && message.state !== asked && <Badge tone="accent">{stateNames[message.state]}</Badge>}
        <time class="faint" title={dateTime(message.arrived_at)}>
          {clockTime(message.arrived_at)}
        </time>
      </span>
      <code class="faint">
        {message.payload_bytes === 0 ? "(empty)" : (textOf(message) ?? `(${bytes(message.payload_bytes)} of binary data)`)}
      </code>
    </>
  );
}

export function MessageList({ messages, open, selection }: Props) {
  return (
    <ul class="message-list" aria-label="Messages">
      {messages.map((message, i) => (
        <li key={message.id} class={message.id === open ? "open" : ""}>
          {selection && (
            <input
              type="checkbox"
              aria-label={`Select message ${i + 1}`}
              disabled={!movable(message)}
              checked={selection.value.some(({ id }) => id === message.id)}
              onChange={(event) =>
                selection.onChange([
                  ...selection.value.filter(({ id }) => id !== message.id),
                  ...(event.currentTarget.checked ? [message] : []),
                ])
              }
            />
          )}
          <button type="button" aria-current={message.id === open} onClick={() => setQuery({ id: message.id })}>
            <Summary message={message} />
          </button>
        </li>
      ))}
    </ul>
  );
}
