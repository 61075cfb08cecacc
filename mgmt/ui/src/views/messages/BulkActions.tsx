// The buttons that act on the selected messages, or on all if none is selected.
import type { Queue, StreamGroup } from "../../api/types";
import { Button } from "../../components/Button";
import { openDialog } from "../../components/Dialog";
import { deleteForGroup, redriveForGroup } from "../queue/groupParking";
import { deleteAllParked, deleteSelected } from "./deletion";
import { deathsOf, isParked, type Message } from "./message";
import { Transfer } from "./Transfer";

interface Props {
  queue: Queue;
  chosen: Message[];
  after: () => void;
}

const which = (chosen: Message[], parked: boolean) =>
  chosen.length > 0 ? `${chosen.length} selected` : parked ? "all parked" : "all";

/** "All" means the parked messages while only those are shown, and the ready ones otherwise. */
export function QueueActions({ queue, chosen, after, shown, parked }: Props & { shown: Message[]; parked: boolean }) {
  const transfer = (kind: "move" | "redrive") =>
    openDialog(<Transfer kind={kind} queue={queue} messages={chosen} state={parked ? "parked" : "ready"} after={after} />);
  const any = parked ? queue.messages_parked || shown.some(isParked) : queue.messages;
  const none = chosen.length === 0 && !any;
  const deadLetters = [...shown, ...chosen].some((message) => !isParked(message) && deathsOf(message).length > 0);
  return (
    <>
      {(parked || deadLetters || chosen.some(isParked)) && (
        <Button icon="undo" disabled={none} onClick={() => transfer("redrive")}>
          Redrive {which(chosen, parked)}
        </Button>
      )}
      <Button disabled={none} onClick={() => transfer("move")}>
        Move {which(chosen, parked)}
      </Button>
      {(parked || chosen.length > 0) && (
        <Button
          tone="danger"
          disabled={none}
          onClick={() => (chosen.length > 0 ? deleteSelected(queue, chosen, after) : deleteAllParked(queue, after))}
        >
          Delete {which(chosen, parked)}
        </Button>
      )}
    </>
  );
}

export function GroupActions({ queue, chosen, after, group }: Props & { group: StreamGroup }) {
  const parking = { stream: queue, group, offsets: chosen.map(({ id }) => id), after };
  const none = chosen.length === 0 && group.messages_parked === 0;
  return (
    <>
      <Button icon="undo" disabled={none} onClick={() => redriveForGroup(parking)}>
        Redrive {which(chosen, true)}
      </Button>
      <Button tone="danger" disabled={none} onClick={() => deleteForGroup(parking)}>
        Delete {which(chosen, true)}
      </Button>
    </>
  );
}
