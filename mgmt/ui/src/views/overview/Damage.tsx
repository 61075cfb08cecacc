import { remove } from "../../api/client";
import { may } from "../../api/session";
import type { DamageStatus, Loss } from "../../api/types";
import { Button } from "../../components/Button";
import { ask } from "../../components/Confirm";
import { Notice } from "../../components/States";
import { dateTime, plural } from "../../lib/format";
import { queueHref, refKey } from "../../lib/links";

const shownLosses = 20;

const acknowledge = () =>
  ask({
    title: "Acknowledge the losses",
    action: "Acknowledge",
    harmless: true,
    consequence: <p>This clears the list, and the health check passes again. It brings no message back.</p>,
    run: () => remove("damage/losses"),
    done: "The losses were acknowledged",
  });

function LostBy({ loss }: { loss: Loss }) {
  const lost = [loss.messages > 0 && plural(loss.messages, "message"), loss.deduplication_keys && "perhaps deduplication keys"];
  return (
    <li>
      {loss.name ? <a href={queueHref(loss)}>{loss.name}</a> : "Further queues"}
      {loss.name && ` in ${loss.vhost}`} lost {lost.filter(Boolean).join(" and ")}, last on {dateTime(loss.at)}.
    </li>
  );
}

/** What damaged message files have cost, and the repairs that wait. */
export function Damage({ losses, waiting }: DamageStatus) {
  return (
    <>
      {losses.length > 0 && (
        <Notice tone="critical">
          <strong>Message files were damaged, and no sound copy was left.</strong> Check the disks.
          <ul>
            {losses.slice(0, shownLosses).map((loss) => (
              <LostBy key={refKey(loss)} loss={loss} />
            ))}
            {losses.length > shownLosses && <li>And {plural(losses.length - shownLosses, "more queue")}.</li>}
          </ul>
          {may("administrator") && <Button onClick={acknowledge}>Acknowledge</Button>}
        </Notice>
      )}
      {waiting.map(({ node, shard, stalled }) => (
        <Notice key={`${node} ${shard}`} tone={stalled ? "critical" : "warning"}>
          <strong>
            {shard} on {node} waits for a repair of damaged messages.
          </strong>{" "}
          {stalled ? `It stands still, because ${stalled}.` : "Bring back any member that is down."}
        </Notice>
      ))}
    </>
  );
}
