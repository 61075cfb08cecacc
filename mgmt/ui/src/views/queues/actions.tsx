// What can be done to one queue, or to several at once.
import { get, orMissing, put, remove } from "../../api/client";
import { forEach } from "../../api/lists";
import type { Queue } from "../../api/types";
import { actOnAll, NameList } from "../../components/bulk";
import { ask } from "../../components/Confirm";
import { report } from "../../components/Toasts";
import { plural } from "../../lib/format";
import { queuePath } from "../../lib/links";

const called = (queues: Queue[]) => (queues.length === 1 ? `“${queues[0]?.name}”` : plural(queues.length, "queue"));
const sum = (queues: Queue[], field: "messages" | "messages_ready" | "messages_parked" | "consumers") =>
  queues.reduce((total, queue) => total + (queue[field] ?? 0), 0);
const names = (queues: Queue[]) => queues.length > 1 && <NameList names={queues.map(({ name }) => name)} />;

/** A question must give the counts of now, and a row may have been chosen long ago or while updates were held. */
function withFreshCounts(act: (queues: Queue[], after: () => void) => void) {
  return async (queues: Queue[], after: () => void = () => {}) => {
    const fresh = new Map<Queue, Queue>();
    await forEach(queues, async (queue) =>
      fresh.set(
        queue,
        await get(`${queuePath(queue)}?columns=name,vhost,type,messages,messages_ready,messages_parked,consumers`),
      ),
    );
    act(
      queues.map((queue) => fresh.get(queue) ?? { ...queue, messages: undefined }),
      after,
    );
  };
}

/** The parked messages that no other count has. Those of a stream are among its messages already. */
export const parkedBesides = (queues: Queue[]) =>
  sum(
    queues.filter(({ type }) => type !== "stream"),
    "messages_parked",
  );

function loss(queues: Queue[], field: "messages" | "messages_ready", noun: string) {
  if (queues.some(({ messages }) => messages === undefined))
    return <strong>An unknown number of {noun}s, and all that are parked,</strong>;
  const parked = parkedBesides(queues);
  return (
    <strong>
      {plural(sum(queues, field), noun)}
      {parked > 0 && ` and ${plural(parked, "parked message")}`}
    </strong>
  );
}

export const purgeQueues = withFreshCounts((queues, after) =>
  ask({
    title: `Purge ${called(queues)}?`,
    action: "Purge",
    consequence: (
      <>
        <p>
          {loss(queues, "messages_ready", "ready message")} will be lost for good, with any that are delayed or arrive meanwhile.
          They are not dead-lettered. Messages that consumers hold stay.
        </p>
        {names(queues)}
      </>
    ),
    typed: "purge",
    run: () => actOnAll(queues, (queue) => remove(`${queuePath(queue)}/contents`)).then(after),
    done: `Purged ${called(queues)}`,
  }),
);

export const deleteQueues = withFreshCounts((queues, after) =>
  ask({
    title: `Delete ${called(queues)}?`,
    action: "Delete",
    consequence: (
      <>
        <p>
          {loss(queues, "messages", "message")} will be lost for good, and all bindings removed.
          {sum(queues, "consumers") > 0 && ` ${plural(sum(queues, "consumers"), "consumer")} will be cancelled.`}
        </p>
        {names(queues)}
      </>
    ),
    typed: queues.every(({ messages }) => messages === 0) && parkedBesides(queues) === 0 ? undefined : "delete",
    run: () => actOnAll(queues, (queue) => remove(queuePath(queue)).catch(orMissing)).then(after),
    done: `Deleted ${called(queues)}`,
  }),
);

export function pauseQueues(queues: Queue[]) {
  ask({
    title: `Pause ${called(queues)}?`,
    action: "Pause",
    harmless: true,
    consequence: (
      <>
        <p>
          Consumers stay connected and get nothing until you resume. Publishing goes on, and expiry and length limits still apply.
        </p>
        {names(queues)}
      </>
    ),
    run: () => actOnAll(queues, (queue) => put(`${queuePath(queue)}/pause`)),
    done: `Paused ${called(queues)}`,
  });
}

export function resumeQueues(queues: Queue[]) {
  report(
    actOnAll(queues, (queue) => put(`${queuePath(queue)}/resume`)),
    `Resumed ${called(queues)}`,
  );
}
