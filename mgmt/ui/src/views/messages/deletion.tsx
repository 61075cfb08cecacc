// Deleting some of a queue's messages. The API takes them one at a time.
import { messageOf, orMissing, remove } from "../../api/client";
import type { Ref } from "../../api/types";
import { actOnAll } from "../../components/bulk";
import { ask } from "../../components/Confirm";
import { toast } from "../../components/Toasts";
import { count, plural } from "../../lib/format";
import { queuePath } from "../../lib/links";
import { browse, isParked, type Message } from "./message";

const browseLimit = 1000;
const mostAtOnce = 10_000;

function confirmDeletion(queue: Ref, messages: Message[], scope: string, after: () => void) {
  const what = plural(messages.length, messages.every(isParked) ? "parked message" : "message");
  const named = messages.map(({ id }) => ({ id, name: `Message ${id}` }));
  ask({
    title: `Delete ${what}?`,
    action: "Delete",
    consequence: (
      <p>
        <strong>{what}</strong> will be lost for good, and not dead-lettered. {scope}
      </p>
    ),
    typed: "delete",
    run: () => actOnAll(named, ({ id }) => remove(`${queuePath(queue)}/messages/${id}`).catch(orMissing)).then(after),
    done: `Deleted ${what}`,
  });
}

export const deleteSelected = (queue: Ref, messages: Message[], after: () => void) =>
  confirmDeletion(queue, messages, "Those that are not selected stay.", after);

/** Lists them before it asks, so that a message that is parked meanwhile is not lost unseen. */
export async function deleteAllParked(queue: Ref, after: () => void) {
  const found: Message[] = [];
  let cursor: string | undefined;
  try {
    do {
      const limit = Math.min(browseLimit, mostAtOnce - found.length);
      const page = await browse(queue, { state: "parked", truncate: 0, limit, cursor });
      found.push(...page.items);
      cursor = page.next_cursor ?? undefined;
    } while (cursor && found.length < mostAtOnce);
  } catch (error) {
    return toast(messageOf(error), true);
  }
  if (found.length === 0) return toast("Nothing is parked any more");
  const which = cursor ? `the first ${count(mostAtOnce)} that are parked` : "all that are parked";
  confirmDeletion(queue, found, `This takes ${which}, whatever the search shows. The queue's other messages stay.`, after);
}
