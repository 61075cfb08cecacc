// Redriving or deleting what a stream's consumer group has parked. Neither changes the stream.
import { request } from "../../api/client";
import type { Ref, StreamGroup } from "../../api/types";
import { actOnAll } from "../../components/bulk";
import { ask } from "../../components/Confirm";
import { plural } from "../../lib/format";
import { groupPath } from "../../lib/links";
import { withQuery } from "../../lib/url";

export interface GroupParking {
  stream: Ref;
  group: StreamGroup;
  /** None stands for all that the group has parked. */
  offsets?: string[];
  after?: () => void;
}

/** Returns how many there were, which can differ from the count that the page showed. */
async function settle(method: string, route: string, { stream, group, offsets = [], after }: GroupParking) {
  const targets = offsets.length > 0 ? offsets.map((offset) => ({ name: `Offset ${offset}`, offset })) : [{ name: group.name }];
  let total = 0;
  await actOnAll<{ name: string; offset?: string }>(targets, async ({ offset }) => {
    const { count } = await request<{ count: number }>(
      method,
      withQuery(`${groupPath(stream, group.name)}/${route}`, { offset }),
    );
    total += count;
  });
  after?.();
  return plural(total, "parked message");
}

const called = ({ group, offsets }: GroupParking) =>
  `${plural(offsets?.length || group.messages_parked, "parked message")} of “${group.name}”`;

const scope = ({ offsets }: GroupParking) =>
  !offsets?.length && <strong>This takes all that the group has parked, whatever a search shows.</strong>;

export function redriveForGroup(parking: GroupParking) {
  ask({
    title: `Redrive ${called(parking)}?`,
    action: "Redrive",
    harmless: true,
    consequence: (
      <p>The group's members get each one again, with its failures forgotten. No other reader does. {scope(parking)}</p>
    ),
    run: () => settle("POST", "parked/redrive", parking),
    done: (settled) => `Redrove ${settled}`,
  });
}

export function deleteForGroup(parking: GroupParking) {
  ask({
    title: `Delete ${called(parking)}?`,
    action: "Delete",
    consequence: (
      <p>
        The group will not get them again, unless it is reset to before them. They stay in the stream for its other readers.{" "}
        {scope(parking)}
      </p>
    ),
    typed: parking.offsets?.length === 1 ? undefined : "delete",
    run: () => settle("DELETE", "parked", parking),
    done: (settled) => `Deleted ${settled}`,
  });
}
